"""The orphaned tables that one script drops: those of one run, or else of one scope, in one dialect."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, and_, func, select

from lockd.rules.access import Access
from lockd.rules.loads.tables import TAG, ListedTable, ListTables
from lockd.store.read import details
from lockd.store.schema import work_tables

_TO_DROP = work_tables.c.released_at.is_(None) & (work_tables.c.kind != TAG)


class OrphanGroup(NamedTuple):
    run_id: int | None
    scope: str | None
    dialect: str


def batches(
    connection: Connection, shown: Iterable[ListedTable], now: datetime
) -> dict[str, tuple[OrphanGroup, int]]:
    """Return each batch with its whole size, by the name of the first of its tables that is shown."""
    first: dict[OrphanGroup, str] = {}
    for table in shown:
        if table.orphan and table.drop_sql:
            first.setdefault(OrphanGroup(table.run_id, table.scope, table.dialect), table.name)
    run_ids = {batch.run_id for batch in first if batch.run_id}
    owners = [work_tables.c.run_id.in_(run_ids)] if run_ids else []
    if any(batch.run_id is None for batch in first):
        owners.append(work_tables.c.run_id.is_(None))
    aged = work_tables.c.allocated_at <= now - timedelta(seconds=ListTables.older_than_seconds)
    columns = [work_tables.c[field] for field in OrphanGroup._fields]
    counted = select(*columns, func.count()).where(_TO_DROP, work_tables.c.job.is_not(None) | aged)
    rows = (row for owner in owners for row in connection.execute(counted.where(owner).group_by(*columns)))
    sizes = {OrphanGroup._make(row[:-1]): row[-1] for row in rows}
    return {name: (batch, sizes[batch]) for batch, name in first.items() if batch in sizes}


def of_batch(connection: Connection, batch: OrphanGroup, access: Access, now: datetime) -> list[ListedTable]:
    wanted = ListTables(orphans=True)
    wanted.admit(access)
    is_in_batch = (work_tables.c[field] == value for field, value in batch._asdict().items())
    return list(wanted.listed(details.owned(connection, and_(_TO_DROP, *is_in_batch)), now))
