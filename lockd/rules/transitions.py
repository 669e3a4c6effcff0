"""Every change of a run's state.

    new ──> WAITING ──> OFFERED ──> RUNNING ──> ENDED
     └─────────┴───────────┴──── (never started) ──┘      and new ──> RUNNING when the name is free

Invariants:
1. A run becomes OFFERED or RUNNING only when `queue.blockers` finds nothing in its way,
   or by taking over what its own earlier attempt held.
2. A token is issued once, on becoming RUNNING, and is above every earlier token.
3. An ENDED run never changes.
4. Silence frees a RUNNING run's names only if its policy is `release` or an admin asked for it.
5. Every change but a renewal has an event.
6. After `offer_turns`, no waiter is left that has nothing in its way.
7. No live run has a once key that has succeeded.
"""

from lockd.rules import limits, overrun, queue, text
from lockd.rules.model import Expiry, Letter, Outcome, Run, State
from lockd.rules.records import Baseline, Success
from lockd.rules.turn import Turn
from lockd_client.durations import format_duration


def enqueue(turn: Turn, run: Run, wait_seconds: float) -> Run:
    return turn.put(_waiting(turn, run, turn.clock + wait_seconds), "queued")


def keep_waiting(turn: Turn, run: Run, wait_seconds: float) -> Run:
    assert run.wait_ends is not None
    if run.joined:
        return turn.put(_waiting(turn, run, run.wait_ends))
    if wait_seconds <= 0:
        return _time_out(turn, run)
    return turn.put(_waiting(turn, run, min(run.wait_ends, turn.clock + wait_seconds)))


def share_wait(turn: Turn, run: Run, wait_seconds: float) -> Run:
    """Keep the run in the queue for as long as the most patient of its steps will wait."""
    assert run.wait_ends is not None
    return turn.put(_waiting(turn, run._replace(joined=True), max(run.wait_ends, turn.clock + wait_seconds)))


def offer_turns(turn: Turn) -> None:
    """Set names aside for the waiters whose turn has come. They start only once they confirm."""
    loosened, turn.loosened = turn.loosened, set()
    waiters = {run.id: run for key in loosened for run in queue.candidates(turn.ledger, key)}
    for _, run in sorted(waiters.items()):
        if not queue.blockers(turn.ledger, run.claims, run.id):
            offered = run._replace(
                state=State.OFFERED,
                claims=queue.seat(turn.ledger, run.claims),
                description="Waiting: its turn has come",
                deadline=turn.clock + limits.OFFER_SECONDS,
            )
            turn.put(offered, "offered")


def start(turn: Turn, run: Run) -> Run:
    # Wall time keeps tokens rising after a restore has turned the counter back.
    token = max(turn.counters.last_token + 1, int(turn.wall.timestamp() * 1_000_000))
    turn.counters.last_token = token
    job = turn.ledger.settings.job(run.name, run.name_key)
    expected, limit = overrun.expectation(turn.get(Baseline, run.name_key), turn.overrun_floor_seconds)
    running = run._replace(
        expected_seconds=expected,
        overrun_after_seconds=job.max_duration_seconds or limit,
        raw_vars=job.raw_vars,
        state=State.RUNNING,
        status=Letter.RUNNING,
        description="Running",
        claims=run.claims if run.holds else queue.seat(turn.ledger, run.claims),
        token=token,
        started_at=turn.wall,
        heartbeat_at=turn.wall,
        deadline=_lease_deadline(turn, run),
    )
    return turn.put(running, "started")


def renew(turn: Turn, run: Run) -> Run:
    renewed = run._replace(heartbeat_at=turn.wall, deadline=_lease_deadline(turn, run), stale=False)
    return _put_described(turn, renewed, "revived") if run.stale else turn.put(renewed)


def flag_leftovers(turn: Turn, run: Run, leftovers: str) -> Run:
    flagged = run._replace(leftovers=leftovers)
    return _put_described(turn, flagged, None if run.leftovers else "leftovers")


def announce_rejects(turn: Turn, run: Run, count: int, where: str) -> Run:
    announced = run._replace(errors_announced=run.errors_announced + count)
    return turn.put(announced, "rejected", f"{text.plural(count, 'rejected row')}{where}")


def ask_to_stop(turn: Turn, run: Run, reason: str) -> Run:
    return _put_described(turn, run._replace(stop_reason=reason), "stopping")


