"""Each verb, page and client call, on a small and a large input, with the worst gaps first."""

import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import click

from bench.everything import client_calls, commands, http_calls, pages
from bench.everything.site import Site, open_site
from bench.tools import chosen, milliseconds, postgres, report, scratch

SIZES = (10, int(os.environ.get("BENCH_ITEMS", 2000)))
# A row is timed until it has had this many samples or this much time, and its best sample counts.
SAMPLES, ROW_SECONDS = 9, 1.0
_FURTHEST_SHOWN = 25


class Interface(NamedTuple):
    # Each entry prepares a site, and returns the call to time. What follows a comma in its name is a remark.
    entries: dict[str, Callable[[Site], Callable[[], object]]]
    # An entry for the least that anything can cost through this interface.
    floor: Callable[[Site], Callable[[], object]]


# `lockd recover` changes a site for good, so that interface is last.
INTERFACES = {
    "python": Interface(*client_calls.entries(Site.client)),
    "asyncio": Interface(*client_calls.entries(Site.async_client)),
    "http": Interface(http_calls.ENTRIES, http_calls.FLOOR),
    "page": Interface(pages.ENTRIES, pages.FLOOR),
    "lockctl.sh": Interface(commands.SHELL_ENTRIES, commands.SHELL_FLOOR),
    "lockctl": Interface(commands.LOCKCTL_ENTRIES, commands.LOCKCTL_FLOOR),
    "lockd": Interface(commands.LOCKD_ENTRIES, commands.LOCKD_FLOOR),
}


class Row(NamedTuple):
    what: str
    small_ms: float
    large_ms: float
    floor_ms: float

    @property
    def growth(self):
        return self.large_ms / self.small_ms

    @property
    def over_floor(self):
        return self.small_ms / self.floor_ms


def sample_ms(entry, site):
    with site.tidying:
        return milliseconds(entry(site))


def best_ms(entry, sites):
    """Take the sites in turn, so that a noisy moment hits them alike."""
    samples = []
    while len(samples) < SAMPLES and (len(samples) < 2 or sum(map(sum, samples)) < 1000 * ROW_SECONDS):
        samples.append([sample_ms(entry, site) for site in sites])
    return [min(column) for column in zip(*samples, strict=True)]


def wanted_entries(pattern):
    """Return the interfaces with only the entries that match, each under its whole name."""
    narrowed = []
    for name, (entries, floor) in INTERFACES.items():
        named = {f"{name} {label}": entry for label, entry in entries.items()}
        if matching := {what: entry for what, entry in named.items() if re.search(pattern, what)}:
            narrowed.append(Interface(matching, floor))
    return narrowed


def measure(database, interfaces):
    with ExitStack() as stack:
        # It is also the warehouse that `lockd warehouse check` tries.
        server = stack.enter_context(postgres())
        sites = []
        for size in SIZES:
            folder = stack.enter_context(scratch())
            url = server.new_database() if database == "postgresql" else f"sqlite:///{folder}/lockd.db"
            sites.append(stack.enter_context(open_site(folder, url, size, server.url("postgres"))))
        for entries, floor in interfaces:
            [floor_ms] = best_ms(floor, sites[:1])
            for what, entry in entries.items():
                took = best_ms(entry, sites)
                yield Row(f"{what} ({database})", took[0], took[-1], floor_ms)


def print_table(title, rows):
    headings = ("small, ms", "large, ms", "growth", "us an item", "floor, ms", "over floor")
    print(f"\n  {title:<62}" + "".join(f"{each:>11}" for each in headings))
    for row in rows:
        each_item = 1000 * (row.large_ms - row.small_ms) / SIZES[-1]
        figures = (row.small_ms, row.large_ms, row.growth, each_item, row.floor_ms, row.over_floor)
        print(f"  {row.what:<62}" + "".join(f"{each:>11,.1f}" for each in figures))


def main():
    interfaces = wanted_entries(os.environ.get("BENCH_ONLY", ""))
    if not interfaces:
        raise click.ClickException("BENCH_ONLY matches no row")
    print(f"  The small input has {SIZES[0]:,} items of each kind, and the large one {SIZES[-1]:,}.")
    rows = [row for each in chosen("BENCH_DB", ("sqlite", "postgresql")) for row in measure(each, interfaces)]
    worst_first = partial(sorted, rows, reverse=True)
    furthest = worst_first(key=lambda row: row.over_floor)[:_FURTHEST_SHOWN]
    print_table("Furthest from the floor of their interface, on the small input", furthest)
    print_table(
        "All, by their growth from the small input to the large", worst_first(key=lambda row: row.growth)
    )
    report("The slowest on the large input", max(row.large_ms for row in rows) / 1000, "s", at_most=5)
