"""What a lease block does as it is entered and left, whichever driver carries that out."""

import asyncio
import atexit
import logging
import os
import signal
import sys
import threading
from collections.abc import Collection
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal, cast

from lockd_client.blocks import interruptions
from lockd_client.blocks.aftermath import PARTING_SECONDS, Aftermath, await_endings
from lockd_client.blocks.fence import FencedConnection
from lockd_client.blocks.work import RunHandle
from lockd_client.core.effects import Routine
from lockd_client.core.holding import Holding, WorkOutcome
from lockd_client.core.inputs import Duration, as_text, names, require_known, to_seconds
from lockd_client.core.request import Request, Terms
from lockd_client.errors import EndingUnconfirmed, InvalidInput, LeaseLost, LockdError, Unavailable
from lockd_client.link import caller, enclosing, threads
from lockd_client.link.endpoints import Endpoint
from lockd_client.link.transport import Transport
from lockd_client.records import Run
from lockd_shared.names import app_name

if TYPE_CHECKING:
    from lockd_client.supervisor.attached.block import BlockWork
    from lockd_client.supervisor.attached.owners import BlockScope

log = logging.getLogger("lockd_client")

_OWN = ("guid", "observe", "end_timeout", "ok_signals", "leftovers", "ignore_ports")
_LEFTOVERS = ("wait", "stop", "leave")

# The blocks that have been entered and not yet left.
entered: set["BaseLease"] = set()


class Options(Terms, total=False):
    """The options of a lease block."""

    # Your id for this instance of the work.
    guid: str | None
    # How long leaving the block tries to reach lockd.
    end_timeout: Duration | None
    # The signals that do not fail the run.
    ok_signals: Collection[int]
    # What becomes of the programs that a failed block has started. The default is to wait for them.
    leftovers: Literal["wait", "stop", "leave"]
    # Connections to these are not to a warehouse, so lockd does not wait for them.
    ignore_ports: Collection[int]


