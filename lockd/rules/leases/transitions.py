"""Every change of a run's state.

    new ──> WAITING <─> OFFERED ──> RUNNING ──> SETTLING ──> ENDED

A free name goes straight to RUNNING. A run that never started, or that has nothing outstanding when it
gets its outcome, goes straight to ENDED.

Invariants:
1. A run becomes OFFERED or RUNNING only when `queue.blockers` finds nothing in its way,
   or by taking over what its own earlier attempt held. An observed run holds nothing, and always may.
2. A token is issued once, on becoming RUNNING, and is above every earlier token.
3. An ENDED run never changes, unless `correct` finds that it had succeeded before it lost its lease.
4. Silence frees a run's names only under `release`, or under `settle` with proof that its work has ended.
5. Every change of a run's `state` has an event, and so has its going stale and coming back.
6. Once `offer_one` has run out of prospects, no waiter is left that has nothing in its way.
7. No guarded run starts with a once key that has succeeded, unless that has been cleared since.
8. A SETTLING run has its outcome and all its names, and something outstanding. A success stays one.
9. Once `untangle_one` has run out of suspects, no waiter waits for a run that it is inside, by any route.
"""

from collections.abc import Sequence
from datetime import datetime

from lockd.rules import bounds
from lockd.rules.jobs import overruns, schedules, start_periods
from lockd.rules.leases import (
    nesting,
    overlaps,
    queue,
    recent,
    restarts,
    settling,
    successes,
    supervisors,
    waits,
)
from lockd.rules.loads import rejects
from lockd.rules.state.model import Blocker, Claim, Letter, Outcome, Run, State
from lockd.rules.state.records import Baseline
from lockd.rules.state.settlement import EVERY_SERVER, Oversight
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction
from lockd.rules.text import descriptions, notes
from lockd_shared.durations import format_duration


def enqueue(tx: Transaction, run: Run, wait_seconds: float, poll_seconds: float) -> Run:
    return tx.put(_waiting(tx, run, tx.clock + wait_seconds, poll_seconds), "queued")


def keep_waiting(tx: Transaction, run: Run, wait_seconds: float, poll_seconds: float) -> Run:
    assert run.wait_ends is not None
    if run.joined:
        return tx.put(_waiting(tx, run, run.wait_ends))
    if wait_seconds <= 0:
        return _time_out(tx, run)
    waiting = tx.put(_waiting(tx, run, min(run.wait_ends, tx.clock + wait_seconds), poll_seconds))
    if run.away and not queue.blockers(tx.ledger, run):
        # It is here now, so offer it the names at once. A waiter that asks only now and then might not be
        # back in time to confirm a later offer.
        return _offer(tx, waiting, queue.seat(tx.ledger, run.claims))
    return waiting


def share_wait(tx: Transaction, run: Run, wait_seconds: float) -> Run:
    """Keep the run in the queue for as long as the most patient of its steps will wait."""
    assert run.wait_ends is not None
    return tx.put(_waiting(tx, revised(run, joined=True), max(run.wait_ends, tx.clock + wait_seconds)))


def step_aside(tx: Transaction, run: Run) -> Run:
    """The waiter has gone, perhaps only for a moment. It keeps its place, and later ones may pass it."""
    away = revised(run, away=True, expected_back=None, description="Waiting, but out of touch")
    if run.state is State.WAITING:
        return tx.put(away)
    assert run.wait_ends is not None
    unseated = tuple(Claim(claim.name, claim.key, claim.shared) for claim in run.claims)
    deadline = min(run.wait_ends, tx.clock + bounds.WAITER_SILENCE_SECONDS)
    return tx.put(revised(away, state=State.WAITING, claims=unseated, deadline=deadline), "queued")


def offer_one(tx: Transaction) -> bool:
    """Set names aside for a waiter whose turn has come. It starts only once it confirms."""
    if (prospect := tx.ledger.take_prospect()) is None:
        return False
    run = unless_pointless(tx, prospect)
    tx.ledger.work += 1
    if run.state is not State.WAITING or run.away:
        return True
    if tx.ledger.is_in_flux(run.claims):
        tx.ledger.put_off(run)
    elif not queue.blockers(tx.ledger, run):
        _offer(tx, run, queue.seat(tx.ledger, run.claims))
    return True


