"""The entry point of `lockctl`."""

import gc


def main() -> None:
    # Collecting during start-up and at exit would add a tenth to the time of a short command.
    gc.disable()
    from lockctl.cli import lockctl

    gc.freeze()
    gc.enable()
    lockctl(prog_name="lockctl")


if __name__ == "__main__":
    main()
