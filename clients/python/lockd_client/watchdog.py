"""The second process of `lockctl run` on Linux: the command's parent, and the keeper of its deadline.

It adopts every orphan of the command, so no descendant can slip away, and it lives in a session of
its own, so whatever kills or freezes the wrapper's process group misses it. It stops the whole tree
when the deadline comes, when it is told to, or when the wrapper has gone.

It runs as a script and starts in milliseconds, so it imports nothing of the package. It lives outside
the lockctl package, and is sent the command over its socket, so that `pkill -f lockctl` or
`pkill -f load.sh` cannot take it down along with the wrapper.
"""

import ctypes
import errno
import importlib
import marshal
import os
import select
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# select() does not count suspend, so the clock that does is read at least this often.
_LONGEST_SLEEP_SECONDS = 0.25
_KILL_AGAIN_SECONDS = 0.02
# A `tee` or a pipeline's tail often ends just after the command, and is not worth naming.
_LEFTOVER_PATIENCE_SECONDS = 0.2
NEVER = float("inf")


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def adopt_orphans() -> bool:
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def descendants() -> "list[psutil.Process]":
    # Imported late: most commands are never signalled and leave nothing behind.
    import psutil

    return psutil.Process().children(recursive=True)


def signal_all(processes: "Iterable[psutil.Process]", number: int) -> None:
    for process in processes:
        # It may have just ended, or belong to another user.
        with suppress(Exception):
            process.send_signal(number)


def send(socket: int, *message: Any) -> None:
    body = marshal.dumps(message)
    unsent = len(body).to_bytes(4) + body
    with suppress(ConnectionError):
        while unsent:
            unsent = unsent[os.write(socket, unsent) :]


class Inbox:
    """Messages from a socket. Half a message, from a sender frozen in the act, blocks nobody."""

    def __init__(self, socket: int) -> None:
        self._socket = socket
        self._buffer = b""

    def read(self) -> list[tuple[Any, ...]]:
        try:
            received = os.read(self._socket, 1 << 20)
        except ConnectionError:
            received = b""
        if not received:
            return [("gone",)]
        self._buffer += received
        messages = []
        while len(self._buffer) >= (end := 4 + int.from_bytes(self._buffer[:4])):
            messages.append(marshal.loads(self._buffer[4:end]))
            self._buffer = self._buffer[end:]
        return messages