def untangle_one(tx: Transaction) -> bool:
    """Open or break the circle that a nested waiter is part of, if there is one."""
    if (run := tx.ledger.take_suspect()) is None:
        return False
    tx.ledger.work += 1
    resolution = nesting.judge(tx.ledger, run)
    for passer in resolution.passing.values():
        tx.put(passer)
    if resolution.circle:
        refuse_circle(tx, run, resolution.circle)
    return True


def refuse_circle(tx: Transaction, run: Run, circle: Sequence[Blocker]) -> Run:
    # By ids alone, since whoever may read this run may not know of the others' names.
    holders = ", which waits for ".join(f"run {blocker.run.id}" for blocker in circle if blocker.run)
    return end(tx, run, Outcome.BUSY, notes.note(f"It would wait for {holders}, which it is inside"))


def unless_pointless(tx: Transaction, run: Run) -> Run:
    """End a queued run that must not start, such as one whose once key has been spent.

    This is checked whenever a waiter is looked at, since there can be too many to end all at once.
    """
    if run.is_queued and run.once and (done_by := tx.ledger.claimants(run.once_claim_key).done_by):
        return skip(tx, run, done_by)
    if run.state is State.OFFERED and tx.ledger.settings.is_recovering:
        return end(tx, run, Outcome.LAPSED, "The database lost commits as its turn came")
    return run


def start(tx: Transaction, run: Run) -> Run:
    # Wall time keeps tokens rising after a restore has turned the counter back.
    token = max(tx.counters.last_token + 1, int(tx.wall.timestamp() * 1_000_000))
    tx.counters.last_token = token
    job = tx.ledger.settings.job(run.name, run.name_key)
    baseline = tx.get(Baseline, run.name_key)
    if run.once and run.requested_at != tx.wall:
        # A later period may have come while it waited.
        run = start_periods.judged(tx, run)
    if run.remote is None and job.remote is not None:
        run = revised(run, remote=job.remote)
    expected, threshold = overruns.expectation(baseline, tx.overrun_floor_seconds)
    running = revised(
        recent.inherited(tx, run, baseline),
        expected_seconds=expected,
        overrun_after_seconds=job.max_duration_seconds or threshold,
        raw_vars=job.raw_vars,
        state=State.RUNNING,
        status=Letter.RUNNING,
        description=f"Running. {descriptions.OBSERVED}" if run.observed else "Running",
        claims=run.claims if run.holds or run.observed else queue.seat(tx.ledger, run.claims),
        token=token,
        started=tx.clock,
        started_at=tx.wall,
        heartbeat_at=tx.wall,
        deadline=_lease_deadline(tx, run),
    )
    if overtaken_at := restarts.overtaken_at(run, baseline):
        running = _put_described(tx, revised(running, overtaken_at=overtaken_at), "started")
        tx.put(running, "overtaken", restarts.notice(running))
    else:
        tx.put(running, "started")
    return overlaps.note_start(tx, running)


def renew(tx: Transaction, run: Run) -> Run:
    renewed = revised(run, heartbeat_at=tx.wall, deadline=_lease_deadline(tx, run), stale=False)
    return _put_described(tx, renewed, "revived") if run.stale else tx.put(renewed)


def flag_leftovers(tx: Transaction, run: Run, leftovers: str) -> Run:
    flagged = revised(run, leftovers=leftovers)
    return _put_described(tx, flagged, None if run.leftovers else "leftovers")


def announce_rejects(tx: Transaction, run: Run, count: int, where: str, step_key: str | None = None) -> Run:
    announced = revised(run, errors_announced=run.errors_announced + count)
    return tx.put(announced, "rejected", f"{notes.plural(count, 'rejected row')}{where}", step_key)


def ask_to_stop(tx: Transaction, run: Run, reason: str) -> Run:
    return _put_described(tx, revised(run, stop_reason=reason), "stopping")


