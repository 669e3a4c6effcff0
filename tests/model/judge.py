"""Checks each commit against the promises, from what callers sent and were told. It uses no rule."""

import re
from dataclasses import dataclass, replace
from itertools import combinations

from lockd.rules.errors import Rejection
from lockd.rules.leases.acquire import Acquire, Cancel
from lockd.rules.leases.force_release import ForceRelease
from lockd.rules.leases.holder import Complete, Fail, Heartbeat
from lockd.rules.leases.warehouse_reports import ReportSessions
from tests.model.nests import Nests
from tests.model.sharing import Sharing, is_covered, period


@dataclass
class Times:
    real: float = 0
    # Bounds on how long lockd has been up. They differ by what outages and restarts leave open.
    up_at_least: float = 0
    up_at_most: float = 0


class Judge:
    def __init__(self):
        self.times = Times()
        self.sharing = Sharing()
        self.nests = Nests(self._can_share)
        self.runs = {}
        self.last_event = 0
        self._last_token = 0
        self._holders = set()
        self._waiters = set()
        self._renewed = {}
        self._run_of_request = {}
        self._released = set()
        self._released_now = set()
        # Each run's one connection as its holder last told of it, and the runs whose warehouse is clear.
        self.connections = {}
        self._cleared = set()
        # When each run's step last said that it had a program at work.
        self._at_work = {}
        self._settling = set()
        self._corrected = set()
        # Pairs of runs that did one period's work: those that lockd has announced.
        self._announced = set()
        self._sent_for = {}
        self._asked = {}
        self._asked_at = {}
        # The holder that the event just before superseded, if any.
        self._superseded = None
        self._seen = set()

    def observe(self, commands, replies, runs, events, letters):
        before, self.runs = self.runs, runs
        # One that has gone or come back within this transaction may or may not have been in the way.
        self._away = {run.id for run in (*before.values(), *runs.values()) if run.away}
        exchanges = list(zip(commands, replies, strict=True))
        self._first_tries = []
        for command, reply in exchanges:
            self._check_reply(command, reply, before)
        for event in events:
            self._check_event(event, exchanges)
            self.nests.note_causes(self._holders, self._waiters)
        for command, reply in exchanges:
            self._note_renewal(command, reply)
        self._check_state(before, letters)

    def request_of(self, run):
        return self._sent_for[run.id]

    def _check_reply(self, command, reply, before):
        first_try = getattr(command, "request_id", None) not in self._seen
        if first_try:
            self._first_tries.append(command)
        self._seen.add(getattr(command, "request_id", None))
        if (
            isinstance(command, Complete | Fail)
            and command.token is None
            and getattr(reply, "changed", False)
        ):
            assert first_try or command.request_id in self._run_of_request, "6: a retry had a new effect"
        if isinstance(command, Complete) and command.late_seconds is not None:
            [run] = [each for each in self.runs.values() if each.token == command.token]
            assert run.outcome == "complete" or run.id in self._released, "done: a success was forgotten"
        if isinstance(reply, Exception):
            assert isinstance(reply, Rejection), f"{command} crashed: {reply!r}"
            return
        if isinstance(command, ReportSessions) and command.awaited is None:
            self._cleared.add(command.run_id)
        if (run := getattr(reply, "run", None)) is None:
            return
        assert run.id in self.runs, "2: told of a run that is not stored"
        is_stored = run == self.runs[run.id] or "Reported late" in self.runs[run.id].description
        assert run.state != "ended" or is_stored, "2: told of an ending that is not stored"
        if isinstance(command, ForceRelease):
            self._released.add(command.run_id)
            self._released_now |= {command.run_id} if command.now else set()
        if step := getattr(command, "supervisor", None):
            self._at_work[run.id] = self.times.real if step["programs"] else None
        says_all_is_closed = isinstance(command, Complete) and not command.connections
        if says_all_is_closed and run.outcome == "complete" and self.connections.get(run.id) == "open":
            self.connections[run.id] = "closed"
        for connection in getattr(command, "connections", ()):
            has_heard = run.token and not (run.id in before and before[run.id].has_ended)
            if has_heard and run.connections and self.connections.get(run.id) != "unknown":
                self.connections[run.id] = run.connections[0].state
                assert run.connections[0].state == connection["state"] or run.has_ended, "word was ignored"
        if isinstance(command, Acquire):
            is_new = self._sent_for.setdefault(run.id, command) is command
            assert not is_new or run.observed == command.observe, "observed: not as it was asked for"
            if is_new or reply.answer == "waiting":
                self._asked_at[run.id] = self.times.up_at_most
            self._asked.setdefault(run.id, self._meant(command, run))
            if reply.answer == "granted":
                assert run.id not in before or before[run.id].state != "ended", "6: a replayed grant"
                assert is_new or not (command.supervised or run.supervised), "a supervised run was re-entered"
            if is_new or reply.answer == "granted":
                self._require_one_run(command, run)
        elif getattr(reply, "changed", False):
            self._require_one_run(command, run)

    def _meant(self, command, run):
        """Return the request, with what it left out as it was inherited from the plan's run before."""
        if command.supervised:
            return command
        names = {} if command.writes or command.reads else {"writes": run.writes, "reads": run.reads}
        return replace(command, once=command.once or run.once, **names)

    def _require_one_run(self, command, run):
        assert self._run_of_request.setdefault(command.request_id, run.id) == run.id, (
            "6: one request, two runs"
        )

    def _note_renewal(self, command, reply):
        granted = isinstance(command, Acquire) and getattr(reply, "answer", None) == "granted"
        is_heard = isinstance(command, Heartbeat) and not isinstance(reply, Exception)
        if granted or (is_heard and not (command.supervisor and reply.run.supervised)):
            self._renewed[reply.run.id] = Times(**vars(self.times))

    def _check_event(self, event, exchanges):
        self.last_event += 1
        assert event.number == self.last_event, "2: a gap in the event log"
        if event.run_id is None:
            self.sharing.note_setting(event, self._first_tries)
            return
        run = self.runs[event.run_id]
        was_holder = run.id in self._holders
        if run.id not in self.nests.enclosing:
            self._note_arrival(run)
        if run.observed:
            assert event.kind not in ("queued", "offered", "settling", "stale", "stopping"), (
                "observed: held up"
            )
            assert run.token, "observed: it never started"
        if event.kind == "queued":
            self._waiters.add(run.id)
        elif event.kind in ("offered", "started") and run.id not in self._holders and not run.observed:
            self._check_admission(run)
            self._waiters.discard(run.id)
            self._holders.add(run.id)
        elif event.kind == "corrected":
            self._corrected.add(run.id)
        elif event.kind == "repeated":
            self._announced.add(frozenset(map(int, re.findall(r"[Rr]un (\d+)", event.description)[:2])))
        elif event.kind == "expired" and run.outcome == "complete":
            # It is corrected later in this same transaction.
            self._holders.discard(run.id)
        elif event.kind == "settling" and run.outcome == "complete" and "(Failed" in event.description:
            self._settling.add(run.id)
        elif event.kind == "settling":
            self._settling.add(run.id)
            self._check_ending(run, exchanges)
        elif event.kind == run.outcome:
            if run.id not in self._settling:
                self._check_ending(run, exchanges)
            self._check_settled(run)
            if run.outcome == "complete" and run.once:
                self.sharing.done.add(period(self._asked[run.id]))
            self._waiters.discard(run.id)
            self._holders.discard(run.id)
        self._superseded = run.id if event.kind == "superseded" and was_holder else None
        if event.kind == "started":
            assert self._last_token < event.token < 2**53, "3: a token did not rise"
            self._last_token = event.token

    def _note_arrival(self, run):
        tokens = self._asked[run.id].enclosing_tokens
        running = self._holders - self._settling
        self.nests.note(run.id, [other for other in running if self.runs[other].token in tokens])
        self.nests.note_causes(self._holders, self._waiters | {run.id})

    def _check_admission(self, run):
        assert period(self._asked[run.id]) not in self.sharing.done, "a period ran again"
        if self._superseded and self.sharing.within(self._asked[run.id], self._asked[self._superseded]):
            return
        assert self._fits(run, self._holders), "1: too many holders"
        assert not self.sharing.is_paused(self._asked[run.id]), "started while paused"
        ahead = self.nests.must_follow(run.id, self._ahead_of(run) - self._away)
        assert self._fits(run, self._holders | ahead), "a waiter was overtaken"

    def _ahead_of(self, run):
        return {
            other
            for other in self._waiters
            if other < run.id and not self.sharing.is_paused(self._asked[other])
        }

    def _fits(self, run, others):
        plan = [self.runs[other] for other in others if other in self._settling and not run.supervised]
        if any(
            (each.name_key, each.guid_key, each.supervised) == (run.name_key, run.guid_key, False)
            for each in plan
        ):
            return False
        return self._can_share(run.id, others)

    def _can_share(self, run_id, others):
        return self.sharing.fits(self._asked[run_id], [self._asked[other] for other in others])

    def _check_settled(self, run):
        if run.status == "A" or run.id in self._released_now or run.on_expiry == "release":
            return
        was_freed_before = run.id in self._corrected and run.id not in self._holders
        is_answered_for = run.id in self._released
        if was_freed_before or (is_answered_for and run.status == "C"):
            return
        if (heard := self._at_work.get(run.id)) is not None:
            is_silent = self.times.real - heard >= min(run.ttl_seconds, 120)
            has_lapsed = run.on_expiry == "settle" and self.times.real - heard >= run.ttl_seconds
            assert has_lapsed or (is_silent and is_answered_for), "settled: freed while a step was at work"
        harmless = (None,) if run.outcome == "expired" else (None, "closed")
        may_live = self.connections.get(run.id) not in harmless
        if is_covered(self._asked[run.id]) and (run.status == "F" or may_live):
            assert run.id in self._cleared, "settled: freed before its warehouse was clear"
        elif not is_answered_for:
            assert not may_live, "settled: freed while a session may live"

    def _check_ending(self, run, exchanges):
        sent = [command for command, _ in exchanges]
        if run.outcome == "busy":
            assert not self._fits(run, self._holders | self._ahead_of(run)), "1: refused on a free name"
            doomed = self.nests.jammed(self._holders, self._waiters | {run.id}, keep_order=False)
            assert run.id in doomed or not self._asked[run.id].wait_seconds, "refused though it could wait"
        elif run.outcome == "paused":
            assert self.sharing.is_paused(self._asked[run.id]), "refused though not paused"
        elif run.outcome == "skipped":
            assert period(self._asked[run.id]) in self.sharing.done, "skipped though not done"
        elif run.outcome in ("complete", "failed"):
            kind = Complete if run.outcome == "complete" else Fail
            assert any(isinstance(each, kind) and _is_holder(each, run) for each in sent), (
                "7: ended by a stranger"
            )
        elif run.outcome == "superseded":
            newer = (each for each in sent if isinstance(each, Acquire) and each.guid_key == run.guid_key)
            assert not run.supervised and any(each.attempt > run.attempt for each in newer), (
                "4: wrongly superseded"
            )
        elif run.outcome == "force_released":
            assert run.id in self._released, "4: nobody released it"
        elif run.outcome == "expired":
            renewed = self._renewed[run.id]
            assert run.on_expiry != "hold", "4: a held lease passed on"
            assert self.times.real - renewed.real >= run.ttl_seconds, "4: expired while its holder could work"
            assert self.times.up_at_most - renewed.up_at_most >= run.ttl_seconds, "5: downtime was counted"
        elif run.token:
            assert any(isinstance(each, Cancel) for each in sent), "4: a lease passed on for no reason"

    def _check_state(self, before, letters):
        for run in before.values():
            is_corrected = run.id in self._corrected and run.outcome in ("expired", "force_released")
            assert self.runs[run.id] == run or not run.ended_at or is_corrected, "2: history was rewritten"
        done = [run for run in self.runs.values() if run.once and run.status == "C"]
        for one, other in combinations(done, 2):
            is_repeat = period(self._asked[one.id]) == period(self._asked[other.id])
            is_reported = (one.observed or other.observed) and (one.repeat_of or other.repeat_of)
            is_known = is_reported or {one.id, other.id} in self._announced
            assert not is_repeat or is_known, "done: twice, with no alert"
        assert self._holders == {run.id for run in self.runs.values() if run.holds}, (
            "2: events and runs differ"
        )
        assert self._waiters == {run.id for run in self.runs.values() if run.state == "waiting"}
        listed = [
            (run.id, run.status) for run in self.runs.values() if run.state not in ("waiting", "offered")
        ]
        assert letters == sorted(listed), "2: the status table differs"
        for run in map(self.runs.get, self._waiters):
            request = self._asked[run.id]
            ahead = {other for other in self._ahead_of(run) if not self.runs[other].away}
            silence = self.times.up_at_most - self._asked_at[run.id]
            assert not run.away or silence >= 5, "a waiter was set aside too soon"
            may_go = (
                not run.away
                and self._fits(run, self._holders | ahead)
                and not self.sharing.is_paused(request)
            )
            assert not may_go and period(request) not in self.sharing.done, "a waiter was left waiting"
        present = {
            run_id
            for run_id in self._waiters
            if not (self.runs[run_id].away or self.sharing.is_paused(self._asked[run_id]))
        }
        assert not self.nests.jammed(self._holders, present, keep_order=False), "progress: a deadlock stands"
        for run in map(self.runs.get, self._holders):
            if run.state == "running" and not run.stale:
                silence = self.times.up_at_least - self._renewed[run.id].up_at_least
                assert silence <= run.ttl_seconds + 1.5, "5: a TTL was refilled"


def _is_holder(command, run):
    if (command.name_key, command.guid_key) != (run.name_key, run.guid_key):
        return False
    if command.token is not None:
        return command.token == run.token
    return not run.supervised and (command.attempt or 1) == run.attempt
