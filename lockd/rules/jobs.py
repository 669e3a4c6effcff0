"""A job's settings."""

from dataclasses import dataclass
from typing import NamedTuple

from lockd.rules import limits, text
from lockd.rules.admin import AdminCommand
from lockd.rules.errors import Invalid
from lockd.rules.model import Job
from lockd.rules.settings import Settings
from lockd.rules.turn import Turn


class JobSettings(NamedTuple):
    job: Job


@dataclass(kw_only=True)
class SetJob(AdminCommand[JobSettings]):
    limit: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit == 0:
            raise Invalid("the limit must be at least 1. To let nobody start, use `lockctl pause`")
        limits.require_between("the limit", self.limit, 1, limits.HOLDERS_PER_NAME)
        if self.limit is None:
            raise Invalid("no setting was given")

    def apply(self, turn: Turn) -> JobSettings:
        job = turn.ledger.settings.job(self.name, self.name_key)
        if self.is_first_try(turn) and self.limit:
            change = f"limit {job.limit} -> {self.limit}"
            job = turn.ledger.settings.jobs[self.name_key] = job._replace(limit=self.limit)
            turn.settings_changed("job_set", job, f"Set by {self.admin}: {change}")
        return JobSettings(job)


@dataclass(kw_only=True)
class GetJob:
    name: str = ""

    def __post_init__(self) -> None:
        self.name, self.name_key = text.identifier("name", self.name)

    def answer(self, settings: Settings) -> JobSettings:
        return JobSettings(settings.job(self.name, self.name_key))
