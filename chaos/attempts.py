"""One attempt at a job through each entry point, and how it ended for whoever started it."""

import json
from dataclasses import asdict

from chaos import workload
from chaos.hosts import ROOT, python
from chaos.job import FAILURE_EXIT_CODE
from chaos.journal import now
from chaos.workload import RANDOM_SIGNALS, Entry, Outcome
from lockd_shared import exits

_SCRIPT = ROOT / "clients/shell/lockctl.sh"
# Each try outlasts about ten seconds of outage.
_TRIES_OF_A_PLAN = 6
_CURL_WAS_REFUSED = 22
_OUTCOME_OF_EXIT = {
    0: Outcome.COMPLETED,
    _CURL_WAS_REFUSED: Outcome.FAILED,
    FAILURE_EXIT_CODE: Outcome.FAILED,
    exits.BUSY: Outcome.REFUSED,
    exits.LOST: Outcome.LOST,
    exits.UNREACHABLE: Outcome.UNREACHABLE,
    **{code: Outcome.SIGNALLED for number in RANDOM_SIGNALS for code in (-number, 128 + number)},
}


class Attempt:
    def __init__(self, hosts, journal, holder, request):
        self._hosts, self._journal, self._holder, self._request = hosts, journal, holder, request
        self._asked_at = now()

    def make(self):
        request = self._request
        if request.sends_statement:
            facts = {"name": request.name, "entry": request.entry, "times_out": request.fails}
            self._journal.write("attempt", guid=request.guid, is_tagged=request.is_tagged, **facts)
        match request.entry:
            case Entry.RUN:
                self._record(self._wrap("lockctl"))
            case Entry.SHELL:
                self._record(self._wrap("sh", _SCRIPT))
            case Entry.STEP:
                self._record(self._run_plan())
            case Entry.BLOCK | Entry.CHILD:
                self._run_block()

    def _wrap(self, *program):
        command = [*program, "run", *self._terms(), "--", *self._job()]
        return self._hosts.run(self._holder, command, self._request.guid)

    def _run_block(self):
        command = [*python("block"), self._holder, json.dumps(asdict(self._request))]
        ended = self._hosts.run(self._holder, command, self._request.guid)
        # One that lives to the end records its own result.
        if ended.returncode:
            self._record(ended)

    def _run_plan(self):
        """Return how the plan's deciding command ended. Only its step is a target of faults."""
        name, guid = self._request.name, self._request.guid
        acquire = ["lockctl", "acquire", *self._terms(), "--on-expiry", "hold"]
        ended = self._hosts.run(self._holder, acquire, guid, is_target=False)
        if ended.returncode:
            self._insist("fail", name, "--guid", guid)
            return ended
        # A step is not told its run's id.
        [run] = json.loads(self._insist("status", name, "--json").stdout)["runs"]
        job = ["env", f"LOCKD_RUN_ID={run['id']}", *self._job()]
        command = ["lockctl", "step", "load", "--name", name, "--guid", guid, "--", *job]
        step = self._hosts.start(self._holder, command, guid, is_follow_up=True)
        # As soon as lockctl has gone, even if it was killed and its job has not.
        closed = self._insist("fail" if step.wait() else "complete", name, "--guid", guid)
        ended = self._hosts.finish(self._holder, step, guid)
        return closed if closed.returncode else ended

    def _insist(self, *arguments):
        for _ in range(_TRIES_OF_A_PLAN):
            ended = self._hosts.run(
                self._holder, ["lockctl", *arguments], self._request.guid, is_target=False, is_follow_up=True
            )
            if ended.returncode != exits.UNREACHABLE:
                break
        return ended

    def _terms(self):
        request = self._request
        terms = [request.name, "--guid", request.guid]
        terms += ["--ttl", request.ttl_seconds, "--wait", request.wait_seconds]
        if request.once:
            terms += ["--once", request.once]
        terms += [word for name in request.writes for word in ("--write", name)]
        return terms + [word for name in request.reads for word in ("--read", name)]

    def _job(self):
        request = self._request
        asked = {**request.asked, "holder": self._holder, "asked_at": self._asked_at}
        if request.sends_statement:
            return [*python("psql"), json.dumps({"asked": asked, "request": asdict(request)})]
        job = {
            "asked": asked,
            "work_seconds": request.work_seconds,
            "linger": str(workload.lingering(self._hosts.folder, request.guid)),
            "fails": request.fails,
        }
        return [*python("job"), json.dumps(job)]

    def _record(self, ended):
        guid = self._request.guid
        outcome = _OUTCOME_OF_EXIT.get(ended.returncode)
        if outcome is None:
            self._journal.write("crash", process=f"{self._holder} exited {ended.returncode} for GUID {guid}")
            return
        if outcome is Outcome.COMPLETED and "warning:" in ended.stderr:
            outcome = Outcome.UNCONFIRMED
        elif outcome is Outcome.COMPLETED and "skipped" in ended.stderr:
            outcome = Outcome.SKIPPED
        self._journal.write("result", guid=guid, outcome=outcome, asked_at=self._asked_at)