class Watchdog:
    def __init__(self, socket: int) -> None:
        self._socket = socket
        self._wrapper_group = os.getpgrp()
        self._command_pid: int | None = None
        self._exit_code: int | None = None
        # For each signal, whether the wrapper's whole group got it.
        self._passed_on: dict[int, bool] = {}
        self._term_at = self._kill_at = self._name_leftovers_at = NEVER
        self._grace_seconds = 0.0
        self._leftovers = "wait"
        self._stopping = False
        self._interrupted = False
        self._wrapper_gone = False

    def run(self) -> None:
        inbox = Inbox(self._socket)
        child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        while self._command_pid is None or self._reap():
            self._act_on_time()
            soonest = min(self._kill_at if self._stopping else self._term_at, self._name_leftovers_at)
            sleep = min(max(soonest - now(), _KILL_AGAIN_SECONDS), _LONGEST_SLEEP_SECONDS)
            watched = [child_ended] if self._wrapper_gone else [child_ended, self._socket]
            ready, _, _ = select.select(watched, [], [], sleep)
            if not ready:
                # Now that there is time, and in case the package is upgraded while the job runs.
                importlib.import_module("psutil")
            if child_ended in ready:
                os.read(child_ended, 4096)
            if self._socket in ready:
                for kind, *arguments in inbox.read():
                    getattr(self, f"_on_{kind}")(*arguments)
        # If this process was frozen too, the command may have outrun the deadline unseen.
        overdue = not self._stopping and now() >= self._kill_at
        send(self._socket, "done", self._exit_code, self._interrupted or overdue)

    def _on_start(
        self,
        command: list[bytes],
        environment: dict[bytes, bytes],
        grace_seconds: float,
        leftovers: str,
    ) -> None:
        if self._stopping or now() >= self._term_at:
            send(self._socket, "done", None, True)
            sys.exit()
        self._grace_seconds, self._leftovers = grace_seconds, leftovers
        gate, open_gate = os.pipe()
        self._command_pid = os.fork()
        if self._command_pid == 0:
            os.close(open_gate)
            _become(command, environment, gate)
        # The command stays in the wrapper's process group and keeps its terminal. Only we leave.
        os.setsid()
        # These reached the group before the command was in it.
        for number in signal.sigpending():
            os.kill(self._command_pid, number)
        os.write(open_gate, b"1")

    def _on_deadline(self, term_at: float, kill_at: float) -> None:
        if not self._stopping:
            self._term_at, self._kill_at = term_at, kill_at

    def _on_signal(self, number: int, group_has_it: bool, from_keyboard: bool) -> None:
        if self._command_pid and self._exit_code is None:
            self._passed_on[number] = group_has_it
            if self._missed(self._command_pid, group_has_it):
                with suppress(PermissionError):
                    os.kill(self._command_pid, number)
        elif from_keyboard and self._name_leftovers_at == NEVER:
            # What a shell leaves in the background ignores Ctrl-C.
            self._stop(self._grace_seconds)
        else:
            self._signal_tree(number, group_has_it)

    def _signal_tree(self, number: int, group_has_it: bool) -> None:
        signal_all((each for each in descendants() if self._missed(each.pid, group_has_it)), number)

    def _missed(self, pid: int, group_has_it: bool) -> bool:
        # A second signal often means "skip the clean-up", so nobody may get it twice.
        with suppress(OSError):
            return not group_has_it or os.getpgid(pid) != self._wrapper_group
        return False

    def _on_stop(self, grace_seconds: float) -> None:
        self._interrupted |= not self._stopping
        self._stop(grace_seconds)

    def _on_gone(self) -> None:
        if self._command_pid is None:
            sys.exit()
        self._wrapper_gone = True
        self._stop(self._grace_seconds)

    def _stop(self, grace_seconds: float) -> None:
        self._kill_at = min(self._kill_at, now() + grace_seconds)
        if not self._stopping:
            self._stopping = True
            tree = descendants()
            signal_all(tree, signal.SIGTERM)
            # A stopped process would not see the TERM until it was killed.
            signal_all(tree, signal.SIGCONT)

    def _act_on_time(self) -> None:
        if now() >= self._term_at and not self._stopping:
            self._on_stop(self._grace_seconds)
        if now() >= self._kill_at:
            # Over and over until none is left, since a dying tree can still fork.
            signal_all(descendants(), signal.SIGKILL)
        if now() >= self._name_leftovers_at:
            self._name_leftovers_at = NEVER
            send(self._socket, "leftovers", _names(descendants()))
            if self._leftovers == "stop":
                self._stop(self._grace_seconds)

    def _reap(self) -> bool:
        """Collect the processes that have ended. Return whether any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._command_pid and self._exit_code is None:
                self._command_ended(os.waitstatus_to_exitcode(status))
                if self._leftovers == "leave" and not self._stopping:
                    return False

    def _command_ended(self, code: int) -> None:
        self._exit_code = code if code >= 0 else 128 - code
        if not self._stopping:
            self._name_leftovers_at = now() + _LEFTOVER_PATIENCE_SECONDS
        if -code in self._passed_on:
            # A script that died of the signal had no chance to hand it to its children.
            self._signal_tree(-code, self._passed_on[-code])


def _names(processes: "Iterable[psutil.Process]") -> list[str]:
    names = []
    for process in processes:
        with suppress(Exception):
            names.append(f"{process.name()} (pid {process.pid})")
    return names


def _become(command: list[bytes], environment: dict[bytes, bytes], gate: int) -> NoReturn:
    """In the forked child: turn into the command, as a shell would."""
    code = 126
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if os.read(gate, 1):
            # Python ignores these two, and the wrapper blocks others. The command must inherit neither.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            # A pending INT must end this process as it would the command, not raise an exception.
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            try:
                os.execvpe(command[0], command, environment)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                # A script with no #! line, which the shell runs itself.
                os.execve(b"/bin/sh", [b"sh", b"-c", b'"$0" "$@"', *command], environment)
    except (OSError, ValueError) as error:
        code = 127 if isinstance(error, FileNotFoundError | ValueError) else 126
        reason = getattr(error, "strerror", None) or "No such file or directory"
        if code == 127 and os.access(command[0], os.X_OK):
            reason = "its #! line names no interpreter that exists (was it saved with Windows line endings?)"
        os.write(2, b"lockctl: cannot run " + command[0] + b": " + reason.encode() + b"\n")
    finally:
        os._exit(code)


if __name__ == "__main__":
    wrapper = int(sys.argv[1])
    os.set_inheritable(wrapper, False)
    adopt_orphans()
    Watchdog(wrapper).run()
    os._exit(0)
