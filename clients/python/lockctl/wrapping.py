"""What the verbs that wrap a command share."""

import click

from lockd_shared.options import option

_NO_COMMAND = "Missing `-- COMMAND...` at the end."


class Wrapping(click.Command):
    """A verb that ends in `-- COMMAND...`.

    Left to click, `run $EMPTY -- env ./load.sh` would lock the name "env" and run the load unguarded.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        if "--" not in args and "-h" in args[:-1] and not ctx.resilient_parsing:
            # `run x psql -h db1` would print the help, and exit as if it had loaded.
            raise click.UsageError(_NO_COMMAND, ctx)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = args[split + 1 :]
        if not ctx.params["command"] and not ctx.resilient_parsing:
            raise click.UsageError(_NO_COMMAND, ctx)
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


ignore_port = option(
    "--ignore-port PORT",
    click.IntRange(1, 65535),
    "Connections to this port are not to a database, so do not wait for them.",
    "ignored_ports",
    multiple=True,
)
