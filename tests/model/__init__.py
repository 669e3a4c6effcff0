"""A seeded state machine over the rules and the real store."""
