"""The entry point of `lockctl`."""

import atexit
import gc
import os
import sys

_OBJECTS_AT_START = 100_000
_IMPLEMENTATION = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"


def main() -> None:
    exits: list[SystemExit] = []
    # The first to be registered runs last, once threads have been joined and all else is tidied up.
    atexit.register(_skip_teardown, exits)
    # Start-up makes next to no garbage, and collecting it would add a tenth to the time of a short command.
    gc.set_threshold(_OBJECTS_AT_START)
    _set_aside_the_jobs_settings()
    from lockctl.cli import lockctl

    try:
        lockctl(prog_name="lockctl")
    except SystemExit as ending:
        exits.append(ending)
        raise


def _skip_teardown(exits: list[SystemExit]) -> None:
    """Freeing every object would add a twentieth to the time of a short command."""
    if exits and isinstance(code := exits[0].code, int):
        print(end="", flush=True)
        os._exit(code)


def _set_aside_the_jobs_settings() -> None:
    """PYTHONPATH and its like are meant for the job, whose own `queue.py` must not replace Python's."""
    if typed := os.environ.get("PYTHONPATH"):
        # Those folders go last but stay, since lockctl itself may be installed there. pathlib is not safe to
        # import until that is done.
        theirs = {os.path.abspath(folder) for folder in typed.split(os.pathsep)}  # noqa: PTH100
        ours = [folder for folder in sys.path if folder not in theirs]
        sys.path[:] = ours + [folder for folder in sys.path if folder in theirs]
    if sys.warnoptions:
        import warnings

        warnings.simplefilter("ignore")
    # The job may want an implementation that our protobuf lacks. protobuf chooses as it is first imported.
    if (implementation := os.environ.pop(_IMPLEMENTATION, None)) is not None:
        import google.protobuf.descriptor  # noqa: F401

        os.environ[_IMPLEMENTATION] = implementation


if __name__ == "__main__":
    main()
