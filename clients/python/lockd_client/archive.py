"""Archives: gzipped JSON Lines, one run to a line."""

import gzip
import json
import os
import tempfile
import zlib
from array import array
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import fields
from datetime import datetime
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

from lockd_client import records
from lockd_client.answers import NESTED, Archived, RunDetail
from lockd_client.errors import InvalidInput
from lockd_client.link import caller
from lockd_client.link.ahead import one_ahead
from lockd_client.link.outbox import sync_folder
from lockd_client.link.transport import Transport
from lockd_client.records import Run
from lockd_shared import wire

Record = TypeVar("Record")

FORMAT = 1
_PURGE_SIZE = 500
_PURGE_PATIENCE_SECONDS = 300
# gzip's own default. Python's, which is 9, takes three times as long to save a thirtieth.
_COMPRESSION = 6

# Given a stage's name and about how many runs it has, it yields a function that counts those that are done.
ShowProgress = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]


def _unwatched(_stage: str, _runs: int) -> AbstractContextManager[Callable[[int], object]]:
    return nullcontext(lambda _done: None)


def write(
    transport: Transport, older_than_seconds: float, path: Path, progress: ShowProgress = _unwatched
) -> Archived:
    if os.path.lexists(path):
        raise InvalidInput(
            f"{path} exists, and an archive is never overwritten. "
            "Keep it, since it may be the only copy of its runs, and choose another name"
        )
    try:
        with ExitStack() as stack:
            # Python 3.11 would leave the file behind if closing it failed, as on a full disk.
            partial = stack.enter_context(
                tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False)
            )
            stack.callback(Path(partial.name).unlink)
            run_ids, held_back_by = _export(transport, older_than_seconds, partial, progress)
            if run_ids:
                partial.flush()
                os.fsync(partial.fileno())
                # Unlike a rename, this fails if the name has been taken meanwhile.
                os.link(partial.name, path)
                sync_folder(path.parent)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}, so nothing was deleted: {error.strerror}") from None
    try:
        _purge(transport, run_ids, progress)
    except BaseException as error:
        error.add_note(
            f"Keep {path}: it has all {len(run_ids)} runs, and lockd may have deleted some of them. "
            "To move the rest, archive again to another file"
        )
        raise
    return Archived(runs=len(run_ids), held_back_by=sorted(held_back_by))


def read_archive(path: str | os.PathLike[str]) -> Iterator[Run]:
    """Yield an archive's runs, oldest first."""
    try:
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for line in filter(str.strip, lines):
                stored = json.loads(line)
                if stored["format"] != FORMAT:
                    raise InvalidInput(f"{path} was written by a newer lockd")
                yield _revived(Run, stored)
    except InvalidInput:
        raise
    except (ValueError, KeyError, TypeError):
        raise InvalidInput(f"{path} is not an archive that lockd wrote") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(
            f"cannot read the archive {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _export(
    transport: Transport, older_than_seconds: float, file: IO[bytes], progress: ShowProgress
) -> tuple["array[int]", set[str]]:
    run_ids, held_back_by = array("q"), set()
    pages = one_ahead(_pages(transport, older_than_seconds))
    first = next(pages)
    with (
        progress("Writing", first.expected_runs) as advance,
        gzip.GzipFile("", "wb", _COMPRESSION, file) as packed,
    ):
        for page in chain([first], pages):
            held_back_by.update(page.held_back_by)
            details = [_whole(transport, wire.read(start, NESTED)) for start in page.runs]
            lines = (wire.to_json({"format": FORMAT, **detail.flat()}) + "\n" for detail in details)
            packed.write("".join(lines).encode())
            run_ids.extend(detail.run.id for detail in details)
            advance(len(details))
    return run_ids, held_back_by


def _purge(transport: Transport, run_ids: "array[int]", progress: ShowProgress) -> None:
    with progress("Deleting", len(run_ids)) as advance:
        for start in range(0, len(run_ids), _PURGE_SIZE):
            chunk = run_ids[start : start + _PURGE_SIZE].tolist()
            request = {"request_id": caller.new_id(), "run_ids": chunk, **caller.identity()}
            transport.call("Purge", request, try_seconds=30, retry_seconds=_PURGE_PATIENCE_SECONDS)
            advance(len(chunk))


def _pages(transport: Transport, older_than_seconds: float) -> Iterator[Any]:
    """Yield each ExportResponse. There is at least one."""
    request: dict[str, Any] = {"older_than_seconds": older_than_seconds, "in_parts": True}
    while True:
        page = transport.call(
            "Export", request, try_seconds=30, retry_seconds=max(transport.link.retry_seconds, 10)
        ).message
        yield page
        if not page.HasField("next_after_id"):
            return
        request |= {"ended_before": wire.whole(page.ended_before), "after_id": page.next_after_id}


def _whole(transport: Transport, start: dict[str, Any]) -> RunDetail:
    if token := start.get("next_page_token"):
        rest = transport.run(transport.link.whole("GetRun", run_id=start["run"].id, page_token=token))
        return RunDetail(**wire.joined([start, rest]))
    return RunDetail(**start)


def _revived(record: Callable[..., Record], stored: dict[str, Any]) -> Record:
    """Fields that this version does not know are left out."""
    names, revivers = _shape(record)
    values = {name: stored[name] for name in names if name in stored}
    for name, revive in revivers:
        if value := values.get(name):
            values[name] = revive(value)
    return record(**values)


@cache
def _shape(record: Any) -> tuple[list[str], list[tuple[str, Callable[[Any], object]]]]:
    """Return its fields, and what revives each of those that JSON has no type for."""
    names = [field.name for field in fields(record)]
    times = [(name, datetime.fromisoformat) for name in names if name.endswith(("_at", "until"))]
    return names, [*times, *((name, _PARTS[name]) for name in names if name in _PARTS)]


_PARTS: dict[str, Callable[[Any], object]] = {
    "connections": lambda stored: [_revived(records.Connection, each) for each in stored],
    "outstanding": lambda stored: [_revived(records.Outstanding, each) for each in stored],
    "waited_for": lambda stored: [_revived(records.Wait, each) for each in stored],
    "pause": lambda stored: _revived(records.Pause, stored),
}
