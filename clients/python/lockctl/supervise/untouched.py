"""Running an observed command. Signals are passed on, but it is never stopped, even if lockctl dies."""

import atexit
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn

from lockctl.output import say
from lockctl.supervise import process_tree
from lockctl.supervise.channel import CommandExit
from lockctl.supervise.run_ender import let_go_of_streams
from lockd_client.link import caller

# These act on this process as they do on any other: they stop it with its group, or report its own faults.
_NOT_PASSED_ON = ("KILL", "STOP", "TSTP", "TTIN", "TTOU", "CONT", "CHLD", "SEGV", "BUS", "FPE", "ILL")


def exit_as(command_exit: CommandExit) -> NoReturn:
    """End this process as the command ended: with the same exit code, or of the same signal."""
    if command_exit.fatal_signal:
        # At exit, so that the callers can tidy up first.
        atexit.register(_die_of, command_exit.fatal_signal)
    sys.exit(command_exit.exit_code)


def hold_signals() -> None:
    """Block the signals that are for the command. Call this before `run`, and before any thread starts."""
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK, {*_passed_on(), signal.SIGCHLD})


def run(command: list[str], environment: Mapping[str, str]) -> CommandExit:
    if sys.platform == "linux":
        return _run_on_linux(command, environment)
    return _run_elsewhere(command, environment)


def _passed_on() -> set[int]:
    kept = {getattr(signal, f"SIG{name}") for name in _NOT_PASSED_ON}
    return {each for each in signal.valid_signals() - kept if signal.getsignal(each) != signal.SIG_IGN}


def _run_on_linux(command: list[str], environment: Mapping[str, str]) -> CommandExit:
    from lockctl.supervise.command import execute

    arguments = [os.fsencode(each) for each in command]
    variables = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
    # If SIGCHLD was ignored and stayed so, the command's exit code would be lost.
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    witness, awaited, heard = process_tree.GroupWitness(), {*_passed_on(), signal.SIGCHLD}, []
    missed = signal.sigpending()
    if not (pid := os.fork()):
        signal.signal(signal.SIGCHLD, on_child)
        execute(arguments, variables)
    let_go_of_streams(but=2)
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if (number := signal.sigwait(awaited)) == signal.SIGCHLD:
            continue
        heard.append(number)
        with suppress(OSError):
            # Pass it on only if the command has not had it. A second one often means "skip the clean-up".
            if not witness.saw(number) or number in missed or os.getpgid(pid) != os.getpgrp():
                os.kill(pid, number)
        missed.discard(number)
    return _command_exit(os.waitstatus_to_exitcode(ended[1]), (*heard, *signal.sigpending()))


def _run_elsewhere(command: list[str], environment: Mapping[str, str]) -> CommandExit:
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        say(f"cannot run {command[0]}: {error.strerror}")
        return _command_exit(127 if isinstance(error, FileNotFoundError) else 126, ())
    heard = []

    def pass_on(number: int, _frame: object) -> None:
        heard.append(number)
        # The keyboard sends this to the command too.
        if number != signal.SIGINT:
            process.send_signal(number)

    for number in process_tree.signals_to_pass_on():
        signal.signal(number, pass_on)
    return _command_exit(process.wait(), tuple(heard))


def _command_exit(status: int, signals: tuple[int, ...]) -> CommandExit:
    """`status` is the exit code, or minus the number of the signal that killed the command."""
    if status < 0:
        return CommandExit(128 - status, signals=signals, ended_at=caller.now(), fatal_signal=-status)
    return CommandExit(status, signals=signals, ended_at=caller.now())


def _die_of(number: int) -> None:
    import resource

    # Our core dump would replace the command's.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
