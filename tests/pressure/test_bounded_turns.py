"""However much falls due or is asked at once, each transaction does a little, and all of it gets done."""

import os
import random
from contextlib import closing
from dataclasses import replace

import pytest

from lockd.engine.committer import Committer
from lockd.rules import bounds
from lockd.rules.errors import QueueFull, Rejection
from lockd.rules.history.archive import Purge
from lockd.rules.history.queries import Check
from lockd.rules.history.status import Status
from lockd.rules.jobs.job_settings import SetJob
from lockd.rules.leases import queue, recovery
from lockd.rules.leases.acquire import Cancel, WaiterHungUp
from lockd.rules.leases.holder import Complete, Fail, Heartbeat
from lockd.rules.leases.pauses import Drain, Resume, SetPause
from lockd.rules.loads.steps import Report
from lockd.store.database import Database, parse_url
from lockd.store.rows import fetch_ledger
from tests.harness.counting import lines_of_python
from tests.harness.history import commit_all
from tests.harness.server import sql
from tests.harness.service import Service

SEEDS = range(int(os.environ.get("TURNS_SEEDS", 3)))
# A sixth of the real share, so that crowds of hundreds show what crowds of thousands would.
SHARE = 200
MOST_LINES = 60_000


@pytest.fixture
def service(new_migrated_file):
    with closing(Database.open(parse_url(new_migrated_file()))) as database:
        yield Service(database)


def live(service):
    with service.database.reading() as connection:
        return fetch_ledger(connection)


