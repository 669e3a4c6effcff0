"""Keeps WC_SYSTEM_STATUS_D up to date in a warehouse, for the dashboards that already read it."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any

from sqlalchemy import URL, Table
from sqlalchemy.exc import DataError, DBAPIError

from lockd.rules.state.model import Event, Run
from lockd.rules.text import notes
from lockd.store.database import Database, explain
from lockd.store.read import reader
from lockd.warehouse import connecting, mirrored_table, status_table
from lockd.workers.runner import FeedDown, Sink, feed_key

# Within the limits of Oracle's IN list and SQL Server's parameters.
_EVENTS_AT_A_TIME = 500


class Mirror(Sink):
    from_start = True

    def __init__(
        self, database: Database, url: URL, schema: str | None, zone: tzinfo | None, ids_below: int
    ) -> None:
        self._database = database
        self._warehouse = connecting.open_engine(url)
        self._schema, self._zone, self._ids_below = schema, zone, ids_below
        self._table: Table | None = None
        options = notes.params({name: str(value) for name, value in url.query.items()})
        place = (options, url.get_backend_name(), url.username, url.host, url.port, url.database, schema)
        self.key = feed_key("status-db", repr(place))

    def deliver(self, events: Sequence[Event]) -> int:
        events = events[:_EVENTS_AT_A_TIME]
        run_ids = {event.run_id for event in events if event.run_id and event.status}
        self._copy(run_ids, self.is_still_ours)
        if not self.is_still_ours():
            # The commit was so slow that a successor may have written the same rows beside it.
            self._copy(run_ids, lambda: True)
        return len(events)

    def _copy(self, run_ids: set[int], may_commit: Callable[[], bool]) -> None:
        # The rows as they are now, so that a repeat or a late delivery can only write the truth again.
        with self._database.reading() as connection:
            runs = reader.runs_by_id(connection, run_ids)
        table, self._table = self._table, None
        try:
            if table is None:
                with self._warehouse.begin() as connection:
                    table = mirrored_table.create_or_adopt(connection, self._schema, self._zone)
            try:
                self._write(table, runs, "utf-8", may_commit)
            except (DataError, UnicodeError):
                # One name that the warehouse's character set lacks must not stop every later row.
                for run in runs:
                    self._write_somehow(table, run, may_commit)
        except DBAPIError as error:
            raise FeedDown(f"cannot write WC_SYSTEM_STATUS_D: {explain(error)}") from None
        self._table = table

    def _write_somehow(self, table: Table, run: Run, may_commit: Callable[[], bool]) -> None:
        try:
            self._write(table, [run], "utf-8", may_commit)
        except (DataError, UnicodeError):
            self._write(table, [run], "ascii", may_commit)

    def _write(
        self, table: Table, runs: Sequence[Run], encoding: str, may_commit: Callable[[], bool]
    ) -> None:
        if not runs:
            return
        by_id = {self._ids_below - run.id: run for run in runs}
        look, remove, add = mirrored_table.statements(table, list(by_id))
        with self._warehouse.begin() as connection:
            for job_id, name, guid in connection.execute(look):
                run = by_id[int(job_id)]
                if not (_could_be(name or "", run.name) and _could_be(guid or "", run.guid)):
                    raise FeedDown(
                        f"JOB_ID {job_id} is taken by a row that this lockd did not write. "
                        "Set --status-db-ids-below under the table's lowest JOB_ID"
                    )
            connection.execute(remove)
            connection.execute(
                add, [self._row(table, job_id, run, encoding) for job_id, run in by_id.items()]
            )
            if not may_commit():
                raise FeedDown("another replica may have taken over")

    def _row(self, table: Table, job_id: int, run: Run, encoding: str) -> dict[str, object]:
        values = (
            job_id,
            run.name,
            run.started_at,
            run.ended_at,
            run.status,
            run.description,
            notes.packed_params(run.params),
            run.guid,
        )
        row = dict[str, object](zip(status_table.COLUMNS, values, strict=True))
        for name, value in row.items():
            kind: Any = table.c[name].type
            if isinstance(value, datetime):
                local = value.astimezone(self._zone or UTC).replace(microsecond=0)
                row[name] = local if kind.timezone else local.replace(tzinfo=None)
            elif isinstance(value, str):
                # In bytes, which fits whether the column counts bytes or characters.
                row[name] = value.encode(encoding, "replace")[: kind.length].decode(encoding, "ignore")
        return row


def _could_be(stored: str, sent: str) -> bool:
    """The column may have cut or padded the text, or put something else for what it cannot hold."""
    stored = stored.rstrip()
    return (
        bool(stored)
        and len(stored) <= len(sent)
        and all(kept == ours or not ours.isascii() for kept, ours in zip(stored, sent, strict=False))
    )
