"""Rows of a home-made status table, turned into ended runs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.jobs import overruns
from lockd.rules.state.model import Expiry, Letter, Outcome, Run, State
from lockd.rules.state.records import Baseline
from lockd.rules.state.tickets import Ticket
from lockd.rules.state.transaction import Needs, Transaction
from lockd.rules.text import notes, secrets
from lockd_shared.names import fold

_MEANINGS = {
    "C": (Letter.COMPLETE, Outcome.COMPLETE, "Complete"),
    "F": (Letter.FAILED, Outcome.FAILED, "Failed"),
    "A": (Letter.ABORTED, Outcome.BUSY, "Abort."),
    "R": (Letter.FAILED, Outcome.EXPIRED, "Failed. It never ended"),
}
LETTERS = frozenset(_MEANINGS)
_COMMA_BEFORE_NAME = re.compile(r"[,|](?= *([\w.]{1,128}) [-\u2013] )")
_BETWEEN_PARAMS = re.compile(r"[;\r\n]+")
_PARAM = re.compile(r"\s*(\S.*?) [-\u2013](?: (.*))?")


class OldRow(NamedTuple):
    """Its texts are cut and masked. That can be slow, so it is done before the transaction."""

    # The same on every import of this row. It is stored as a request id, and so outlives an archive.
    fingerprint: str
    name: str
    guid: str
    letter: str
    description: str
    params: dict[str, str]
    started_at: datetime
    ended_at: datetime | None
    # Whether its times give its true length.
    is_timed: bool

    @property
    def characters(self) -> int:
        return len("".join((self.name, self.guid, self.description, *self.params, *self.params.values())))


def declare(rows: Sequence[OldRow], needs: Needs) -> None:
    needs.requests.update([row.fingerprint for row in rows])
    for name in {row.name for row in rows}:
        needs.want(Baseline, _key(name))


def add(tx: Transaction, rows: Sequence[OldRow]) -> int:
    """Record those that are not known, and return how many. They get no events, so they raise no alerts."""
    new = [row for row in rows if tx.is_first_try(Ticket(row.fingerprint))]
    timed: dict[str, list[tuple[datetime, datetime]]] = defaultdict(list)
    for row in new:
        tx.put_ended(run := _run(tx.new_run_id(), row))
        if row.letter == "C" and row.ended_at and row.is_timed:
            timed[run.name_key].append((row.started_at, row.ended_at))
    for key, spans in timed.items():
        tx.save(overruns.with_samples(tx.get(Baseline, key), key, spans))
    return len(new)


def _run(run_id: int, row: OldRow) -> Run:
    status, outcome, _ = _MEANINGS[row.letter]
    return Run(
        id=run_id,
        name=row.name,
        name_key=_key(row.name),
        guid=row.guid,
        guid_key=_key(row.guid),
        attempt=1,
        claims=(),
        raw_vars={},
        ttl_seconds=0,
        on_expiry=Expiry.HOLD,
        requested_at=row.started_at,
        state=State.ENDED,
        status=status,
        outcome=outcome,
        description=row.description,
        started_at=row.started_at,
        ended_at=row.ended_at,
        imported=True,
        params=row.params,
    )


def description(letter: str, typed: str) -> str:
    opening, text = _MEANINGS[letter][2], notes.note(typed)
    if text.startswith(opening):
        return text
    return f"{opening.rstrip('.')}. {text}" if text else opening


def shown(typed: str) -> str:
    return notes.one_line(typed)[: bounds.NAME_CHARACTERS].strip() or "(none)"


def _key(name: str) -> str:
    return fold(name)[: bounds.NAME_CHARACTERS]


def params(packed: str) -> dict[str, str]:
    """Read `A - 1;B - 2`. A part with no name belongs to the value before it, which may be a secret."""
    values: dict[str, list[str]] = {}
    name = "PARAMS"
    # A comma is more often part of a value, but a secret after one must not pass for that.
    packed = _COMMA_BEFORE_NAME.sub(lambda at: ";" if secrets.is_secret(at[1]) else at[0], packed)
    for part in filter(str.strip, _BETWEEN_PARAMS.split(packed)[: bounds.PARAMS]):
        if pair := _PARAM.fullmatch(part):
            name, part = pair[1], pair[2] or ""
        values.setdefault(name, []).append(part)
    return notes.params({name: ";".join(parts) for name, parts in values.items()})