class Mob:
    """Gives legal commands in crowds, aimed at a few names so that they meet."""

    def __init__(self, service, seed):
        self.service, self.random, self.requests = service, random.Random(seed), []
        self.pick = self.random.choice

    def names(self):
        return self.random.sample([f"t/{n}" for n in range(12)], self.pick([0, 1, 1, 10]))

    def arrive(self, count):
        name = self.pick(["a", "a", "t/1", "job/{}"])
        terms = {
            self.pick(["reads", "writes"]): self.names(),
            "once": self.pick([None, None, "day"]),
            "wait_seconds": self.pick([2, 600, 600]),
            "ttl_seconds": self.pick([2, 600]),
            "guid": self.pick(["same", "other"]),
        }
        self.requests += (arrivals := [self.service.acquire(name.format(n), **terms) for n in range(count)])
        return arrivals

    def ask_again(self, count):
        return self.requests[-count:]

    def cancel(self, count):
        return [Cancel(request_id=each.request_id) for each in self.requests[: count * self.pick([1, 2])]]

    def hang_up(self, count):
        return [WaiterHungUp(waiter=run) for run in live(self.service).runs.values() if run.is_queued][:count]

    def act_as_holders(self, count):
        kind = self.pick([Complete, Complete, Fail, Heartbeat])
        holders = [run for run in live(self.service).runs.values() if run.is_running]
        return [self.service.as_holder(kind, run) for run in holders[:count]]

    def pause(self, count):
        terms = {"reason": "r", "for_seconds": self.pick([1, 2]), "prefix": self.pick([False, True])}
        name = self.pick(["t/{}", "job/{}", "a", "t"])
        return [self.service.make(SetPause, name=name.format(n), **terms) for n in range(count // 4 + 1)]

    def set_jobs(self, count):
        terms = {"limit": self.pick([1, 2, 1000]), "max_duration_seconds": self.pick([1, 60])}
        name = self.pick(["a", "t/{}", "job/{}"])
        return [
            self.service.make(SetJob, name=name.format(n), expect_every_seconds=1, **terms)
            for n in range(count if "{" in name else 1)
        ]

    def ask(self, _count):
        return [Status(), Status(name="a"), Check(name="t/1"), Drain(name="j", prefix=True)]

    def let_time_pass(self, _count):
        self.service.wait(3)
        return []

    def rampage(self):
        moves = [self.arrive] * 3 + [self.ask_again, self.cancel, self.hang_up, self.act_as_holders] * 2
        moves += [self.pause, self.set_jobs, self.ask, self.let_time_pass]
        for move in [self.arrive, *self.random.choices(moves, k=14), self.pause, self.let_time_pass]:
            replies = commit_all(self.service.replicas[0], move(self.pick([1, 300, 300])))
            assert all(isinstance(each, Rejection) for each in replies if isinstance(each, Exception))


def largest_turn(service, monkeypatch, seed, share):
    monkeypatch.setattr(bounds, "SHARE_OF_WORK", share)
    monkeypatch.setattr("tests.harness.history.BATCH_SIZE", share // 10)
    turns, commit = [], service.replicas[0].commit

    def counted_commit(commands):
        with lines_of_python() as counted:
            committed = commit(commands)
        turns.append(counted.lines)
        return committed

    # Its statements are compiled first.
    service.send(service.as_holder(Complete, service.start("first")))
    service.replicas[0].commit = counted_commit
    Mob(service, seed).rampage()
    return max(turns)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_mix_of_legal_commands_makes_a_turn_large(service, monkeypatch, seed):
    assert largest_turn(service, monkeypatch, seed, SHARE) < MOST_LINES
    ledger = live(service)
    left = [run for run in ledger.runs.values() if run.state == "waiting" and not run.away]
    assert all(queue.blockers(ledger, run) for run in left), "a waiter was left waiting"
    done = "SELECT 1 FROM lockd_runs WHERE once = 'day' AND status = 'C' GROUP BY name HAVING count(*) > 1"
    assert sql(service.database.label, done) == []


def test_that_search_finds_a_large_turn_if_there_is_no_bound(service, monkeypatch):
    assert largest_turn(service, monkeypatch, SEEDS[0], 10**6) > 2 * MOST_LINES


def test_a_hundred_pauses_run_out_together_on_two_replicas(db):
    with closing(Database.open(parse_url(db))) as database:
        service = Service(database)
        service.send(*(service.make(SetPause, name=f"t{n}", reason="r", for_seconds=2) for n in range(100)))
        tables = [[f"t{(n + more) % 100}" for more in range(10)] for n in range(300)]
        service.send(
            *(service.acquire(f"j{n}", reads=each, wait_seconds=600) for n, each in enumerate(tables))
        )
        service.seconds += 3
        for turn in range(40):
            assert not service.replicas[turn % 2].commit([]).failure
        ledger = live(service)
    assert (ledger.settings.pauses, {run.state for run in ledger.runs.values()}) == ({}, {"offered"})


def test_waiters_that_share_a_name_cancel_in_linear_work(new_database):
    def lines(count):
        with closing(Database.open(parse_url(new_database("sqlite")))) as database:
            service = Service(database)
            service.start("busy")
            service.send(
                *(waiters := [service.acquire("busy", reads=["t"], wait_seconds=60) for _ in range(count)])
            )
            with lines_of_python() as counted:
                service.send(*(Cancel(request_id=each.request_id) for each in waiters))
            return counted.lines

    assert lines(2000) < 11 * lines(200)


def test_no_waiter_starts_a_finished_period_though_its_replica_died_before_skipping_them_all(service):
    holder = service.start("a", once="day")
    service.send(*(waiters := [service.acquire("a", once="day", wait_seconds=60) for _ in range(1000)]))
    assert service.replicas[0].commit([service.as_holder(Complete, holder)]).has_chores_left
    service.replicas[0] = service.new_replica()
    assert service.replicas[0].commit([waiters[-1]]).replies[0].answer == "skipped"
    service.send()
    assert sql(service.database.label, "SELECT count(*) FROM lockd_runs WHERE outcome = 'skipped'") == [
        (1000,)
    ]


def test_nor_does_one_that_the_other_replica_had_not_yet_seen(service):
    holder = service.start("a", once="day")
    service.send(replica=1)
    service.send(*(waiters := [service.acquire("a", once="day", wait_seconds=60) for _ in range(300)]))
    assert service.replicas[0].commit([service.as_holder(Complete, holder)]).has_chores_left
    assert {reply.answer for reply in service.send(*waiters[::-1], replica=1)} == {"skipped"}


def test_a_pause_that_lifts_before_its_waiters_were_all_moved_aside_strands_none(service):
    names = [f"dw/{n:04}" for n in range(700)]
    holders = [reply.run for reply in service.send(*map(service.acquire, names))]
    service.send(*(waiters := [service.acquire(name, wait_seconds=600) for name in names]))
    pause = service.make(SetPause, name="dw/", prefix=True, reason="r")
    service.replicas[0].commit([pause, service.as_holder(Complete, holders[-1])])
    service.send(service.make(Resume, name="dw/", prefix=True))
    assert service.send(waiters[-1])[0].answer == "granted"


def test_nobody_passes_a_waiter_that_has_been_resumed_but_not_yet_moved_back(service):
    service.send(service.make(SetPause, name="dw/", prefix=True, reason="r"))
    service.send(*(service.acquire(f"dw/{n:04}", wait_seconds=600) for n in range(700)))
    _, newcomer = service.send(service.make(Resume, name="dw/", prefix=True), service.acquire("dw/0699"))
    assert newcomer.answer == "refused"


def test_a_later_attempt_does_not_repeat_an_inherited_key_that_was_spent_late(service):
    first = service.start("a", once="day", ttl_seconds=1)
    service.wait(3)
    service.start("a", guid="plan", once="day", supervised=False)
    service.send(service.as_holder(Complete, first, late_seconds=3))
    assert service.start("a", guid="plan", attempt=2, supervised=False).outcome == "skipped"


def test_after_lost_commits_every_lease_has_a_whole_ttl_and_no_offer_stands(service, monkeypatch):
    silent, holder = service.start("a", ttl_seconds=4), service.start("b")
    service.send(waiter := service.acquire("b", wait_seconds=60), service.as_holder(Complete, holder))
    service.wait(3)
    with monkeypatch.context() as patched:
        patched.setattr(
            recovery, "notice_loss", lambda turn, *_: recovery.recover(turn, recovery.Loss("Lost", 9, 1))
        )
        service.send()
    assert service.send(waiter)[0].run.outcome == "lapsed"
    service.wait(4)
    assert silent.id in live(service).runs
    service.wait(1)
    assert silent.id not in live(service).runs


def test_a_waiter_that_is_late_in_polling_is_passed_and_keeps_its_place(service):
    holder = service.start("a")
    first, second, third = (service.acquire("a", wait_seconds=600, poll_seconds=1) for _ in range(3))
    service.send(first, second, third)
    for _ in range(2):
        service.wait(4)
        service.send(second, third)
    service.send(service.as_holder(Complete, holder))
    [granted] = service.send(second)
    assert [reply.position for reply in service.send(first, third)] == [1, 2]
    service.send(service.as_holder(Complete, granted.run))
    assert [reply.answer for reply in service.send(third, first)] == ["waiting", "granted"]


def test_waiters_that_ask_once_and_never_again_delay_nobody_and_one_that_asks_rarely_is_served(service):
    holder = service.start("a")
    service.send(*(abandoned := [service.acquire("a", wait_seconds=600) for _ in range(20)]))
    service.wait(6)
    service.send(service.as_holder(Complete, holder))
    service.send(service.as_holder(Complete, service.start("a")))
    assert service.send(abandoned[7])[0].answer == "granted"


def test_a_hang_up_takes_back_an_offer_unless_the_waiter_has_asked_since(service):
    holder = service.start("a")
    first, second = (service.acquire("a", wait_seconds=600) for _ in range(2))
    early, _ = service.send(first, second)
    service.wait(1)
    [latest] = service.send(first)
    service.send(service.as_holder(Complete, holder), WaiterHungUp(waiter=early.run))
    assert service.send(second)[0].answer == "waiting"
    service.send(WaiterHungUp(waiter=latest.run))
    assert service.send(second)[0].answer == "granted"


def test_large_runs_have_a_limit_for_each_owner(service):
    params = {f"P{n}": "1" * 2000 for n in range(bounds.PARAMS)}
    template = service.acquire("a", params=params)
    replies = commit_all(
        service.replicas[0], [replace(template, request_id=f"r{n}", name=f"n{n}") for n in range(34)]
    )
    assert isinstance(replies[-1], QueueFull) and "limit of memory" in str(replies[-1])
    assert service.start("small").token and service.start("theirs", params=params, user="other").token
    service.send(service.as_holder(Complete, replies[0].run))
    assert service.start("large", params=params).token


def test_a_purge_takes_many_small_runs_at_once_but_few_large_ones(service):
    def turns(count, **terms):
        runs = [
            reply.run for reply in service.send(*(service.acquire(f"n{n}", **terms) for n in range(count)))
        ]
        service.send(*(service.as_holder(Complete, run) for run in runs))
        purge = service.make(Purge, run_ids=[run.id for run in runs])
        return next(turn for turn in range(1, count + 1) if service.send(purge)[0])

    assert turns(300) == 2
    assert turns(6, params={f"p{n}": "x" * 2000 for n in range(500)}) == 2
    assert sql(service.database.label, "SELECT 1 FROM lockd_runs") == []


def test_a_purge_deletes_a_long_run_a_little_at_a_time(service):
    run = service.start("a")
    service.send(*(service.as_holder(Report, run, step=f"s{n}", rows=1) for n in range(1200)))
    service.send(service.as_holder(Complete, run))
    purge = service.make(Purge, run_ids=[run.id])
    assert [bool(service.send(purge)[0]) for _ in range(3)] == [False, False, True]
    left = [
        sql(service.database.label, f"SELECT 1 FROM lockd_{each}") for each in ("steps", "runs", "events")
    ]
    assert list(map(len, left)) == [0, 0, 1]


def test_another_replica_follows_each_kind_of_setting(service):
    service.send(replica=1)
    service.send(service.make(SetJob, name="a", limit=2, expect_every_seconds=2))
    service.send(
        service.make(SetPause, name="b", reason="r"),
        service.make(SetPause, name="b", prefix=True, reason="r"),
    )
    service.send(service.make(Resume, name="b"))
    service.wait(3)
    [status] = service.send(Status(), replica=1)
    assert ([job.limit for job in status.missed], [pause.prefix for pause in status.pauses]) == ([2], [True])
    service.send(service.as_holder(Complete, service.start("a")))
    assert service.send(Status(), replica=1)[0].missed == []


def test_an_idle_server_writes_next_to_nothing_and_still_expires_on_time(service):
    service.replicas[0] = Committer(service.database, monotonic=lambda: service.seconds, is_alone=True)
    run = service.start("a", ttl_seconds=3600)
    service.wait(3600)
    assert run.id in live(service).runs
    assert sql(service.database.label, "SELECT revision FROM lockd_clock")[0][0] < 400
    service.wait(1)
    assert run.id not in live(service).runs