def end(
    tx: Transaction, run: Run, outcome: Outcome, detail: str = "", holder: Oversight = Oversight.BLIND
) -> Run:
    """Give the run its outcome. Its names pass on now, or once it has settled."""
    if run.state is State.WAITING and (
        run.wait_ends is not None or outcome in (Outcome.BUSY, Outcome.PAUSED)
    ):
        run = waits.counted(tx, run)
    if run.stop_reason:
        outcome, detail = Outcome.FORCE_RELEASED, run.stop_reason
    elif outcome is Outcome.COMPLETE and run.is_supervised_or_attended and run.too_many_errors:
        outcome, detail = Outcome.FAILED, run.too_many_errors
    run = _concluded(tx, run, outcome)
    if outcome is Outcome.COMPLETE and (run.observed or not settling.has_reported_work(run)):
        return _close(tx, run, Letter.COMPLETE, _completion(run))
    if not run.has_lease or outcome is Outcome.CANCELLED:
        return _close(tx, run, Letter.ABORTED, f"Abort. {detail}")
    failure = f"Failed. {detail}" if detail else "Failed"
    if run.observed:
        return _close(tx, run, Letter.FAILED, failure)
    ending = _completion(run) if outcome is Outcome.COMPLETE else failure
    return _begin_settling(tx, settling.begun(tx, run, ending, holder))


def correct(tx: Transaction, run: Run, ended_at: datetime, repeats: Sequence[Run]) -> Run:
    """Record the success of a run that lost its lease only after its work was done."""
    was = run.settlement.ending if run.settlement else run.description
    before = tx.ledger.runs.get(run.id)
    tx.put(run, "corrected", f"Its holder has reported that it succeeded. It was on record as: {was}")
    for other in repeats:
        done = f"Run {run.id} had already done {run.once} when run {other.id} started it again"
        tx.put(run, "repeated", f"{done}. Run {other.id}: {other.description}")
    success = revised(run, outcome=Outcome.COMPLETE, stop_reason=None)
    ending = f"{_completion(run)}. Reported late"
    if before is None or run.settlement is None:
        return _close(tx, revised(success, ended_at=ended_at), Letter.COMPLETE, ending)
    settlement = run.settlement._replace(ending=ending, began=tx.clock, finished_at=ended_at)
    return go_on_settling(tx, settling.with_another_look(tx, before, revised(success, settlement=settlement)))


def release(tx: Transaction, run: Run, now: bool) -> Run:
    """Force-release the run.

    lockd takes the admin's word for work that nobody can see. Unless `now` is set, it still waits for the
    warehouses, and for whatever a supervisor is watching.
    """
    if run.is_queued or run.observed:
        return end(tx, run, Outcome.FORCE_RELEASED)
    if run.outcome is Outcome.COMPLETE:
        # lockd never stops the work of a success, so waiting any longer would change nothing.
        return _close_settled(tx, run, f". {run.stop_reason}")
    ending, is_new = f"Failed. {run.stop_reason}", run.is_running
    if is_new:
        # A plan's holder does no work of its own, so its silence hides none.
        holder = Oversight.CUT_OFF if run.is_supervised_or_attended else Oversight.SILENT
        run = settling.begun(tx, _concluded(tx, run, Outcome.FORCE_RELEASED), ending, holder)
    elif run.settlement:
        # Its own failure stays on record. The new reason includes that of any earlier release.
        earlier = tx.ledger.runs[run.id].stop_reason
        own = run.settlement.ending.removesuffix(f". {earlier}") if earlier else run.settlement.ending
        ending = f"{own.removesuffix('.')}. {run.stop_reason}"
    assert run.settlement
    vouched = run.settlement.vouched if supervisors.watchers(run) else [EVERY_SERVER]
    released = revised(
        supervisors.without_unwatched_programs(run),
        outcome=Outcome.FORCE_RELEASED,
        settlement=run.settlement._replace(ending=ending, vouched=vouched),
        work_may_go_on=False,
        remote_left=run.remote_left if EVERY_SERVER in vouched else (),
    )
    if now:
        return _close_settled(tx, released)
    return _begin_settling(tx, released) if is_new else go_on_settling(tx, released, event="stopping")


