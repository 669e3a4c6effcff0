"""Deciding one transaction's worth of commands."""

from collections.abc import Sequence
from typing import Any

from lockd.rules import alarms, pauses, transitions
from lockd.rules.errors import Rejection
from lockd.rules.turn import Command, Turn


def decide(turn: Turn, commands: Sequence[Command[Any]]) -> list[object]:
    """Return each command's reply, or its `Rejection`."""
    pauses.lift_due(turn)
    alarms.raise_due(turn)
    transitions.expire_due(turn)
    transitions.offer_turns(turn)
    replies: list[object] = []
    for command in commands:
        try:
            replies.append(command.apply(turn))
        except Rejection as rejection:
            replies.append(rejection)
        if turn.loosened:
            transitions.offer_turns(turn)
    return replies
