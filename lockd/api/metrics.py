"""Prometheus metrics. No label here holds a user's text, so the number of series is bounded."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from prometheus_client import CONTENT_TYPE_LATEST, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from lockd.api import job_metrics
from lockd.api.address import Tls
from lockd.engine.engine import Engine
from lockd.engine.write_loop import Overloaded
from lockd.rules.access import Access
from lockd.rules.state.outstanding import Kind, Visibility
from lockd.store.database import DatabaseError
from lockd.store.read import reader

CONTENT_TYPE = CONTENT_TYPE_LATEST
_READ_SECONDS = 3
_WATCHED = {
    Kind.CONNECTION: "connections",
    Kind.PROCESS: "processes",
    Kind.WAREHOUSE: "warehouse",
    Kind.REMOTE: "warehouse",
}
_GAUGES = {
    "running": "Runs that hold a lease.",
    "waiting": "Runs in a queue.",
    "stale": "Leases held for an admin.",
    "overrunning": "Running runs past their limit.",
    "pauses": "Pauses in force.",
    "missed": "Jobs that have not succeeded in time.",
}

# By method and status code. A plain counter, since only the event loop touches it.
calls: Counter[tuple[str, str]] = Counter()


class _WithProcess(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return [*self._metrics, *ProcessCollector(registry=None).collect()]


async def render(engine: Engine, access: Access | None, tls: Tls | None) -> bytes:
    totals = engine.totals
    by_call = CounterMetricFamily("lockd_calls", "Calls answered by this replica.", labels=["method", "code"])
    for labels, count in calls.items():
        by_call.add_metric(labels, count)
    by_kind = CounterMetricFamily("lockd_events", "Events committed by this replica.", labels=["kind"])
    for kind, count in totals.events.items():
        by_kind.add_metric([kind], count)
    metrics: list[Metric] = [
        by_call,
        by_kind,
        GaugeMetricFamily(
            "lockd_ready", "1 while the database takes this replica's writes.", int(not engine.trouble)
        ),
        GaugeMetricFamily("lockd_backlog", "Commands that wait for the write loop.", engine.backlog),
        GaugeMetricFamily(
            "lockd_sqlite_log_bytes", "The size of SQLite's write-ahead log.", engine.log_bytes
        ),
        SummaryMetricFamily(
            "lockd_commit_seconds", "Time in write transactions.", totals.commits, totals.commit_seconds
        ),
    ]
    if tls:
        about = "When the certificate that this replica serves expires, in seconds since 1970."
        expiry = tls.expires_at.timestamp()
        metrics.append(GaugeMetricFamily("lockd_certificate_expiry_timestamp_seconds", about, expiry))
    # The replica's own figures matter most when its database is away.
    with suppress(DatabaseError, Overloaded, TimeoutError):
        metrics += await asyncio.wait_for(_stored(engine), _READ_SECONDS)
        if access:
            metrics += await asyncio.wait_for(engine.read(job_metrics.read, access), _READ_SECONDS)
    return await asyncio.to_thread(generate_latest, _WithProcess(metrics))


async def _stored(engine: Engine) -> list[Metric]:
    counts = await engine.read(reader.counts)
    lag = GaugeMetricFamily(
        "lockd_feed_unread_events", "Events that a feed has yet to read.", labels=["feed"]
    )
    for feed in (await engine.feeds()).feeds:
        lag.add_metric([feed.name], feed.unread)
    settling = GaugeMetricFamily(
        "lockd_settling", "Runs that keep their names until their work has ended.", labels=["waits_for"]
    )
    waits: Counter[str] = Counter(connections=0, processes=0, warehouse=0, admin=0)
    for run in (await engine.read(reader.settling))[0]:
        waits.update(
            {"admin" if each.state is Visibility.UNKNOWN else _WATCHED[each.kind] for each in run.outstanding}
        )
    for what, count in waits.items():
        settling.add_metric([what], count)
    return [
        lag,
        settling,
        *(GaugeMetricFamily(f"lockd_{name}", about, counts[name]) for name, about in _GAUGES.items()),
    ]
