"""What a caller's API key allows."""

from enum import IntEnum
from typing import Any, NamedTuple

from lockd.rules.errors import NotPermitted
from lockd.rules.state.model import Blocker, Run
from lockd.rules.state.sparse import revised
from lockd.rules.text.secrets import MASK
from lockd_shared.names import fold


class Role(IntEnum):
    """Each role may do all that the ones below it may."""

    READER = 1
    RUNNER = 2
    ADMIN = 3


class Access(NamedTuple):
    # None on a server that has no keys.
    label: str | None
    role: Role
    # Folded, like names. None at all means every name.
    prefixes: tuple[str, ...] = ()
    # The address that the request came from, or "" if that is unknown. Unset for an admin, who is believed.
    peer: str | None = None

    def sees(self, name_key: str) -> bool:
        return not self.prefixes or name_key.startswith(self.prefixes)

    def shown(self, blockers: list[Blocker]) -> list[Blocker]:
        """Return the blockers as this key may see them.

        Of another team's run it is told only which run that is, and who started it. A blocker on a name
        outside its prefixes is left out.
        """
        if not self.prefixes:
            return blockers
        return [
            blocker._replace(run=blocker.run and self.rival(blocker.run))
            for blocker in blockers
            if self.sees(fold(blocker.name))
        ]

    def run(self, run: Run) -> Run:
        """Return a run that the key may see, less its waits for names outside the key's prefixes."""
        if not (self.prefixes and run.waited_for):
            return run
        return revised(run, waited_for=tuple(wait for wait in run.waited_for if self.sees(fold(wait.name))))

    def reply(self, reply: Any) -> Any:
        """Do the same for the run in a command's reply."""
        run = getattr(reply, "run", None) if self.prefixes else None
        return reply._replace(run=self.run(run)) if run and run.waited_for else reply

    def rival(self, run: Run) -> Run:
        """Return the run, with its details hidden if it is outside the key's prefixes."""
        if self.sees(run.name_key):
            return run
        return revised(
            run,
            guid=MASK,
            pid=None,
            key_label=None,
            stop_reason=None,
            settlement=None,
            connections=(),
            supervisors=(),
            servers=None,
            relays=None,
            remote=None,
            remote_used=None,
            remote_left=(),
            work_may_go_on=False,
        )

    def require_role(self, role: Role) -> None:
        if self.role < role:
            has, needs = self.role.name.lower(), role.name.lower()
            raise NotPermitted(f"the key {self.label} has the role {has}, and this needs {needs}")

    def require_name(self, name_key: str) -> None:
        if not self.sees(name_key):
            raise NotPermitted(
                f"the key {self.label} is only for names that start with {' or '.join(self.prefixes)}"
            )

    def require_own(self, run: Run) -> None:
        self.require_name(run.name_key)
        # A run from before the server had keys belongs to no label, and its holder must be able to end it.
        if self.role < Role.ADMIN and run.key_label not in (None, self.label):
            raise NotPermitted(
                f"run {run.id} was started with the key {run.key_label}, not {self.label}. "
                "Use that key, or an admin's"
            )


OPEN = Access(None, Role.ADMIN)


class Request:
    """A command or a query. It is admitted after its input is checked and before it is answered."""

    access = OPEN

    def admit(self, access: Access) -> None:
        self.access = access
        if name_key := getattr(self, "name_key", None):
            access.require_name(name_key)


class WholeServiceRequest(Request):
    """A request that concerns every name."""

    def admit(self, access: Access) -> None:
        super().admit(access)
        access.require_name("")
