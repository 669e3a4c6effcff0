"""What admins have set: pauses, and the settings of jobs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from lockd.rules import bounds
from lockd.rules.state.agenda import Agenda
from lockd.rules.state.claimants import include_in_set
from lockd.rules.state.model import EVERY_NAME, INSTANT, Blocker, Claim, Defaults, Job, Pause, Scope

_INHERITED = [field for field in Defaults._fields if field not in ("name", "name_key", "raw_vars", "remote")]


class Settings:
    def __init__(
        self, jobs: Iterable[Job] = (), pauses: Iterable[Pause] = (), defaults: Iterable[Defaults] = ()
    ) -> None:
        self.defaults: dict[str, Defaults] = {}
        self._default_lengths: list[int] = []
        self.schedule_checks: Agenda[str, datetime] = Agenda()
        self._scheduled: set[str] = set()
        # Jobs whose deadlines may no longer follow from their settings.
        self.to_reschedule: set[str] = set()
        # Jobs whose holders have been given time to report, after an outage.
        self.reprieved: set[str] = set()
        # As they are stored, with no defaults.
        self.jobs: dict[str, Job] = {}
        self.missed: set[str] = set()
        self.successes_due: Agenda[str, datetime] = Agenda()
        self.pauses: dict[Scope, Pause] = {}
        self.pause_ends: Agenda[Scope, datetime] = Agenda()
        self._prefix_lengths: Counter[int] = Counter()
        self.put_defaults({each.name_key: each for each in defaults})
        for job in jobs:
            self.put_job(job)
        for pause in pauses:
            self.put_pause(pause.scope, pause)

    @property
    def recovery_hold(self) -> Pause | None:
        return self.pauses.get(EVERY_NAME)

    @property
    def is_recovering(self) -> bool:
        return EVERY_NAME in self.pauses

    def job(self, name: str, name_key: str) -> Job:
        """Return the job, with the defaults of its prefixes filled in."""
        return self.with_defaults(self.own(name, name_key))

    def own(self, name: str, name_key: str) -> Job:
        return self.jobs.get(name_key) or Job(name, name_key)

    def with_defaults(self, job: Job) -> Job:
        """Each setting, and each variable, comes from the longest prefix that has it."""
        for length in self._default_lengths:
            if length <= len(job.name_key) and (defaults := self.defaults.get(job.name_key[:length])):
                filled = {field: getattr(job, field) or getattr(defaults, field) for field in _INHERITED}
                remote = defaults.remote if job.remote is None else job.remote
                job = job._replace(**filled, remote=remote, raw_vars=defaults.raw_vars | job.raw_vars)
        return job

    def receivers(self, name_key: str) -> list[str]:
        """Return the job's `notify`. Every event needs it, so no job is built."""
        if (job := self.jobs.get(name_key)) and job.notify:
            return job.notify
        for length in self._default_lengths:
            if (defaults := self.defaults.get(name_key[:length])) and defaults.notify:
                return defaults.notify
        return []

    def put_defaults(self, changes: Mapping[str, Defaults | None]) -> None:
        self.defaults = {key: each for key, each in {**self.defaults, **changes}.items() if each}
        self._default_lengths = sorted(set(map(len, self.defaults)), reverse=True)
        self.to_reschedule |= self._scheduled

    def slots(self, name_key: str) -> int:
        return self.jobs[name_key].limit if name_key in self.jobs else 1

    def put_job(self, job: Job) -> None:
        key = job.name_key
        self.jobs[key] = job
        include_in_set(self.missed, key, job.missed)
        due_at, check_at = job.due_at, job.schedule_check_at
        self.successes_due.set(key, due_at + INSTANT if due_at else None)
        self.schedule_checks.set(key, check_at + INSTANT if check_at else None)
        self.reprieved.discard(key)
        include_in_set(self._scheduled, key, bool(job.schedule))
        include_in_set(self.to_reschedule, key, not self._is_timed(job))

    def drop_job(self, name_key: str) -> None:
        self.put_job(Job(name_key, name_key))
        del self.jobs[name_key]

    def _is_timed(self, job: Job) -> bool:
        """Return whether the job's stored deadline follows from its present settings."""
        if not (job.schedule and job.timetable):
            return job.schedule == job.timetable
        effective = self.with_defaults(job)
        wanted = (effective.wanted_timetable, effective.deadline_for(job.scheduled_at))
        return (job.timetable, job.deadline_at) == wanted

    def put_pause(self, scope: Scope, pause: Pause | None) -> None:
        was_there = self.pauses.pop(scope, None) is not None
        if pause:
            self.pauses[scope] = pause
        self.pause_ends.set(scope, pause.until if pause and not pause.clock_ends else None)
        if scope.is_prefix:
            change = (1 if pause else 0) - (1 if was_there else 0)
            # Adding to a Counter drops the lengths whose count falls to zero.
            self._prefix_lengths += {len(scope.key): change}

    def covering(self, key: str) -> list[Pause]:
        scopes = [
            (key, False),
            *[(key[:length], True) for length in self._prefix_lengths if length <= len(key)],
        ]
        return list(filter(None, map(self.pauses.get, scopes)))  # type: ignore[arg-type]

    def pauses_on(self, claims: Sequence[Claim]) -> list[Blocker]:
        """Return the pauses that cover the claims, oldest first, each with the first that it covers."""
        if not self.pauses:
            return []
        found: dict[Pause, Blocker] = {}
        for claim in claims:
            if claim.is_once_key:
                continue
            for pause in self.covering(claim.key):
                found.setdefault(pause, Blocker(claim.name, pause=pause))
            if len(found) >= bounds.BLOCKERS_NAMED:
                break
        return [found[pause] for pause in sorted(found, key=lambda pause: pause.paused_at)]
