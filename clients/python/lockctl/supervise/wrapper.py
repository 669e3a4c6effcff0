"""The first process of `lockctl run`: it gets the lease, keeps it while the job lives, and ends the run."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from lockctl.output import say
from lockctl.supervise import forwarding
from lockctl.supervise.channel import CommandExit, Orders
from lockctl.supervise.command_log import CommandLog
from lockctl.supervise.relay import Interrupted, Relay
from lockctl.supervise.run_ender import RunEnder
from lockd_client.core.holding import Holding, WorkOutcome
from lockd_client.core.request import Request, Terms
from lockd_client.errors import AlreadyDone, Busy, LeaseLost, LockdError, NotPermitted, Unavailable
from lockd_client.link import exports
from lockd_client.link.transport import Transport
from lockd_client.supervisor.machine import GRACE_SECONDS, Policy
from lockd_shared import exits
from lockd_shared.durations import format_duration

# The time from TERM to KILL, as a share of the TTL.
_GRACE_SHARE = 0.15


class Companion(Protocol):
    """Something that runs beside the command and tells lockd of its progress, as for `lockctl dbt`."""

    def start(self, transport: Transport, holding: Holding) -> dict[str, str]:
        """Return variables for the command, which is about to start. This must not block."""

    def finish(self) -> None:
        """Called when the command's processes have ended. The run ends after this returns."""


@dataclass(kw_only=True)
class Wrapper:
    transport: Transport
    relay: Relay
    leftovers: str
    stop_signal: int
    ok_signals: tuple[int, ...]
    ok_exits: tuple[int, ...]
    ignored_ports: tuple[int, ...]
    max_suspend: float
    end_timeout: float
    busy_exit: int
    log: CommandLog
    companion: Companion | None = None

    def run(self, name: str, guid: str | None, command: list[str], terms: Terms) -> int:
        """Return the exit code."""
        is_launcher = terms["on_expiry"] == "hold"
        if not self.relay.job.can_be_stopped and not is_launcher:
            say(
                "lockctl cannot be sure to stop a command on this system, so the lease is held on expiry: "
                "if the heartbeats stop, an admin must free it"
            )
            terms = {**terms, "on_expiry": "hold"}
        request = Request.new(
            self.transport.link, name, guid, {**terms, "on_wait": say}, supervised=True, brief=True
        )
        try:
            grant = self.relay.unless_signalled(lambda: self.transport.run(request.obtain()))
        except Interrupted as interruption:
            self.transport.run(request.withdraw())
            return interruption.exit_code
        except AlreadyDone as skipped:
            say(str(skipped))
            return 0
        except Busy as refusal:
            say(str(refusal))
            return self.busy_exit
        holding = self.transport.hold(grant)
        self.log.note_state()
        orders = self._orders(holding)
        try:
            command_exit = CommandExit(None) if holding.lost else self._supervise(holding, command, orders)
        except Interrupted as interruption:
            with suppress(LockdError):
                self.transport.run(
                    holding.end(WorkOutcome("The watchdog process could not start"), self.end_timeout)
                )
            return interruption.exit_code
        if command_exit.was_stopped or command_exit.exit_code is None:
            reason = holding.lost or "No heartbeat reached lockd in time"
            say(f"lost the lease on {holding.run.name}, so the command was stopped: {reason}")
            ender = RunEnder(
                self.transport, holding, orders, command_exit, is_launcher, f"Stopped by lockctl. {reason}"
            )
            with suppress(LockdError, Interrupted):
                self._tell(ender, min(self.end_timeout, holding.run.ttl_seconds, 10))
            return exits.LOST
        return self._end(
            holding, RunEnder(self.transport, holding, orders, command_exit, is_launcher, None), command_exit
        )

    def _orders(self, holding: Holding) -> Orders:
        policy = Policy(
            after_success=self.leftovers,
            after_failure=self.leftovers,
            grace_seconds=min(_GRACE_SHARE * holding.run.ttl_seconds, GRACE_SECONDS),
            max_suspend_seconds=self.max_suspend if holding.run.on_expiry == "settle" else None,
        )
        return Orders(
            policy=tuple(policy),
            stop_signal=self.stop_signal,
            ok_signals=self.ok_signals,
            ok_exits=self.ok_exits,
            ignored_ports=[*exports.lockd_ports(self.transport.endpoints), *self.ignored_ports],
            database_ports=list(holding.database_ports),
            grant=holding.grant.message.SerializeToString(),
            log=self.log.packed(),
        )

    def _supervise(self, holding: Holding, command: list[str], orders: Orders) -> CommandExit:
        run = holding.run
        variables = exports.of_run(
            holding.grant.message.vars, run.token, NAME=run.name, GUID=run.guid, RUN_ID=run.id
        )
        variables |= self.log.variables
        if self.companion:
            variables |= self.companion.start(self.transport, holding)
        forwarding.offer(self.transport, run.token)
        command_exit = self.relay.supervise(holding, command, variables, orders)
        if self.companion:
            self.companion.finish()
        return command_exit

    def _end(self, holding: Holding, ender: RunEnder, command_exit: CommandExit) -> int:
        trying = f"the command has ended; trying for up to {format_duration(self.end_timeout)} to tell lockd"
        notice = threading.Timer(3, lambda: None if holding.findings.is_watched else say(trying))
        notice.daemon = True
        notice.start()
        exited = f"warning: the command exited {command_exit.exit_code}, but"
        try:
            self._tell(ender, self.end_timeout)
        except (Unavailable, NotPermitted, Interrupted) as error:
            if holding.is_settling:
                say(f"{holding.run.name} stays held until the job's database sessions have ended")
            else:
                why = "interrupted" if isinstance(error, Interrupted) else error
                say(f"{exited} lockd was not told: {why}")
                say("lockd will be told once it can be reached, and before this host starts another run")
        except LeaseLost as error:
            say(f"{exited} {error}")
            # A job that had already failed when its lease expired keeps its own exit code.
            if not (
                error.run and error.run.outcome == "expired" and command_exit.ended_at and ender.exit_code
            ):
                return exits.LOST
        finally:
            notice.cancel()
        if ender.rejection:
            say(str(ender.rejection))
        if ender.interruption and not ender.failing_code:
            exited = f"the command exited {command_exit.exit_code} after {ender.interruption.name}"
            say(f"{exited}, so it has failed. See --ok-signal")
        return ender.exit_code

    def _tell(self, ender: RunEnder, patience: float) -> None:
        try:
            self.relay.tell(lambda: ender.tell_lockd(patience))
        except Interrupted:
            ender.save()
            raise
