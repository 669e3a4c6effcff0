"""The file for `lockctl job apply` that goes with a converted crontab."""

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lockctl.crontab import schedules
from lockctl.crontab.reading import CronEntry
from lockd_client.errors import InvalidInput
from lockd_shared.zones import parse_zone

_MOST_SCHEDULE_CHARACTERS = 255
_ADVICE = "# `within` is how long after each start a job must have succeeded. Shorten it to what you need.\n"


def text(jobs: Mapping[str, Sequence[CronEntry]], zone: str | None, say: Callable[[str], object]) -> str:
    """It has no table for the prefix, since applying one would unset whatever the prefix has."""
    body = _ADVICE
    for name, entries in jobs.items():
        settings = _settings(entries, zone, say)
        body += f"\n[jobs.{json.dumps(name, ensure_ascii=False)}]\n"
        body += "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    return _signed(body)


def write(path: Path, content: str) -> None:
    try:
        old = path.read_text("utf-8", errors="replace") if path.is_file() else ""
        if old and old != _signed(old.partition("\n")[2]):
            raise InvalidInput(f"{path} has been written or edited by hand. Remove it, or name another file")
        path.write_text(content, "utf-8")
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None


def _signed(body: str) -> str:
    checksum = f"{zlib.crc32(body.encode()):08x}"
    return f"# From `lockctl crontab`, which replaces this file only if it is unedited ({checksum}).\n{body}"


def _settings(entries: Sequence[CronEntry], zone: str | None, say: Callable[[str], object]) -> dict[str, str]:
    lines: list[str] = []
    for entry in entries:
        try:
            line = schedules.for_lockd(entry.schedule)
            if own_zone := entry.variables.get("CRON_TZ"):
                zone = parse_zone(own_zone).key
            if len("; ".join([*lines, line])) > _MOST_SCHEDULE_CHARACTERS:
                raise ValueError(f"a job's schedule is limited to {_MOST_SCHEDULE_CHARACTERS} characters")
        except ValueError as reason:
            say(f"lockd will not notice if line {entry.number} misses a start: {reason}")
        else:
            if line not in lines:
                lines.append(line)
    if not lines:
        return {}
    # Nothing is known yet of how long the job takes, so this is generous.
    within = "1h" if any(map(schedules.is_hourly, lines)) else "24h"
    return {"schedule": "; ".join(lines), "within": within, "timezone": zone or schedules.zone_of_host()}