class BaseLease(RunHandle):
    """What `Lease` and `AsyncLease` share. Its `Holding` does the talking to lockd."""

    # The task that runs an async block.
    _task: "asyncio.Task[Any] | None" = None
    # Leaving the block returns only when its work has ended.
    _waits_for_work = False

    def __init__(self, transport: Transport, name: str, options: Options) -> None:
        require_known(options, Options.__optional_keys__)
        if options.get("leftovers", "wait") not in _LEFTOVERS:
            raise InvalidInput("leftovers must be wait, stop or leave")
        self.transport = transport
        self._name = name
        # An iterator would be spent by a decorator's first call.
        self._options: Options = {
            **options,
            "write": names(options.get("write")),
            "read": names(options.get("read")),
        }
        self._end_timeout = to_seconds(options.get("end_timeout"))
        self._given_failure: str | None = None
        self._request: Request | None = None
        self._granted: Holding | None = None
        self._listener = interruptions.SignalListener()
        self._work: BlockWork | None = None
        self._outcome: WorkOutcome | None = None
        self._aftermath: Aftermath | None = None
        self._asked_at = 0.0

    @property
    def name(self) -> str:
        return str(self._holding.run.name)

    @property
    def guid(self) -> str:
        return str(self._holding.run.guid)

    @property
    def token(self) -> int:
        return int(self._holding.run.token)

    @property
    def run(self) -> Run:
        """The run as it was granted."""
        run: Run = self._holding.grant.fields["run"]
        return run

    @property
    def app_name(self) -> str:
        """Give this to each warehouse connection, so that lockd can end its session if the run fails."""
        return app_name(self.token)

    @property
    def vars(self) -> dict[str, str]:
        return dict(self._holding.grant.message.vars)

    @property
    def credentials(self) -> dict[str, Any]:
        return self._holding.credentials

    @property
    def is_open(self) -> bool:
        return self._outcome is None

    @property
    def endpoints(self) -> list[Endpoint]:
        return self.transport.endpoints

    def check(self) -> None:
        """Raise LeaseLost if the work must stop. It is cheap, so use it before every write."""
        holding = self._holding
        if self._outcome:
            raise LeaseLost(f"the block that held {self.name} has ended")
        if (
            os.getpid() != self._pid
            and caller.now() > max(holding.renewed_at, self._asked_at) + holding.interval
        ):
            # A forked child has no heartbeat thread to keep its view current.
            self.transport.run(
                holding.heartbeat(min(holding.run.ttl_seconds, self.transport.link.retry_seconds))
            )
            self._asked_at = caller.now()
        if holding.why_stop():
            raise LeaseLost(f"lost the lease on {self.name}: {holding.lost}")

    def fail(self, reason: str) -> None:
        """Have the run end as Failed when the block is left, with no exception."""
        if self._outcome:
            raise LeaseLost(f"the block that held {self.name} has ended")
        self._given_failure = as_text(reason).strip() or "Its block said so"

    def fence(self, connection: object) -> None:
        """Inside a warehouse transaction, make sure that no newer holder has written, or can until it ends.

        If one has, this rolls the transaction back and raises LeaseLost. It never commits. It takes a
        DB-API or SQLAlchemy connection, and needs the table that FENCE_DDL creates.
        """
        fenced = FencedConnection(connection)
        try:
            fenced.fence(self.run.fence_keys, self.run.fence_checks, self.token)
            # Afterwards, since the row locks can take a long wait.
            self.check()
        except LeaseLost as error:
            self._holding.lost = self._holding.lost or str(error)
            fenced.roll_back()
            raise

    def failure(self, error: BaseException | None) -> str | None:
        if (number := self._interruption()) and not isinstance(error, KeyboardInterrupt):
            return f"Interrupted by {signal.Signals(number).name}"
        return super().failure(error)

    def _interruption(self) -> int | None:
        interruptions.catch_up()
        unwanted = (each for each in self._listener.heard if each not in self._options.get("ok_signals", ()))
        return self._listener.fatal or next(unwanted, None)

    def _work_may_go_on(self) -> bool:
        if not self._interruption():
            return False
        if self._options.get("on_expiry") == "hold":
            return True
        if sys.platform == "linux":
            return False
        # Here nothing can watch the programs that it may have started.
        import psutil

        return bool(psutil.Process().children())

    @property
    def _holding(self) -> Holding:
        if self._granted is None:
            raise LeaseLost(f"{self._name} is not held: use the lease in a `with` statement")
        return self._granted

    def _entering(self) -> Routine[None]:
        self._pid, self._thread = os.getpid(), threading.current_thread()
        terms = cast("Terms", {term: value for term, value in self._options.items() if term not in _OWN})
        if terms.get("ttl") is not None and terms.get("on_expiry") is None:
            # The TTL says that the code calls `check`, and not that its statements stop by themselves.
            terms["on_expiry"] = "settle"
        guid = self._options.get("guid")
        # Before the lease is held, since loading it takes a while.
        is_watched = sys.platform == "linux" and terms.get("on_expiry") != "release"
        watching = _watching() if is_watched else None
        self._request = Request.new(self.transport.link, self._name, guid, terms, supervised=True)
        # A signal that interrupted an enclosing block counts for this one too. The program's handler has
        # probably set a flag that will cut this block short.
        self._listener.heard += filter(None, (outer._interruption() for outer in open_blocks()))
        try:
            interruptions.listen(self._listener)
            grant = yield from self._request.obtain()
        except BaseException:
            self._outcome = WorkOutcome("It never started")
            interruptions.stop_listening(self._listener, await_endings)
            raise
        try:
            self._granted = self.transport.hold(grant)
            if watching:
                self._work = self._watched_work(*watching)
                # Not a method of this block, since a cycle would leave each one to the garbage collector.
                self._listener.secure_connections = self._work.secure
            entered.add(self)
            enclosing.enter(self)
            self.check()
        except BaseException as error:
            self._abandon(self.failure(error))
            raise

    def _watched_work(self, work: "type[BlockWork]", scope: "type[BlockScope]") -> "BlockWork":
        self._holding.are_connections_shared = True
        return work(
            self._holding,
            scope(self._task, [outer._work.scope for outer in open_blocks() if outer._work]),
            lockd_ports=[endpoint.port for endpoint in self.transport.endpoints],
            ignored_ports=self._options.get("ignore_ports", ()),
            counts_programs=self._options.get("leftovers") != "leave",
        )

    def _leaving(self, error: BaseException | None) -> Routine[None]:
        # A forked child that unwinds through the block must not end its parent's run.
        if self._granted is None or os.getpid() != self._pid or self._outcome:
            return
        is_told = False
        try:
            failure = self.failure(error)
            self._outcome = WorkOutcome(
                self._holding.lost or failure or self._given_failure,
                None if self._holding.is_past_deadline else caller.now(),
                work_may_go_on=self._work_may_go_on(),
            )
            if failure and super().failure(error) is None:
                log.warning("run %s of %s has failed: %s. See ok_signals", self.run.id, self.name, failure)
            trouble = yield from self._end(self._outcome, error)
            is_told = not isinstance(trouble, Unavailable)
        finally:
            if not is_told:
                self._end_in_background(WorkOutcome("Interrupted as it ended"), error)
            interruptions.stop_listening(self._listener, await_endings)
        if trouble := self._as_told_to_caller(trouble):
            if super().failure(error) is None:
                raise trouble
            if not isinstance(error, LeaseLost):
                log.warning("while ending run %s of %s: %s", self.run.id, self.name, trouble)

    def _end(self, outcome: WorkOutcome, error: BaseException | None) -> Routine[LockdError | None]:
        patience = self._end_timeout
        if patience is None:
            patience = max(self.transport.link.retry_seconds, min(self._holding.run.ttl_seconds, 600))
        if isinstance(error, SystemExit) and outcome.failure:
            patience = min(patience, PARTING_SECONDS)
        aftermath = self._aftermath_of(outcome)
        yield from self._look(aftermath, error)
        try:
            yield from aftermath.tell(patience, self._waits_for_work and not self._listener.fatal)
        except LockdError as trouble:
            return trouble
        return None

    def _aftermath_of(self, outcome: WorkOutcome) -> Aftermath:
        self._aftermath = self._aftermath or Aftermath(self.transport, self._holding, self._work, outcome)
        entered.discard(self)
        return self._aftermath

    def _look(self, aftermath: Aftermath, error: BaseException | None) -> Routine[None]:
        is_interrupted = bool(aftermath.outcome.failure and (self._listener.heard or self._holding.lost))
        leftovers = self._options.get("leftovers", "wait")
        # With green threads, another request's program would pass for the block's own.
        if leftovers == "stop" and threads.are_green():
            leftovers = "wait"
        return aftermath.look(error, is_interrupted, leftovers, partial(enclosing.is_inside, self))

    def _as_told_to_caller(self, trouble: LockdError | None) -> LockdError | None:
        assert self._outcome
        lost = self._holding.lost
        if isinstance(trouble, Unavailable) and not lost and self._outcome.ended_at:
            return EndingUnconfirmed(
                f"the block that held {self.name} has ended, "
                f"but lockd has not confirmed the end of run {self._holding.run.id}: {trouble}"
            )
        if isinstance(trouble, Unavailable) or (lost and not trouble):
            return LeaseLost(f"lost the lease on {self.name}: {lost or trouble}")
        return trouble

    def _abandon(self, failure: str | None = None, wait_seconds: float = 0) -> None:
        """End the block in the background.

        It takes no lock, so a signal handler or the collector may call it.
        """
        if self._outcome or self._request is None or os.getpid() != self._pid:
            return
        outcome = WorkOutcome(failure or "Interrupted as it began or ended")
        if self._granted:
            self._end_in_background(outcome, None, wait_seconds)
        else:
            self._outcome = outcome
            self.transport.detach(self._request.withdraw_patiently())
        interruptions.stop_listening(self._listener, await_endings)

    def _end_in_background(
        self, unless_known: WorkOutcome, error: BaseException | None, wait_seconds: float = 0
    ) -> None:
        self._outcome = self._outcome or unless_known
        aftermath = self._aftermath_of(self._outcome)

        def keep_trying() -> Routine[None]:
            yield from self._look(aftermath, error)
            yield from aftermath.end_patiently()

        self.transport.detach(keep_trying(), wait_seconds)


@cache
def _watching() -> "tuple[type[BlockWork], type[BlockScope]]":
    """Imported on first use: most of lockctl's verbs take no block, and only Linux has what it needs."""
    from lockd_client.supervisor.attached.block import BlockWork
    from lockd_client.supervisor.attached.owners import BlockScope

    return BlockWork, BlockScope


def open_blocks() -> list[BaseLease]:
    return [block for block in enclosing.blocks() if isinstance(block, BaseLease)]


@atexit.register
def _end_open_blocks() -> None:
    """End the blocks that are still open as the process exits.

    Python closes abandoned generators later still, when the client's threads are dead. This runs just before
    `await_endings`, which was registered earlier.
    """
    for lease in list(entered):
        # Skip the block of a daemon thread that is still at work. Its lease has to run out.
        if lease._thread is threading.current_thread() or not lease._thread.is_alive():
            lease._abandon(lease.failure(None) or "The process exited inside the block")
