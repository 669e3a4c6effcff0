"""The `lockd` command."""

import os


def main() -> None:
    # gRPC reads these when it is imported. Its own log repeats, less clearly, what lockd reports.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    from lockd.cli import lockd

    lockd(prog_name="lockd")


if __name__ == "__main__":
    main()
