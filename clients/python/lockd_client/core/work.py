"""What the work inside a run can ask for: table names, steps and reports."""

import logging
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict, Unpack

from lockd_client import error_log
from lockd_client.core.effects import OnDisk, Routine
from lockd_client.core.inputs import as_text, key_text, require_known
from lockd_client.core.retries import Link
from lockd_client.errors import InvalidInput, LockdError, TooManyErrors
from lockd_client.records import Run

log = logging.getLogger("lockd_client")

_ABOUT_LOGS = ("log_format", "log_encoding", "log_match", "log_optional")


class WorkOwner(NamedTuple):
    """A run, by the fields that find it. For a work table, a scope will do."""

    link: Link
    credentials: dict[str, Any]
    step: str | None = None


class TableOptions(TypedDict, total=False):
    # "integration" (the default), "loading" or "error".
    kind: str | None
    # With a session, the same request gives the same name. Without, each call gives a new one.
    session: str | int | None
    dialect: str | None
    max_length: int | None
    prefix: str | None


class Counts(TypedDict, total=False):
    rows: int | None
    inserted: int | None
    updated: int | None
    deleted: int | None
    errors: int | None
    # Files or globs. Their rows are the errors, unless `errors` is given, and their start is kept.
    error_log: error_log.Paths | None
    # A missing log is clean.
    log_optional: bool
    # "lines" (the default), "csv" or "sqlldr".
    log_format: str | None
    # Of a log with no byte-order mark. The default is UTF-8.
    log_encoding: str | None
    # Count only the lines that match this regular expression.
    log_match: str | None
    # Send none of the log's text.
    no_excerpt: bool
    # Raise TooManyErrors if the step, or with no step the run, has more than this in all.
    max_errors: int | None


def call(owner: WorkOwner, method: str, fields: dict[str, Any]) -> Routine[dict[str, Any]]:
    """Send a request of the proto on behalf of the run."""
    return owner.link.command(method, **owner.credentials | fields)


def table(owner: WorkOwner, target: str, **options: Unpack[TableOptions]) -> Routine[str]:
    """Return a work-table name that no other owner will ever get."""
    return _allocate(owner, {"target": target}, options)


def tag(owner: WorkOwner, **options: Unpack[TableOptions]) -> Routine[str]:
    """Return a short unique tag, for a tool that builds the table's name itself."""
    return _allocate(owner, {"tag": True}, options)


def report(owner: WorkOwner, *, step: str | None = None, **counts: Unpack[Counts]) -> Routine[Run]:
    """Add counts to the run, and to a step if one is named."""
    require_known(counts, Counts.__optional_keys__)
    fields: dict[str, Any] = {**counts, "step": owner.step if step is None else step}
    if "error_log" not in counts and (stray := next(filter(counts.get, _ABOUT_LOGS), None)):
        raise InvalidInput(f"{stray} needs error_log")
    paths = fields.pop("error_log", None)
    logs = error_log.Logs.given(
        () if paths is None else paths,
        fields.pop("log_optional", False),
        fields.pop("log_format", None),
        fields.pop("log_encoding", None),
        fields.pop("log_match", None),
        fields.pop("no_excerpt", False),
    )
    if paths is not None:
        try:
            found = yield OnDisk(logs.read)
        except error_log.UnreadableLog as trouble:
            # The run must not look clean just because its script went on.
            with suppress(TooManyErrors):
                run = yield from _report(owner, {**fields, "log_trouble": as_text(trouble)})
                if owner.link.is_observing:
                    return run
            raise
        fields |= {"error_log": found.excerpt, "counted_logs": found.marks, "log_doubt": found.doubt}
        fields["errors"] = found.errors if counts.get("errors") is None else counts["errors"]
    return (yield from _report(owner, fields))


def start_step(owner: WorkOwner, name: str) -> Routine[dict[str, str]]:
    """Start a step outside a `with` block, and return the job's variables."""
    return dict((yield from call(owner, "StartStep", {"step": name})).get("vars", {}))


def end_step(
    owner: WorkOwner, name: str, *, failed: bool = False, exit_code: int | None = None
) -> Routine[None]:
    reply = yield from call(owner, "EndStep", {"step": name, "failed": failed, "exit_code": exit_code})
    if "warning" in reply:
        log.warning("%s", reply["warning"])


def leave_step(owner: WorkOwner, name: str, failed: bool) -> Routine[None]:
    """End a step's block. Trouble with that must not hide the block's own exception."""
    try:
        yield from end_step(owner, name, failed=failed)
    except LockdError as trouble:
        if not failed:
            raise
        log.warning("while ending step %s: %s", name, trouble)


def failure(error: BaseException | None) -> str | None:
    """Return why a block that is left with this exception has failed, if it has."""
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return None
    if isinstance(error, GeneratorExit):
        return "Its generator was closed before the end"
    # Only the type is recorded: a message can hold a password or a command line.
    return type(error).__name__


def _allocate(owner: WorkOwner, fields: dict[str, Any], options: TableOptions) -> Routine[str]:
    require_known(options, TableOptions.__optional_keys__)
    session = None if options.get("session") is None else key_text(options["session"])
    return str((yield from call(owner, "AllocateTable", {**options, **fields, "session": session}))["table"])


def _report(owner: WorkOwner, fields: dict[str, Any]) -> Routine[Run]:
    reply = yield from call(owner, "Report", fields)
    if "too_many_errors" in reply:
        raise TooManyErrors(reply["too_many_errors"])
    run: Run = reply["run"]
    return run
