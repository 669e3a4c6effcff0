"""The command of `lockctl run`, as the wrapper sees it."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from lockctl.output import say
from lockctl.supervise import channel
from lockctl.supervise.channel import CommandExit, Orders
from lockd_client import watchdog
from lockd_client.core.findings import NOTHING_FOUND, Findings
from lockd_client.link import caller
from lockd_client.supervisor.machine import Policy
from lockd_client.supervisor.processes import tree
from lockd_shared import exits

# Posts news for the wrapper's main thread: ("signal", Signal), ("leftovers", names), ("findings", Findings),
# ("suspended",), ("resumed", seconds), ("done", CommandExit, Findings) or, before any command has started,
# ("no watchdog", why).
PostNews = Callable[[tuple[object, ...]], object]

_PASSED_ON = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
_SENT_BY_KERNEL = 0x80
_FOR_THE_JOB = ("PYTHONINSPECT", "PYTHONWARNINGS", "PYTHONDEVMODE", "PYTHONVERBOSE", "PROTOCOL_BUFFERS_")


class Signal(NamedTuple):
    number: int
    # It was sent to the wrapper's whole process group, where the command is too.
    group_has_it: bool = False
    from_keyboard: bool = False


def prepare(post: PostNews) -> "ProcessTree":
    """Call this before any thread starts. From here on, signals go to `post`."""
    if sys.platform == "linux" and tree.adopt_orphans():
        return WatchedTree(post)
    return PlainTree(post)


def exit_as(code: int, pressed_ctrl_c: bool) -> NoReturn:
    if pressed_ctrl_c and code == 128 + signal.SIGINT and os.getsid(0) != os.getpid():
        # A shell goes on to its next command unless we die of the signal, as the job did.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        signal.raise_signal(signal.SIGINT)
    sys.exit(code)


def inherited_environment() -> dict[str, str]:
    if sys.platform != "linux":
        return dict(os.environ)
    # Not os.environ, to which Python adds LC_CTYPE when cron gives it no locale.
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}


def environment(exports: dict[str, str]) -> dict[str, str]:
    inherited = inherited_environment()
    # A run inside another must not see the outer one's variables or step.
    outer = () if "LOCKD_RUN_ID" not in inherited else ("LOCKD_VAR_", "LOCKD_STEP")
    hidden = (*outer, "LOCKD_RUN_NAME", "LOCKD_RUN_COMMAND")
    return {name: value for name, value in inherited.items() if not name.startswith(hidden)} | exports


def signals_to_pass_on() -> list[int]:
    # What was ignored when we started, as under nohup, stays ignored here and in the command.
    known = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    return [number for number in known if signal.getsignal(number) != signal.SIG_IGN]


class GroupWitness:
    """Tells whether a signal was sent to our whole process group or to us alone. The kernel does not say.

    The witness is an idle `cat` in the group. It inherits our blocked signals, so a signal that was sent to
    the group stays pending there, where /proc shows it.
    """

    def __init__(self) -> None:
        self._cat: subprocess.Popen[bytes] | None = None
        self._renew()

    def saw(self, number: int) -> bool:
        if self._cat is None:
            return False
        status = Path(f"/proc/{self._cat.pid}/status")
        pending = re.search(r"ShdPnd:\s*(\w+)", status.read_text()) if status.exists() else None
        seen = bool(pending and int(pending[1], 16) >> (number - 1) & 1)
        if seen:
            self._cat.kill()
            self._cat.communicate()
            self._renew()
        return seen

    def _renew(self) -> None:
        # With no witness, the worst is a signal delivered twice.
        with suppress(OSError):
            self._cat = subprocess.Popen(
                "cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )


class WatchedTree:
    """A command under the watchdog."""

    # The whole process tree is sure to be dead by the deadline.
    can_be_stopped = True

    def __init__(self, post: PostNews) -> None:
        self._post = post
        self._started = False
        self._sent_to_group: list[int] = []
        self._relay_is_current = threading.Event()
        passed_on = [*signals_to_pass_on(), signal.SIGRTMAX]
        # The watchdog inherits the mask, so that signals meant for the job cannot end it.
        signal.pthread_sigmask(signal.SIG_BLOCK, passed_on)
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.set_inheritable(True)
            # Given our import path, the watchdog can skip `site`, which is most of Python's start-up time.
            arguments = [sys.executable, "-PS", watchdog.__file__, str(theirs.fileno())]
            path = os.pathsep.join([*sys.path, str(Path(watchdog.__file__).parents[1])])
            own = {name: value for name, value in os.environ.items() if not name.startswith(_FOR_THE_JOB)}
            try:
                # The command inherits our open files and signal settings as they are. Naming the folder
                # keeps Python from using posix_spawn, which would leave two signals ignored.
                self._watchdog = subprocess.Popen(
                    arguments,
                    env={**own, "PYTHONPATH": path},
                    close_fds=False,
                    restore_signals=False,
                    cwd=".",
                )
            except OSError as error:
                say(f"cannot start the watchdog process, {sys.executable}: {error.strerror}")
                sys.exit(exits.CANNOT_START)
        self._socket = ours.detach()
        threading.Thread(target=self._relay_signals, args=(passed_on,), daemon=True).start()
        threading.Thread(target=self._listen, daemon=True).start()

    def start(self, command: list[str], exports: dict[str, str], orders: Orders) -> None:
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environment(exports).items()}
        arguments = [os.fsencode(argument) for argument in command]
        channel.send(self._socket, "start", arguments, variables, tuple(orders))
        self._started = True

    def set_deadline(self, deadline: float) -> None:
        channel.send(self._socket, "deadline", deadline)

    def send_signal(self, received: Signal) -> None:
        channel.send(self._socket, "signal", *received)

    def stop(self, has_passed_on: bool) -> None:
        channel.send(self._socket, "lost", has_passed_on)

    def dismiss(self) -> None:
        channel.send(self._socket, "dismissed")

    def _relay_signals(self, numbers: list[int]) -> None:
        witness = GroupWitness()
        while True:
            received = signal.sigwaitinfo(numbers)
            number = received.si_signo
            if number == signal.SIGRTMAX:
                self._relay_is_current.set()
                continue
            from_keyboard = received.si_code == _SENT_BY_KERNEL and number in (signal.SIGINT, signal.SIGQUIT)
            group_has_it = witness.saw(number) or from_keyboard
            if group_has_it:
                self._sent_to_group.append(number)
            self._post(("signal", Signal(number, group_has_it, from_keyboard)))

    def _listen(self) -> None:
        inbox, findings, is_done, has_begun = channel.Inbox(self._socket), NOTHING_FOUND, False, False
        while (messages := inbox.read()) != [("gone",)]:
            for message in messages:
                match message:
                    case ("ready",):
                        has_begun = True
                    case ("ended",):
                        self._tell_group_signals()
                    case ("findings", packed):
                        self._post(("findings", findings := Findings.unpacked(packed)))
                    case ("done", command_exit, packed):
                        is_done, findings = True, Findings.unpacked(packed)
                        self._post(("done", CommandExit(*command_exit), findings))
                    case _:
                        self._post(message)
        findings = findings.unwatched()._replace(programs=())
        if is_done:
            self._post(("findings", findings))
        elif has_begun and self._started:
            self._kill_orphans()
            self._post(("done", CommandExit(128 + signal.SIGKILL), findings._replace(is_interrupted=True)))
        else:
            code = self._watchdog.wait()
            how = f"it was killed by {signal.Signals(-code).name}" if code < 0 else f"it exited {code}"
            self._post(("no watchdog", f"the watchdog process could not start: {how}"))

    def _tell_group_signals(self) -> None:
        # The watchdog must hear of every signal that has arrived so far. Lower numbers are delivered first,
        # so when the relay thread gets the highest, it has handled all the others.
        os.kill(os.getpid(), signal.SIGRTMAX)
        self._relay_is_current.wait()
        channel.send(self._socket, "group_signals", self._sent_to_group)

    def _kill_orphans(self) -> None:
        """The watchdog was killed, so nothing would stop its processes at the deadline. Kill them now."""
        with suppress(ChildProcessError):
            while True:
                tree.signal_all(tree.descendants(), signal.SIGKILL)
                os.wait()


class PlainTree:
    """A command on a system where a descendant can escape. Stopping it is only a best effort."""

    can_be_stopped = False

    def __init__(self, post: PostNews) -> None:
        self._post = post
        self._process: subprocess.Popen[bytes] | None = None
        self._interrupted = False
        self._heard: list[int] = []
        for number in signals_to_pass_on():
            signal.signal(number, self._relay_signal)

    def _relay_signal(self, number: int, _frame: object) -> None:
        self._heard.append(number)
        self._post(("signal", Signal(number)))

    def start(self, command: list[str], exports: dict[str, str], orders: Orders) -> None:
        self._stop_signal, self._grace_seconds = orders.stop_signal, Policy(*orders.policy).grace_seconds
        try:
            self._process = subprocess.Popen(command, env=environment(exports), close_fds=False)
        except OSError as error:
            print(f"lockctl: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
            self._post(
                ("done", CommandExit(127 if isinstance(error, FileNotFoundError) else 126), NOTHING_FOUND)
            )
        else:
            threading.Thread(target=self._wait, args=(self._process,), daemon=True).start()

    def set_deadline(self, deadline: float) -> None:
        """Nothing here could enforce a deadline, so such a run is held on expiry instead."""

    def send_signal(self, received: Signal) -> None:
        if self._process:
            self._process.send_signal(
                self._stop_signal if received.number == signal.SIGTERM else received.number
            )

    def stop(self, has_passed_on: bool) -> None:
        import psutil

        grace_seconds = 0 if has_passed_on else self._grace_seconds
        self._interrupted = True
        processes = tree.descendants()
        tree.signal_all(processes, self._stop_signal)
        for process in psutil.wait_procs(processes, grace_seconds)[1]:
            with suppress(psutil.Error):
                process.kill()

    def dismiss(self) -> None:
        pass

    def _wait(self, process: "subprocess.Popen[bytes]") -> None:
        code = process.wait()
        exit_code = code if code >= 0 else 128 - code
        findings = Findings(is_interrupted=self._interrupted or bool(self._heard) or exit_code > 128)
        self._post(
            ("done", CommandExit(exit_code, self._interrupted, tuple(self._heard), caller.now()), findings)
        )


ProcessTree = WatchedTree | PlainTree
