"""Run some parts of the benchmark, or all. A missed target is printed, and is not an error.

\b
These variables narrow a part. A list has commas between its words.
  BENCH_CHECKOUT  another checkout, whose programs `basics` and `bulk` then time. It needs its .venv
  BENCH_WORK      for `bulk`: import, history, csv, archive, log, log-sh
  BENCH_ROWS      for `bulk`: the number of runs
  BENCH_SYSTEMS   for `cycles`: etcd, sqlite, postgresql, etcd-one-lease, redis, table, prefect
  BENCH_ROUNDS    for `cycles`: how often each system is started and measured
  BENCH_DB        for `everything`: sqlite, postgresql
  BENCH_ONLY      for `everything`: a regular expression for its rows, such as 'lockctl job|page /jobs'
  BENCH_ITEMS     for `everything`: the size of the large input
"""

import os
import shutil
import tempfile

import click

from bench import (
    basics,
    bulk,
    bystander,
    claimed,
    cycles,
    everything,
    history,
    jobs,
    jobs_page,
    overlaps,
    pressure,
    remote,
    settling,
    supervising,
)
from tests.harness import postgres

PARTS = {
    "basics": basics,
    "bulk": bulk,
    "bystander": bystander,
    "claimed": claimed,
    "cycles": cycles,
    "everything": everything,
    "history": history,
    "jobs": jobs,
    "jobs-page": jobs_page,
    "overlaps": overlaps,
    "pressure": pressure,
    "remote": remote,
    "settling": settling,
    "supervising": supervising,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts):
    parts = parts or PARTS
    if {"basics", "bystander", "everything", "settling", "supervising"} & set(parts) and not (
        shutil.which("redis-server") and postgres.find_programs()
    ):
        raise click.ClickException("these parts need: apt-get install postgresql redis-server")
    # An installed lockctl does not compile itself at every start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as state:
        # The user's own undelivered endings would be offered to every server.
        os.environ["XDG_STATE_HOME"] = state
        for name in parts:
            print(f"{name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name].main()


if __name__ == "__main__":
    main()
