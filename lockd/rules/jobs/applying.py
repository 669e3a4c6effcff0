"""Applying a file of jobs. It is checked beforehand, so that one short transaction makes the changes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.access import Access, Request
from lockd.rules.errors import Invalid
from lockd.rules.history.pages import Room
from lockd.rules.jobs import cron, job_file, setting_values
from lockd.rules.jobs.job_file import Entry
from lockd.rules.jobs.job_settings import TrackRecord, with_history
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Defaults, Job
from lockd.rules.state.settings import Settings
from lockd.rules.state.transaction import Command, Needs, Question, Transaction
from lockd.rules.text import identifiers, notes, wording
from lockd.rules.text.secrets import MASK

_JOB_FIELDS = tuple(setting_values.FIELDS.values())
_settings_of = attrgetter(*_JOB_FIELDS)
_MOST_ENTRIES_SHOWN_BYTES = 2 << 20


class Change(NamedTuple):
    # For a deletion, what is deleted.
    entry: Job | Defaults
    action: str
    differences: str

    @property
    def line(self) -> str:
        sign = {"add": "+", "change": "~", "delete": "-"}[self.action]
        return f"{sign} {job_file.place(self.entry)} {self.differences}".rstrip()


class Applied(NamedTuple):
    added: int
    changed: int
    deleted: int
    diff: list[str]
    message: str


class ChangeSet(NamedTuple):
    changes: list[Change]
    # The settings that it was made from: every prefix's, and those of each job that it concerns.
    defaults: dict[str, Defaults]
    jobs: dict[str, object]

    def outcome(self, is_dry_run: bool) -> Applied:
        actions = [change.action for change in self.changes]
        added, changed, deleted = map(actions.count, ("add", "change", "delete"))
        room, lines = Room(_MOST_ENTRIES_SHOWN_BYTES), (change.line for change in self.changes)
        diff = [line for line in lines if room.take(len(line.encode()))]
        if left_out := len(actions) - len(diff):
            diff.append(f"and {left_out:,} more")
        message = f"{added:,} added, {changed:,} changed, {deleted:,} deleted"
        if is_dry_run:
            message = f"dry run: there would be {message}"
        return Applied(added, changed, deleted, diff, message if actions else "nothing differs")


@dataclass(kw_only=True)
class ApplyJobs(Request):
    request_id: str = ""
    user: str = ""
    host: str = ""
    document: str = ""
    dry_run: bool = False
    prune: bool = False

    def __post_init__(self) -> None:
        self.request_id = identifiers.request_id(self.request_id)
        self.file = job_file.read(self.document)

    def admit(self, access: Access) -> None:
        super().admit(access)
        if not access.prefixes:
            return
        for entry in self._entries():
            with job_file.naming(entry):
                access.require_name(entry.name_key)

    def compare(self, stored: Settings, receivers: Collection[str]) -> ChangeSet:
        for entry in self._entries():
            if entry.notify:
                with job_file.naming(entry):
                    setting_values.require_receivers(entry.notify, receivers, self.access)
        for key, wanted in self.file.jobs.items():
            with job_file.naming(wanted):
                cron.require_one_meaning(wanted.schedule, stored.own(wanted.name, key).schedule)
        prefixes = self._changes(self.file.prefixes, stored.defaults)
        jobs = self._changes(self.file.jobs, stored.jobs)
        if (count := len(prefixes) + len(jobs)) > bounds.CHANGES_PER_APPLY:
            raise Invalid(
                f"the file would add, change or delete {count:,} jobs and prefixes, and the limit is "
                f"{bounds.CHANGES_PER_APPLY:,} at a time. Apply it in parts, such as one for each prefix"
            )
        after = Settings(defaults=_after(stored.defaults, prefixes))
        bounds.require_between("the number of prefixes", len(after.defaults), 0, bounds.PREFIX_DEFAULTS)
        scope = tuple(change.entry.name_key for change in prefixes)
        for job in _after(stored.jobs, jobs):
            is_concerned = job.name_key in self.file.jobs or job.name_key.startswith(scope)
            if job.schedule and not job.within_seconds and is_concerned:
                with job_file.naming(job):
                    setting_values.require_within(after.with_defaults(job))
        keys = [*self.file.jobs, *(change.entry.name_key for change in jobs)]
        return ChangeSet([*prefixes, *jobs], stored.defaults, {key: _stored(stored, key) for key in keys})

    def _entries(self) -> list[Job | Defaults]:
        return [*self.file.prefixes.values(), *self.file.jobs.values()]

    def _changes(self, wanted: Mapping[str, Entry], stored: Mapping[str, Entry]) -> list[Change]:
        changes = []
        for key, entry in wanted.items():
            old = stored.get(key)
            entry = _with_secrets(entry, old.raw_vars if old else {})
            if old is None:
                blank = type(entry)(entry.name, key)
                changes.append(Change(entry, "add", setting_values.differences(blank, entry)))
            elif any(getattr(old, name, None) != getattr(entry, name, None) for name in _JOB_FIELDS):
                changes.append(Change(entry, "change", setting_values.differences(old, entry)))
        scope = tuple(self.file.prefixes) if self.prune else ()
        for key, old in stored.items():
            if key.startswith(scope) and key not in wanted:
                blank = type(old)(old.name, key)
                changes.append(Change(old, "delete", setting_values.differences(old, blank)))
        return changes


@dataclass(kw_only=True)
class Switch(Command[bool]):
    """Make a set of changes. If the settings have changed since it was worked out, reply False instead."""

    request: ApplyJobs
    change_set: ChangeSet
    records: dict[str, TrackRecord] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.request_id, self.access = self.request.request_id, self.request.access

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        needs.recall(self.retry_ticket)

    def apply(self, tx: Transaction) -> bool:
        settings, changes = tx.ledger.settings, self.change_set.changes
        if tx.earlier(self.retry_ticket):
            return True
        tx.ledger.work += len(self.change_set.jobs) // 10
        if settings.defaults != self.change_set.defaults or any(
            _stored(settings, key) != seen for key, seen in self.change_set.jobs.items()
        ):
            return False
        tx.remember(self.retry_ticket)
        admin = wording.caller(self.request.user, self.request.host, self.access.label)
        defaults: dict[str, Defaults | None] = {}
        for entry, action, differences in changes:
            is_gone = action == "delete"
            if isinstance(entry, Defaults):
                defaults[entry.name_key] = None if is_gone else entry
            elif is_gone:
                tx.delete_job(entry.name_key)
            else:
                tx.save_job(self._with_state(tx, entry))
            kind, verb = ("job_deleted", "Deleted") if is_gone else ("job_set", "Set")
            tx.note(kind, f"{verb} by {admin}: {differences or 'no settings'}", entry)
        if defaults:
            tx.save_defaults(defaults)
        tx.ledger.to_retime.update(tx.ledger.runs)
        return True

    def _with_state(self, tx: Transaction, wanted: Job) -> Job:
        old = tx.ledger.settings.jobs.get(wanted.name_key)
        record = self.records.get(wanted.name_key)
        if old is None and record is None and not wanted.expect_every_seconds:
            return wanted
        new = old._replace(**dict(zip(_JOB_FIELDS, _settings_of(wanted), strict=True))) if old else wanted
        return with_history(tx, old or Job(wanted.name, wanted.name_key), new, record or TrackRecord())


class Rescheduled(Question[None]):
    """It is answered once every deadline follows from the settings."""

    def is_premature(self, ledger: Ledger) -> bool:
        return bool(ledger.settings.to_reschedule)

    def answer(self, ledger: Ledger, now: datetime) -> None:
        return None


def _stored(settings: Settings, name_key: str) -> object:
    job = settings.jobs.get(name_key)
    return _settings_of(job) if job else None


def _after(stored: Mapping[str, Entry], changes: Iterable[Change]) -> list[Entry]:
    changed = {each.entry.name_key: None if each.action == "delete" else each.entry for each in changes}
    return [entry for entry in {**stored, **changed}.values() if entry]  # type: ignore[misc]


def _with_secrets(entry: Entry, stored: dict[str, str]) -> Entry:
    """A variable that is masked in the file stands for the value that lockd has."""
    kept = {}
    for name, value in entry.raw_vars.items():
        if MASK in value and name in stored and value in (MASK, notes.params({name: stored[name]})[name]):
            kept[name] = stored[name]
        elif value == MASK:
            raise Invalid(
                f"{job_file.place(entry)}: vars: {name} is masked, and lockd has no value to keep. "
                "Give it once, in the file or with `lockctl job set --var`"
            )
    return entry._replace(raw_vars=entry.raw_vars | kept) if kept else entry
