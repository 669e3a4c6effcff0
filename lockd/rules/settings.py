"""What admins have set: pauses, and the settings of jobs."""

from collections.abc import Iterable, Sequence
from itertools import islice

from lockd.rules.model import EVERY_NAME, Blocker, Claim, Job, Pause


class Settings:
    def __init__(self, jobs: Iterable[Job] = (), pauses: Iterable[Pause] = ()) -> None:
        self.jobs = {job.name_key: job for job in jobs}
        self.pauses = {(pause.name_key, pause.prefix): pause for pause in pauses}

    @property
    def recovery_hold(self) -> Pause | None:
        return self.pauses.get((EVERY_NAME, True))

    @property
    def is_recovering(self) -> bool:
        return self.recovery_hold is not None

    def job(self, name: str, name_key: str) -> Job:
        return self.jobs.get(name_key) or Job(name, name_key)

    def limit(self, name_key: str) -> int:
        return self.jobs[name_key].limit if name_key in self.jobs else 1

    def pauses_on(self, claims: Sequence[Claim]) -> list[Blocker]:
        """Return each pause that covers one of the claims, with the first that it covers."""
        found: list[Blocker] = []
        for pause in self.pauses.values():
            covered = (claim for claim in claims if not claim.is_once_key and pause.covers(claim.key))
            found += [Blocker(claim.name, pause=pause) for claim in islice(covered, 1)]
        return found
