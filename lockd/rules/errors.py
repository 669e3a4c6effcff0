"""The ways a command can be turned down."""


class Rejection(Exception):
    """An answer meant for the caller, as opposed to a fault in lockd."""


class Invalid(Rejection):
    """Bad input, or input past a limit."""


class NotHeld(Rejection):
    """The lease is lost, or was never held."""


class NotPermitted(Rejection):
    """The caller's API key does not allow this."""


class QueueFull(Rejection):
    """There is no room for this now: a queue or a limit of memory is full, or a step must wait."""


class TryAgain(Rejection):
    """Nothing changed, and the same request may well succeed next time."""
