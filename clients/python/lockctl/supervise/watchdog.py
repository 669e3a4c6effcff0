"""The second process of `lockctl run` and `step` on Linux: the command's parent, and its supervisor.

It adopts every orphan of the command, so no descendant can slip away, and it lives in a session of its own,
so whatever kills or freezes the wrapper's process group misses it. The wrapper tells it of the lease and of
signals. If the wrapper has gone, it stops the command and tells lockd itself.

It is sent the command over its socket, so that `pkill -f load.sh` cannot take it down.
"""

import os
import select
import signal
import sys
from contextlib import suppress
from typing import Any

from lockctl.supervise import channel
from lockctl.supervise.channel import CommandExit, Orders
from lockctl.supervise.command import become
from lockctl.supervise.signals import Reach, Signals
from lockctl.supervise.spawned import SpawnedWork
from lockd_client.core.findings import Findings
from lockd_client.supervisor.machine import NEVER, Action, Machine, Phase, Policy
from lockd_client.supervisor.processes import tree
from lockd_client.supervisor.processes.tree import now
from lockd_client.supervisor.supervision import Supervision

# A signal is passed on only after this long. By then a sender that signals every process in turn, as systemd
# does, has reached us too, and we know that the command has had it.
_SIGNAL_PATIENCE_SECONDS = 0.1
_REPEAT_FINDINGS_SECONDS = 0.4
# What `timeout` exits with.
_TIMED_OUT = 124


