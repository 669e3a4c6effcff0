"""Python imports this at start-up when the folder is on PYTHONPATH, so lockd needs no test hook."""

import os

try:
    from chaos import plants, wall_clock

    # Taken out of the environment, so that a wrapper's children do not load the client for nothing.
    if bug := os.environ.pop("CHAOS_PLANT", None):
        _, plant = plants.BUGS[bug]
        plant()
    if offset_file := os.environ.get("CHAOS_CLOCK_FILE"):
        wall_clock.follow(offset_file)
except Exception as error:
    # Python would only warn, and the campaign would pass without its bug or its clock.
    raise SystemExit from error
