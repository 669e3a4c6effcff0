"""`lockd import`: copy an existing status table into the history, or show what that would do."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime, tzinfo
from itertools import islice
from pathlib import Path

import click
from sqlalchemy import URL

from lockd.importing import csv_source, sources, table_source, writing
from lockd.importing.reading import MAYBE_ALIVE, STATUSES, Choices, Reading
from lockd.importing.sources import Source
from lockd.rules.errors import Invalid
from lockd.rules.history import imported
from lockd.rules.history.imported import OldRow
from lockd.rules.text import notes
from lockd.store.database import Database
from lockd.warehouse import connecting, status_table
from lockd_shared.columns import table

_ROWS_SHOWN = 10


def parse_source(typed: str) -> URL | Path:
    path = Path(typed.strip()).expanduser()
    # A mistyped URL must not be quoted back as a file's name, password and all.
    if "://" in typed or ("@" in typed and not path.exists()):
        return connecting.parse_url(typed)
    if not path.is_file():
        raise Invalid(f"there is no file {path}")
    return path


def parse_columns(typed: Iterable[str]) -> dict[str, str]:
    pairs = _pairs("--column", "OURS=THEIRS, such as JOB_NAME=PLAN", typed)
    return _agreeing("--column", ((sources.our_name(ours), theirs) for ours, theirs in pairs))


def parse_statuses(typed: Iterable[str]) -> dict[str, str]:
    meanings = []
    for theirs, ours in _pairs("--status", "THEIRS=OURS, such as S=C", typed):
        word = ours.upper()
        if word not in imported.LETTERS and (len(word) == 1 or word not in STATUSES):
            raise Invalid(f"--status takes THEIRS=OURS, and {ours!r} is not R, C, F or A")
        meanings.append((theirs.upper(), STATUSES[word]))
    return _agreeing("--status", meanings)


def _pairs(flag: str, form: str, typed: Iterable[str]) -> Iterator[tuple[str, str]]:
    for each in typed:
        for pair in each.split(",") if each.count("=") > 1 else [each]:
            if pair.count("=") != 1:
                raise Invalid(f"{flag} takes {form}, not {pair!r}")
            left, _, right = pair.partition("=")
            yield left.strip(), right.strip()


def _agreeing(flag: str, pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise Invalid(f"{flag} gives {key.upper()} as both {found[key]} and {value}")
    return found


@contextmanager
def open_source(
    place: URL | Path, schema: str | None, name: str | None, encoding: str | None, columns: Mapping[str, str]
) -> Iterator[Source]:
    if isinstance(place, Path):
        if name:
            raise Invalid("--table is for a database, and --from names a file")
        yield csv_source.source(place, encoding, columns)
    else:
        if encoding:
            raise Invalid("--encoding is for a file, and --from names a database")
        with connecting.open_engine(place).connect() as connection:
            yield table_source.source(connection, schema, name, columns)


def run(source: Source, choices: Choices, db: URL | None) -> bool:
    """Import into `db`, or with none only show. Return whether every row could be read."""
    reading = Reading(choices, source.is_file)
    with click.progressbar(
        source.records(), label="Checking", file=sys.stderr, show_pos=True, update_min_steps=1000
    ) as records:
        count = reading.survey(records)
    for remark in (*_about_columns(source), *reading.remarks):
        click.echo(remark, err=True)
    label = "Importing" if db else "Reading"
    with click.progressbar(
        source.records(), count, label, file=sys.stderr, show_pos=True, update_min_steps=100
    ) as records:
        rows = filter(None, reading.rows(records))
        outcome = _write(rows, db, choices.zone) if db else _preview(rows, choices.zone)
    for reason, examples in reading.examples.items():
        for example in examples:
            click.echo(f"{'Skipped' if db else 'Would skip'} {example}: {reason}.", err=True)
        if more := reading.skipped[reason] - len(examples):
            click.echo(f"The same goes for {more} more.", err=True)
    for reason, runs in reading.untimed.items():
        click.echo(f"Baselines leave out {notes.plural(runs, 'complete run')}: {reason}.", err=True)
    click.echo(f"{outcome}, and {reading.skipped.total()} {'were' if db else 'would be'} skipped.")
    return set(reading.skipped) <= {MAYBE_ALIVE}


def _about_columns(source: Source) -> Iterator[str]:
    renamed = [
        f"{ours.upper()} from {notes.one_line(theirs)}"
        for ours, theirs in source.columns.items()
        if theirs.lower() != ours
    ]
    if renamed:
        yield f"Columns are read so: {', '.join(renamed)}."
    if missing := [each.upper() for each in status_table.COLUMNS if each not in source.columns]:
        yield f"Left empty, unless --column names them: {', '.join(missing)}."


def _write(rows: Iterator[OldRow], db: URL, zone: tzinfo | None) -> str:
    with closing(Database.open(db, as_server=False)) as database:
        added, known = writing.write(rows, database)
    return (
        f"Imported {notes.plural(added, 'run')} into {database.label}, "
        f"reading times as {zone or 'local time'}. {known} were there already"
    )


def _preview(rows: Iterator[OldRow], zone: tzinfo | None) -> str:
    def spelt(moment: datetime | None) -> str:
        # With the month as a word, so that a wrong order shows.
        return f"{moment.astimezone(zone):%d %b %Y %H:%M:%S %z}" if moment else ""

    first = list(islice(rows, _ROWS_SHOWN))
    count = len(first) + sum(1 for _ in rows)
    cells = (
        (
            row.name,
            row.letter.replace("R", "F"),
            spelt(row.started_at),
            spelt(row.ended_at),
            row.guid,
            row.description,
            notes.packed_params(row.params),
        )
        for row in first
    )
    return (
        table(("NAME", "STATUS", "STARTED", "ENDED", "GUID", "DESCRIPTION", "PARAMS"), cells)
        + f"\nNothing was written. Reading times as {zone or 'local time'}, "
        f"{notes.plural(count, 'run')} would be imported unless there already"
    )
