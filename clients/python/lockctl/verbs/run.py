"""`lockctl run`, with the options and the work that `lockctl dbt` shares."""

import os
import queue
from typing import TYPE_CHECKING, Any, NoReturn, cast

import click

from lockctl.supervise import process_tree
from lockctl.supervise.command_log import CommandLog
from lockctl.wrapping import Wrapping, ignore_port
from lockd_client.core.request import Terms
from lockd_client.error_log import Logs
from lockd_client.errors import InvalidInput
from lockd_client.link import observed
from lockd_shared import options
from lockd_shared.option_types import DURATION
from lockd_shared.options import option

if TYPE_CHECKING:
    from lockctl.supervise.wrapper import Companion

run_options = options.together(
    options.run,
    option(
        "--on-expiry",
        options.EXPIRY,
        "What happens if lockd cannot be reached for a whole TTL. With settle, the command is suspended "
        "until lockd is back. With release, it is stopped, and the name is freed. With hold, it runs on, "
        "and the name stays held.",
        default="settle",
    ),
    option("--max-suspend", DURATION, "Kill a suspended command after this long.", default="1h"),
    ignore_port,
)


class _Run(Wrapping):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """An observed job must run even with bad options, as when one comes from an empty variable."""
        if "--from-env" in args and "--" not in args and not ctx.resilient_parsing:
            args = _completed_from_environment(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as misuse:
            split = args.index("--") if "--" in args else len(args)
            typed, command = args[:split], args[split + 1 :]
            if not command or "--no-observe" in typed or not observed.is_wanted("--observe" in typed or None):
                raise
            from lockctl.supervise import observer
            from lockd_client.link.transport import Transport

            transport = Transport.lenient().refusing(InvalidInput(misuse.format_message()))
            log = CommandLog(Logs.given((), False, None, None, None, False), None)
            observer.run(transport, self._name_in(typed), None, command, {}, log, None, {})

    def _name_in(self, typed: list[str]) -> str:
        if typed and not typed[0].startswith("-"):
            return typed[0]
        return self.make_context(None, typed, resilient_parsing=True).params.get("name") or "(no name)"


def _completed_from_environment(args: list[str]) -> list[str]:
    try:
        name, command = os.environ["LOCKD_RUN_NAME"], os.environ["LOCKD_RUN_COMMAND"]
    except KeyError as missing:
        raise click.UsageError(f"--from-env needs the variable {missing.args[0]}") from None
    rest = [each for each in args if each != "--from-env"]
    return [name, *rest, "--", os.environ.get("SHELL") or "/bin/sh", "-c", command]


def _refuse_beside_command(_context: click.Context, _option: click.Parameter, is_given: bool) -> None:
    if is_given:
        raise click.UsageError("give --from-env or `-- COMMAND...`, not both")


@click.command(cls=_Run)
@click.option(
    "--from-env",
    is_flag=True,
    expose_value=False,
    callback=_refuse_beside_command,
    help="Take NAME from LOCKD_RUN_NAME, and have SHELL run LOCKD_RUN_COMMAND, so that `ps` shows neither.",
)
@run_options
def run(**given: Any) -> None:
    """Run a command under a lease, so that no two copies overlap.

    If NAME is busy, this exits 75, unless you give --wait. Otherwise it holds NAME until the command has
    ended, along with every process that it started and any statement that it left running in a database.

    The command gets the variables LOCKD_NAME, LOCKD_GUID, LOCKD_RUN_ID, LOCKD_TOKEN, LOCKD_APP_NAME and
    the job's LOCKD_VAR_*. It also gets PGAPPNAME, unless that is already set.

    With --observe, the command is only recorded, and runs as it would without lockd.

    \b
    Example:
      lockctl run dw/nightly --wait 30m --param DAY=2026-12-31 -- ./load.sh
    """
    run_under_lease(**given)


def run_under_lease(
    name: str, guid: str | None, command: list[str], companion: "Companion | None" = None, **given: Any
) -> NoReturn:
    """`given` has the lease's terms and the options for error logs. The rest are fields of the Wrapper."""
    terms = {field: given.pop(field) for field in Terms.__optional_keys__ & given.keys()}
    log_options = ("error_log", "log_optional", "log_format", "log_encoding", "log_match", "no_excerpt")
    log = CommandLog(Logs.given(*map(given.pop, log_options)), terms["max_errors"])
    if observed.is_wanted(terms.pop("observe")):
        from lockctl.supervise import observer
        from lockd_client.link.transport import Transport

        observer.run(Transport.lenient(), name, guid, command, cast("Terms", terms), log, companion, given)
    news: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
    job = process_tree.prepare(news.put)
    # Only now, so that the watchdog starts while these load.
    from lockctl.supervise.relay import Relay
    from lockctl.supervise.wrapper import Wrapper
    from lockd_client.link.transport import Transport

    relay = Relay(job, news)
    wrapper = Wrapper(transport=Transport(), relay=relay, log=log, companion=companion, **given)
    process_tree.exit_as(wrapper.run(name, guid, command, cast("Terms", terms)), relay.pressed_ctrl_c)