def hear(tx: Transaction, run: Run) -> Run:
    """Store what a supervisor has said of a run that holds its names. This renews no lease."""
    if run.is_settling:
        return go_on_settling(tx, run)
    return _put_described(tx, run, None) if run.stale else tx.put(run)


def go_on_settling(tx: Transaction, run: Run, needs_attention: bool = False, event: str | None = None) -> Run:
    """End the run if nothing is outstanding any more."""
    run = settling.with_another_look(tx, tx.ledger.runs[run.id], supervisors.with_silences(tx, run))
    assert run.settlement
    if not run.outstanding:
        return _close_settled(tx, run)
    if event:
        _put_described(tx, run, event)
    news = None
    if settling.is_worth_announcing(tx, run):
        run, news = revised(run, settlement=run.settlement._replace(is_announced=True)), "outlived"
    # It stays stale until it ends, so that a warehouse that comes and goes raises one alert.
    if not run.stale and (needs_attention or settling.needs_a_person(tx, run)):
        run, news = revised(run, stale=True), "stale"
    return _put_described(tx, revised(run, deadline=settling.deadline(tx, run)), news)


def inherited(older: Run, claims: tuple[Claim, ...]) -> tuple[Claim, ...]:
    """Return a later attempt's claims, with the slots that the older attempt held."""
    held = {claim.key: claim for claim in older.claims}
    return tuple(claim if claim.shared else held[claim.key] for claim in claims)


def skip(tx: Transaction, run: Run, done_by: int) -> Run:
    return end(tx, run, Outcome.SKIPPED, f"Already done: run {done_by} completed {run.once}")


def refuse(tx: Transaction, run: Run, outcome: Outcome, afterword: str = "") -> Run:
    paused = tx.ledger.settings.pauses_on(run.claims)
    if paused and (pause := paused[0].pause):
        outcome = Outcome.PAUSED if outcome is Outcome.BUSY else outcome
        return end(tx, run, outcome, f"Paused by {pause.paused_by}: {pause.reason}{afterword}")
    return end(tx, run, outcome, f"Currently another batch running{afterword}")


def expire_one(tx: Transaction) -> bool:
    if (run_id := tx.ledger.deadlines.take_due(tx.clock)) is None:
        return False
    run = tx.ledger.runs[run_id]
    assert run.deadline is not None
    if run.deadline > tx.clock:
        step_aside(tx, run)
    elif run.state is State.OFFERED:
        end(tx, run, Outcome.LAPSED, "Its turn came, but the waiter did not answer")
    elif run.state is State.WAITING and run.deadline == run.wait_ends:
        _time_out(tx, run)
    elif run.state is State.WAITING:
        end(tx, run, Outcome.LAPSED, "The waiter went silent")
    elif run.is_settling:
        _settling_is_due(tx, run)
    elif (earliest := tx.counters.recovered_at + run.ttl_seconds + bounds.CLOCK_STEP_SECONDS) > tx.clock:
        # Its last heartbeats may be among the commits that the database lost.
        tx.put(revised(run, deadline=earliest))
    else:
        _lease_is_due(tx, supervisors.with_silences(tx, run))
    return True


def _lease_is_due(tx: Transaction, run: Run) -> None:
    if settling.silence_ends(tx, run):
        detail = f"Expired after {format_duration(run.ttl_seconds)} of silence"
        end(tx, run, Outcome.EXPIRED, detail, Oversight.CUT_OFF)
    else:
        _put_described(tx, revised(run, stale=True, deadline=None), "stale")


def _settling_is_due(tx: Transaction, run: Run) -> None:
    if run.outcome is Outcome.COMPLETE and not successes.can_be_recorded(tx, run):
        tx.ledger.overdue_successes.add(run.id)
    elif settling.is_out_of_time(tx, run):
        _close_settled(tx, run, f". Freed without waiting for {run.settling}")
    else:
        go_on_settling(tx, run)


def _begin_settling(tx: Transaction, run: Run) -> Run:
    if not run.outstanding:
        return _close_settled(tx, run)
    # A late report may have set `ended_at` to when the job ended. The run ends only when its work has.
    return go_on_settling(tx, _put_described(tx, revised(run, ended_at=None), "settling"))


