"""What the dashboard shows of one run, however large it is."""

from datetime import datetime
from heapq import nsmallest
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, RowMapping, Table, case, desc, select

from lockd.rules.access import Access
from lockd.rules.history.queries import StepLog, settled_step
from lockd.rules.loads.tables import ListedTable
from lockd.rules.state.model import Event, Letter, Run
from lockd.rules.state.records import Step
from lockd.store.read import details, logs, reader
from lockd.store.read.overview import Capped
from lockd.store.schema import events, steps, work_tables
from lockd_shared import steps_view

_TABLES_SEARCHED = 5000


class RunPage(NamedTuple):
    run: Run
    # Of each, what went wrong is kept before anything else.
    steps: Capped[Step]
    events: Capped[Event]
    tables: Capped[ListedTable]
    logs: Capped[StepLog]


def read(connection: Connection, run_id: int, access: Access, most: int, now: datetime) -> RunPage:
    run = details.run(connection, run_id, access)

    def total(table: Table) -> int:
        return reader.count(connection, table, table.c.run_id == run_id)

    def kept(table: Table, rank: ColumnElement[int], *order: Column[Any]) -> list[RowMapping]:
        query = select(table).where(table.c.run_id == run_id).order_by(rank, *map(desc, order)).limit(most)
        return sorted(connection.execute(query).mappings(), key=itemgetter(*(each.name for each in order)))

    step_rank = case(
        (steps.c.status.in_([Letter.FAILED.value, Letter.RUNNING.value]), 0),
        (steps.c.earlier_failures > 0, 0),
        (steps.c.overrun | (steps.c.errors > 0), 1),
        else_=2,
    )
    # Only its description tells how a step ended.
    went_well = (events.c.kind == "step_ended") & events.c.description.like("Step % completed%")
    event_rank = case((went_well | (events.c.kind == "step_started"), 1), else_=0)
    kept_steps = (Step(**row) for row in kept(steps, step_rank, steps.c.first_seen_at, steps.c.key))
    tables = islice(details.tables_of(connection, run_id, "", now), _TABLES_SEARCHED)
    excerpts = steps_view.failed_first(logs.step_logs(connection, run))
    return RunPage(
        run,
        Capped([settled_step(run, step) for step in kept_steps], total(steps)),
        Capped([Event(**row) for row in kept(events, event_rank, events.c.number)], total(events)),
        Capped(
            nsmallest(most, tables, key=lambda table: (not table.orphan, not table.keep_reason)),
            total(work_tables),
        ),
        Capped(excerpts[:most], len(excerpts)),
    )
