"""Reading a record that belongs to one run."""

from lockd.rules.state.model import Run
from lockd.rules.state.records import Kind
from lockd.rules.state.transaction import Transaction


def record_of(tx: Transaction, run: Run, kind: type[Kind], key: str) -> Kind | None:
    if tx.has_started(run):
        # It was not running when its records were asked for, and can have none stored.
        tx.past.records.setdefault((kind, key), None)
    return tx.get(kind, key)