def end(turn: Turn, run: Run, outcome: Outcome, detail: str = "") -> Run:
    if run.stop_reason:
        outcome, detail = Outcome.FORCE_RELEASED, run.stop_reason
    elif outcome is Outcome.COMPLETE and run.supervised and run.too_many_errors:
        outcome, detail = Outcome.FAILED, run.too_many_errors
    if run.errors and run.errors > run.errors_announced:
        run = announce_rejects(turn, run, run.errors, " in all")
    if outcome is Outcome.COMPLETE:
        status = Letter.COMPLETE
        description = f"Complete with {text.plural(run.errors, 'error')}" if run.errors else "Complete"
    elif run.state is State.RUNNING and outcome is not Outcome.CANCELLED:
        status, description = Letter.FAILED, f"Failed. {detail}" if detail else "Failed"
    else:
        status, description = Letter.ABORTED, f"Abort. {detail}"
    if run.id in turn.ledger.runs:
        turn.loosened.update([claim.key for claim in run.claims if turn.ledger.line(claim.key).waiting()])
    ended = run._replace(
        state=State.ENDED,
        status=status,
        outcome=outcome,
        description=description,
        started_at=run.started_at or run.requested_at,
        ended_at=turn.wall,
        deadline=None,
        stale=False,
        open_steps=(),
        raw_vars=run.vars,
    )
    turn.put(ended, outcome)
    if outcome is Outcome.COMPLETE:
        _record_success(turn, ended)
    return ended


def skip(turn: Turn, run: Run, success: Success) -> Run:
    return end(turn, run, Outcome.SKIPPED, f"Already done: run {success.run_id} completed {run.once}")


def refuse(turn: Turn, run: Run, outcome: Outcome, afterword: str = "") -> Run:
    paused = turn.ledger.settings.pauses_on(run.claims)
    if paused and (pause := paused[0].pause):
        outcome = Outcome.PAUSED if outcome is Outcome.BUSY else outcome
        return end(turn, run, outcome, f"Paused by {pause.paused_by}: {pause.reason}{afterword}")
    return end(turn, run, outcome, f"Currently another batch running{afterword}")


def expire_due(turn: Turn) -> None:
    for run in turn.ledger.take_due(turn.clock):
        if run.state is State.OFFERED:
            end(turn, run, Outcome.LAPSED, "Its turn came, but the waiter did not answer")
        elif run.state is State.WAITING and run.deadline == run.wait_ends:
            _time_out(turn, run)
        elif run.state is State.WAITING:
            end(turn, run, Outcome.LAPSED, "The waiter went silent")
        elif run.on_expiry is Expiry.RELEASE or run.stop_reason:
            end(turn, run, Outcome.EXPIRED, f"Expired after {format_duration(run.ttl_seconds)} of silence")
        else:
            _put_described(turn, run._replace(stale=True, deadline=None), "stale")


def _record_success(turn: Turn, run: Run) -> None:
    assert run.started_at
    turn.save(overrun.with_sample(turn.get(Baseline, run.name_key), run.name_key, run.started_at, turn.wall))
    job = turn.ledger.settings.jobs.get(run.name_key)
    if job and job.expect_every_seconds:
        turn.save_job(job._replace(last_success_at=turn.wall, expected_since=turn.wall, missed=False))
    if run.once:
        success = Success(run.claims[-1].key, run.id, turn.wall)
        turn.save(success)
        period = turn.ledger.line(success.key)
        for waiter in [*period.waiting_writers.values(), *period.paused.values()]:
            skip(turn, waiter, success)


def _lease_deadline(turn: Turn, run: Run) -> float:
    # Another replica may move the clock one step the instant after this one commits. Adding
    # that step here lets a holder count on a whole TTL of real time.
    return turn.clock + run.ttl_seconds + limits.CLOCK_STEP_SECONDS


def _waiting(turn: Turn, run: Run, wait_ends: float) -> Run:
    deadline = min(wait_ends, turn.clock + limits.WAITER_SILENCE_SECONDS)
    return run._replace(wait_ends=wait_ends, deadline=deadline, heartbeat_at=turn.wall)


def _time_out(turn: Turn, run: Run) -> Run:
    waited = format_duration(round((turn.wall - run.requested_at).total_seconds()))
    return refuse(turn, run, Outcome.TIMED_OUT, f". Gave up after waiting {waited}")


def _put_described(turn: Turn, run: Run, event: str | None) -> Run:
    notes = ["Running"]
    if run.stale:
        notes.append(f"Stale: silent past its TTL of {format_duration(run.ttl_seconds)}")
    if run.leftovers:
        notes.append(f"The command has ended, but left {run.leftovers}")
    if run.stop_reason:
        notes.append(f"Told to stop. {run.stop_reason}")
    return turn.put(run._replace(description=". ".join(notes)), event)
