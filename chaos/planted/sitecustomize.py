"""Python imports this at start-up when the folder is on PYTHONPATH."""

import os

from chaos.plants import BUGS

# Taken out of the environment, so that a wrapper's children do not load the client for nothing.
if bug := os.environ.pop("CHAOS_PLANT", None):
    _, plant = BUGS[bug]
    plant()
