"""Giving out work-table names, taking them back, and finding the ones left behind."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.access import Access, Request
from lockd.rules.errors import Invalid, NotPermitted, TryAgain
from lockd.rules.history.pages import Room
from lockd.rules.loads import table_names
from lockd.rules.loads.work_command import WorkCommand
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Letter, Run
from lockd.rules.state.records import TableOrder, WorkTable
from lockd.rules.state.transaction import Command, Lane, Needs, Transaction
from lockd.rules.text import identifiers, notes
from lockd.rules.text.wording import Done
from lockd_shared.dialects import DIALECTS, PREFIXES
from lockd_shared.names import dialect_name, fold

TAG = "tag"


class Allocated(NamedTuple):
    table: str


@dataclass(kw_only=True)
class AllocateTable(WorkCommand[Allocated]):
    target: str | None = None
    tag: bool = False
    kind: str = "integration"
    session: str | None = None
    scope: str | None = None
    dialect: str = "oracle"
    max_length: int = bounds.TABLE_NAME_CHARACTERS
    prefix: str | None = None
    lane = Lane.NEW_WORK

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tag == (self.target is not None):
            raise Invalid("ask for either a target or a tag")
        self.target, target_key = identifiers.optional_identifier("target", self.target)
        self.session, session_key = identifiers.optional_identifier("session", self.session)
        self.scope, scope_key = identifiers.optional_identifier("scope", None if self.name else self.scope)
        if self.session and not self.name and not self.scope:
            raise Invalid("session numbers repeat between repositories, so outside a run give --scope too")
        self.dialect = identifiers.choice("dialect", dialect_name(self.dialect), DIALECTS)
        self.kind = identifiers.choice("kind", self.kind, PREFIXES)
        self.prefix = table_names.checked_prefix(PREFIXES[self.kind] if self.prefix is None else self.prefix)
        bounds.require_between("the maximum length", self.max_length, 8, bounds.TABLE_NAME_CHARACTERS)
        limit = min(self.max_length, DIALECTS[self.dialect].limit)
        # `session` is ODI's session number. With it, the same owner always gets the same name. Without it,
        # only a retry of the same request does.
        who = (self.name_key, self.guid_key, scope_key, session_key, None if session_key else self.request_id)
        what = (TAG,) if self.tag else (self.kind, target_key, self.dialect, limit, self.prefix.lower())
        self._order: tuple[object, ...] = (*who, *what)

    @property
    def _order_key(self) -> str:
        # A request id belongs to its key's label.
        label = (self.access.label,) if self.access.label and not self.session else ()
        return hashlib.sha256(ascii((*self._order, *label)).encode()).hexdigest()

    def admit(self, access: Access) -> None:
        super().admit(access)
        if self.scope:
            access.require_name(fold(self.scope))
        elif access.prefixes and not self.name:
            # It could never list or release such a table.
            raise NotPermitted(f"outside a run, the key {access.label} needs a scope within its prefixes")

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        needs.want(TableOrder, self._order_key)
        dialect, fresh = DIALECTS[self.dialect], needs.fresh_table_number()
        self._recoveries = needs.counters.recoveries
        try:
            if self.target is None:
                self._candidates = [table_names.tag(dialect, fresh)]
            else:
                assert self.prefix
                self._candidates = table_names.candidates(
                    dialect,
                    self.max_length,
                    self.prefix,
                    self.session,
                    self.target,
                    fresh,
                    self._recoveries > 0,
                )
        except Invalid as error:
            self._candidates, self._complaint = [], error
        for name in self._candidates:
            needs.want(WorkTable, name.lower())

    def apply(self, tx: Transaction) -> Allocated:
        run = self.running_run(tx) if self.name else None
        order = tx.get(TableOrder, self._order_key)
        if order and (known := tx.get(WorkTable, order.table_key)):
            tx.save(known._replace(run_id=run.id if run else None, allocated_at=tx.wall, released_at=None))
            return Allocated(known.name)
        if tx.counters.recoveries != self._recoveries:
            raise TryAgain("the database has just lost commits, so these names may have been given out")
        if not self._candidates:
            raise self._complaint
        name = next((name for name in self._candidates if tx.get(WorkTable, name.lower()) is None), None)
        if name is None:
            raise TryAgain("every name that fits is taken. Try again, or allow a longer name")
        tx.save(TableOrder(self._order_key, name.lower()))
        tx.save(self._new_table(name, run, tx.wall))
        return Allocated(name)

    def _new_table(self, name: str, run: Run | None, now: datetime) -> WorkTable:
        return WorkTable(
            key=name.lower(),
            name=name,
            kind=TAG if self.tag else self.kind,
            dialect=self.dialect,
            target=self.target,
            session=self.session,
            job=run.name if run else None,
            job_key=run.name_key if run else None,
            guid=run.guid if run else None,
            guid_key=run.guid_key if run else None,
            scope=self.scope,
            run_id=run.id if run else None,
            allocated_at=now,
        )


@dataclass(kw_only=True)
class ReleaseTables(Command[Done]):
    request_id: str = ""
    tables: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.request_id = identifiers.request_id(self.request_id)
        bounds.require_between("the number of tables", len(self.tables), 1, bounds.PAGE_SIZE)
        names = [notes.note(typed, bounds.TABLE_NAME_CHARACTERS) for typed in self.tables]
        self._names = {name.lower(): name for name in names}

    def gist(self) -> object:
        return sorted(self._names)

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        needs.recall(self.retry_ticket)
        for key in self._names:
            needs.want(WorkTable, key)

    def apply(self, tx: Transaction) -> Done:
        found = {name: tx.get(WorkTable, key) for key, name in self._names.items()}
        tx.ledger.work += len(found)
        if unknown := [name for name, table in found.items() if table is None]:
            raise Invalid(
                f"lockd never gave out {', '.join(unknown[:10])}, so nothing was released. "
                "In a shell, a name with $ needs single quotes"
            )
        for table in filter(None, found.values()):
            if owner := _owner_key(table):
                self.access.require_name(owner)
            if run := tx.ledger.runs.get(table.run_id or 0):
                self.access.require_own(run)
        if tx.is_first_try(self.retry_ticket):
            for table in filter(None, found.values()):
                tx.save(table._replace(released_at=table.released_at or tx.wall))
        return Done(f"released {notes.plural(len(found), 'table')}")


class ListedTable(NamedTuple):
    name: str
    kind: str
    dialect: str
    target: str | None
    session: str | None
    job: str | None
    guid: str | None
    scope: str | None
    run_id: int | None
    allocated_at: datetime
    released_at: datetime | None
    orphan: bool
    keep_reason: str | None
    drop_sql: str | None


class Owned(NamedTuple):
    table: WorkTable
    owner_is_live: bool
    # How the run that last asked for it stands, if that is still on record.
    owner_status: Letter | None


class Tables(NamedTuple):
    tables: list[ListedTable]
    next_page_token: str | None
    now: datetime


@dataclass(kw_only=True)
class ListTables(Request):
    orphans: bool = False
    older_than_seconds: float = 86400
    page_token: str = ""

    def __post_init__(self) -> None:
        bounds.require_between(
            "the age", self.older_than_seconds, 0, bounds.LONGEST_PERIOD_SECONDS, " seconds"
        )
        self.page_token = notes.note(self.page_token, bounds.TABLE_NAME_CHARACTERS)

    def answer(self, owned: Iterable[Owned], now: datetime) -> Tables:
        """A page ends at one of the caller's own tables, since its token is that table's name."""
        room = Room()
        page = list(islice(room.fitting(self.listed(owned, now)), bounds.PAGE_SIZE))
        has_more = room.is_full or len(page) == bounds.PAGE_SIZE
        return Tables(page, page[-1].name.lower() if has_more else None, now)

    def listed(self, owned: Iterable[Owned], now: datetime) -> Iterator[ListedTable]:
        seen = (self._listed(each, now) for each in owned if self.access.sees(_owner_key(each.table)))
        return (table for table in seen if table.orphan or not self.orphans)

    def _listed(self, owned: Owned, now: datetime) -> ListedTable:
        table = owned.table
        aged = now - table.allocated_at >= timedelta(seconds=self.older_than_seconds)
        return ListedTable(
            **{field: getattr(table, field) for field in ListedTable._fields if field in table._fields},
            orphan=not table.released_at and (not owned.owner_is_live if table.job else aged),
            keep_reason=_keep_reason(owned),
            drop_sql=None if table.kind == TAG else DIALECTS[table.dialect].drop_sql(table.name),
        )


def _owner_key(table: WorkTable) -> str:
    """A key's prefixes apply to scopes as they do to names."""
    return table.job_key or fold(table.scope or "")


def _keep_reason(owned: Owned) -> str | None:
    if owned.table.kind == "error":
        return "it holds rejected rows"
    if owned.table.kind != "integration" or owned.owner_is_live or owned.owner_status == Letter.COMPLETE:
        return None
    ending = "its run failed" if owned.owner_status else "lockd cannot tell how its load ended"
    return f"{ending}, so it may be the only copy of its data"