class Watchdog:
    _orders: Orders
    _work: SpawnedWork
    _supervision: Supervision
    _machine: Machine

    def __init__(self, socket: int) -> None:
        self._socket = socket
        self._inbox = channel.Inbox(socket)
        self._signals = Signals(os.getpgrp())
        self._command_pid: int | None = None
        self._exit_code: int | None = None
        self._first_deadline = NEVER
        self._signals_due: list[tuple[float, int, bool, bool]] = []
        # The signals that have reached the job.
        self._heard: list[int] = []
        self._has_every_signal = self._has_named_leftovers = self._wrapper_gone = False
        self._suspended_at: float | None = None
        self._told, self._told_at = Findings(), 0.0
        self._child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        # Not select(), which cannot take a descriptor past 1023.
        self._poll = select.poll()
        for descriptor in (socket, self._child_ended):
            self._poll.register(descriptor, select.POLLIN)
        # For each process whose socket we have a copy of, a descriptor that shows its exit.
        self._exits: dict[int, int] = {}

    def run(self) -> None:
        channel.send(self._socket, "ready")
        while self._command_pid is None:
            self._listen(None)
        self._turn()
        while not (self._supervision.is_ready and (self._has_every_signal or self._wrapper_gone)):
            self._wait_and_turn()
        stop_reason = (
            "lockctl was killed, so the command was stopped" if self._wrapper_gone else "Stopped by lockctl"
        )
        channel.send(self._socket, "done", tuple(self._command_exit()), self._work.findings().packed())
        while not self._wrapper_gone:
            self._wait_and_turn()
        from lockctl.supervise.run_ender import end_for_wrapper

        reason = stop_reason if self._machine.was_stopped else None
        end_for_wrapper(self._orders, self._command_exit(), self._supervision.follow, reason)

    def _wait_and_turn(self) -> None:
        next_signal = self._signals_due[0][0] - now() if self._signals_due else NEVER
        self._listen(max(min(self._supervision.rest_seconds, next_signal), 0))
        self._turn()

    def _turn(self) -> None:
        while self._signals_due and now() >= self._signals_due[0][0]:
            self._pass_on(*self._signals_due.pop(0)[1:])
        for action in self._supervision.turn():
            self._tell_of(action)
        self._tell_findings()
        self._await_exits_of(self._work.holders_of_copied_sockets())

    def _listen(self, seconds: float | None) -> None:
        ready = {each for each, _ in self._poll.poll(None if seconds is None else 1000 * seconds)}
        if self._child_ended in ready:
            os.read(self._child_ended, 4096)
        if self._socket in ready:
            for message in self._inbox.read():
                self._on_message(message)
        if exited := {pid for pid, descriptor in self._exits.items() if descriptor in ready}:
            # The process's server must see the connection close as soon as it would without our copy.
            self._await_exits_of(self._exits.keys() - exited)
            self._work.watch(self._machine.is_cut_short, is_hurried=True)

    def _await_exits_of(self, pids: set[int]) -> None:
        for pid in self._exits.keys() - pids:
            self._poll.unregister(self._exits[pid])
            os.close(self._exits.pop(pid))
        for pid in pids - self._exits.keys():
            with suppress(OSError):
                self._exits[pid] = tree.open_process(pid)
                self._poll.register(self._exits[pid], select.POLLIN)

    def _on_message(self, message: tuple[Any, ...]) -> None:
        match message:
            case ("start", command, environment, orders):
                self._on_start(command, environment, orders)
            case ("deadline", deadline):
                self._on_deadline(deadline)
            case ("signal", number, group_has_it, from_keyboard):
                self._on_signal(number, group_has_it, from_keyboard)
            case ("group_signals", numbers):
                self._on_group_signals(numbers)
            case ("lost", has_passed_on):
                self._on_lost(has_passed_on)
            case ("gone",):
                self._on_gone()
            case ("dismissed",):
                sys.exit()
            case _:
                raise ValueError(f"the watchdog cannot read the message {message[0]!r}")

    def _on_start(
        self, command: list[bytes], environment: dict[bytes, bytes], orders: tuple[Any, ...]
    ) -> None:
        self._orders = Orders(*orders)
        self._work = SpawnedWork(self._orders, self._command_ended)
        self._supervision = Supervision(Policy(*self._orders.policy), self._work)
        self._machine = self._supervision.machine
        self._machine.renewed(self._first_deadline)
        if now() >= self._machine.lease_ends:
            channel.send(
                self._socket, "done", tuple(CommandExit(None, was_stopped=True)), Findings().packed()
            )
            sys.exit()
        gate, open_gate = os.pipe()
        self._command_pid = self._work.command_pid = os.fork()
        if self._command_pid == 0:
            os.close(open_gate)
            become(command, environment, gate)
        # The command stays in the wrapper's process group and keeps its terminal. Only we leave.
        os.setsid()
        # These reached the group before the command was in it.
        for number in signal.sigpending():
            self._hear(signal.sigwait([number]))
            os.kill(self._command_pid, number)
        os.write(open_gate, b"1")

    def _on_deadline(self, deadline: float) -> None:
        if self._command_pid is None:
            self._first_deadline = deadline
        else:
            self._machine.renewed(deadline)

    def _on_signal(self, number: int, group_has_it: bool, from_keyboard: bool) -> None:
        if group_has_it:
            self._hear(number)
        patience = 0 if from_keyboard else _SIGNAL_PATIENCE_SECONDS
        self._signals_due.append((now() + patience, number, group_has_it, from_keyboard))

    def _on_group_signals(self, numbers: list[int]) -> None:
        for number in numbers:
            self._hear(number)
        self._has_every_signal = True

    def _on_lost(self, has_passed_on: bool) -> None:
        if self._command_pid is None:
            self._first_deadline = 0
        # A tree that has just ended by itself has not been cut short.
        elif self._work.is_at_work():
            self._machine.lost(now(), has_passed_on)

    def _on_gone(self) -> None:
        if self._command_pid is None:
            sys.exit()
        self._wrapper_gone = True
        self._poll.unregister(self._socket)
        self._on_lost(has_passed_on=False)

    def _hear(self, number: int) -> None:
        self._heard.append(int(number))
        was_suspended = self._machine.phase is Phase.SUSPENDED
        self._machine.signalled(number, now())
        if was_suspended and self._machine.phase is Phase.STOPPING:
            self._exit_code = self._exit_code or 128 + number

    def _pass_on(self, number: int, group_has_it: bool, from_keyboard: bool) -> None:
        reach = Reach.of(number, group_has_it)
        if self._machine.has_ended:
            return
        self._work.secure()
        if reach is Reach.NOBODY and not self._work.is_at_work():
            return
        self._hear(number)
        if self._suspended_at and self._machine.phase is Phase.STOPPING:
            return
        if (number, reach) == (signal.SIGTERM, Reach.NOBODY) and self._orders.stop_signal != number:
            # Send it to every process, as a keyboard would, since a shell does not pass INT on.
            self._signals.to_tree(self._orders.stop_signal, reach)
        elif self._command_pid and self._exit_code is None:
            self._signals.to_command(self._command_pid, number, reach)
        elif from_keyboard and self._has_named_leftovers:
            # What a shell leaves in the background ignores Ctrl-C.
            self._machine.stop(now(), Policy(*self._orders.policy).grace_seconds)
        else:
            self._signals.to_tree(number, reach)

    def _command_ended(self, code: int) -> None:
        if self._exit_code is None:
            self._exit_code = code if code >= 0 else 128 - code
        is_cut_short = self._exit_code > 128 or self._exit_code == _TIMED_OUT
        self._machine.exited(now(), bool(self._exit_code), is_cut_short)
        self._signals.command_died_of(-code)

    def _tell_of(self, action: Action) -> None:
        if action is Action.SUSPEND and not self._suspended_at:
            self._suspended_at = now()
            channel.send(self._socket, "suspended")
        elif action is Action.RESUME and self._suspended_at:
            channel.send(self._socket, "resumed", now() - self._suspended_at)
            self._suspended_at = None
        elif action is Action.NAME_LEFTOVERS:
            self._has_named_leftovers = True
            channel.send(self._socket, "leftovers", tree.names(tree.descendants()))
        elif action is Action.LET_GO:
            # A signal that is pending here was sent to every process, so the job has had it too.
            for number in signal.sigpending():
                self._hear(number)
            # A job can exit 0 from its handler before the wrapper has passed on the news of the signal.
            channel.send(self._socket, "ended")

    def _tell_findings(self) -> None:
        findings = self._work.findings()
        is_news = findings.gist != self._told.gist or findings.is_interrupted != self._told.is_interrupted
        is_due = findings.is_watched and now() - self._told_at >= _REPEAT_FINDINGS_SECONDS
        # A frozen wrapper reads nothing, and a full socket must not keep us from the deadline.
        if (is_news or is_due) and not self._supervision.is_hurried and channel.has_room(self._socket):
            self._told, self._told_at = findings, now()
            channel.send(self._socket, "findings", findings.packed())

    def _command_exit(self) -> CommandExit:
        return CommandExit(
            self._exit_code, self._machine.was_stopped, tuple(self._heard), self._machine.ended_at, True
        )


def main() -> None:
    wrapper = int(sys.argv[1])
    os.set_inheritable(wrapper, False)
    tree.adopt_orphans()
    with suppress(SystemExit):
        Watchdog(wrapper).run()
    os._exit(0)
