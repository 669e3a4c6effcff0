"""A real cluster under a seeded schedule of faults, judged from what its workers wrote down."""