def _concluded(tx: Transaction, run: Run, outcome: Outcome) -> Run:
    if run.errors and run.errors > run.errors_announced:
        run = announce_rejects(tx, run, run.errors, " in all")
    return revised(run, outcome=outcome, stale=False, open_steps=())


def _close_settled(tx: Transaction, run: Run, afterword: str = "") -> Run:
    assert run.settlement
    status = Letter.COMPLETE if run.outcome is Outcome.COMPLETE else Letter.FAILED
    ended = revised(run, supervisors=(), ended_at=run.settlement.finished_at or run.ended_at)
    return _close(tx, ended, status, run.settlement.ending + afterword)


def _close(tx: Transaction, run: Run, status: Letter, description: str) -> Run:
    assert run.outcome
    ended = revised(
        run,
        state=State.ENDED,
        status=status,
        description=descriptions.of_ended(run, description),
        started_at=run.started_at or run.requested_at,
        ended_at=run.ended_at or tx.wall,
        deadline=None,
        stale=False,
        settlement=None,
        raw_vars=run.vars,
    )
    if ended.wait_count:
        ended = revised(ended, wait_count=None)
    if run.outcome is Outcome.COMPLETE:
        ended = overlaps.with_repeat(tx, ended)
    tx.put(ended, run.outcome)
    if run.outcome is Outcome.COMPLETE:
        successes.record(tx, ended)
    else:
        schedules.note_ending(tx, ended)
    if run.outcome is Outcome.SUPERSEDED and not (run.observed or tx.ledger.settings.is_recovering):
        _hand_to_heir(tx, ended)
    return ended


def _hand_to_heir(tx: Transaction, older: Run) -> None:
    """The plan carries on with what it held, whatever waiters, pauses or limits have come since."""
    for heir in tx.ledger.of_plan(older.name_key, older.guid_key):
        if heir.state is State.WAITING and older.token and queue.covers(older.claims, heir.claims):
            _offer(tx, heir, inherited(older, heir.claims))


def _offer(tx: Transaction, run: Run, seated: tuple[Claim, ...]) -> Run:
    offered = revised(
        waits.counted(tx, run),
        state=State.OFFERED,
        claims=seated,
        description="Waiting: its turn has come",
        deadline=tx.clock + bounds.OFFER_SECONDS,
    )
    return tx.put(offered, "offered")


def _completion(run: Run) -> str:
    description = f"Complete with {notes.plural(run.errors, 'error')}" if run.errors else "Complete"
    trouble = rejects.unread_log(run)
    return f"{description}. A report failed: {trouble}" if trouble else description


def _lease_deadline(tx: Transaction, run: Run) -> float:
    # Another replica may move the clock one step the instant after this one commits. Adding
    # that step here lets a holder count on a whole TTL of real time.
    return tx.clock + run.ttl_seconds + bounds.CLOCK_STEP_SECONDS


def _waiting(tx: Transaction, run: Run, wait_ends: float, poll_seconds: float = 0) -> Run:
    held_seconds = min(poll_seconds, bounds.LONGEST_POLL_SECONDS)
    return revised(
        waits.counted(tx, run),
        wait_ends=wait_ends,
        deadline=min(wait_ends, tx.clock + bounds.WAITER_SILENCE_SECONDS),
        # A waiter that comes back later than this could not confirm an offer in time. Several steps may wait
        # on a joined run, so the lateness of one means nothing.
        expected_back=None if run.joined else tx.clock + held_seconds + bounds.OFFER_SECONDS,
        away=False,
        description="Waiting",
        heartbeat_at=tx.wall,
    )


def _time_out(tx: Transaction, run: Run) -> Run:
    waited = format_duration(round((tx.wall - run.requested_at).total_seconds()))
    return refuse(tx, run, Outcome.TIMED_OUT, f". Gave up after waiting {waited}")


def _put_described(tx: Transaction, run: Run, event: str | None) -> Run:
    return tx.put(revised(run, description=descriptions.of_holder(run)), event)
