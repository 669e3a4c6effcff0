"""A program of the operator's, which says whether a run's work goes on in a place that lockd cannot ask."""

import os
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL

from lockd.rules.errors import Invalid
from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Run
from lockd.rules.text import secrets
from lockd.settling.place import Place, QuestionPace, Trouble, queries, query
from lockd_shared import probes

TIMEOUT_SECONDS = 30.0
PROCESSES_AT_ONCE = 4
# A slower answer is collected by a later survey, so that other runs need not wait for it.
PATIENCE_SECONDS = 5.0
# Nobody says when a run has been released by hand.
_FORGOTTEN_SECONDS = 600.0
# Any other variable of the server's may be a password, or a vendor's key.
_PASSED_ON = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "KUBECONFIG",
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
)


@dataclass
class _Question:
    """What the probe has said of one run."""

    wanted_at: float
    pending: Future[bool] | None = None
    # The latest answer stands while the probe is asked again.
    is_running: bool = True
    failure: str | None = "it has yet to answer"
    # One that may be hanging is not waited for again.
    has_failed: bool = False


class Probe(Place):
    kind = "probe"
    pace = QuestionPace(1.0, 10.0)

    def __init__(self, url: URL) -> None:
        typed = url.database or ""
        self._program = str(Path(shutil.which(typed) or typed).absolute())
        self.label = f"probe:{typed}"
        if fault := self._fault():
            raise Invalid(fault)
        self._processes = ThreadPoolExecutor(PROCESSES_AT_ONCE, "probe")
        # By run id and look. An answer to an earlier look says nothing of what the run has started since.
        self._questions: dict[tuple[int, int], _Question] = {}

    def check(self) -> list[str]:
        if fault := self._fault():
            raise Trouble(fault)
        return []

    def survey(self, runs: Sequence[Run]) -> Survey:
        return queries(query(str(run.id), "", 0, [run.app_name]) for run in runs if self._is_running(run))

    def end(self, session: Session) -> bool:
        return False

    def _is_running(self, run: Run) -> bool:
        question = self._question_about(run)
        if not question.pending:
            question.pending = self._processes.submit(
                probes.says_running, [self._program], TIMEOUT_SECONDS, _environment(run)
            )
            if not question.has_failed:
                wait([question.pending], PATIENCE_SECONDS)
        if question.pending.done():
            answer, question.pending = question.pending, None
            try:
                question.is_running, question.failure, question.has_failed = answer.result(), None, False
            except probes.NoAnswer as cause:
                question.failure, question.has_failed = secrets.masked_sentence(str(cause)), True
        if question.failure:
            raise Trouble(question.failure)
        return question.is_running

    def _question_about(self, run: Run) -> _Question:
        assert run.settlement
        now = time.monotonic()
        self._questions = {
            key: each for key, each in self._questions.items() if now - each.wanted_at < _FORGOTTEN_SECONDS
        }
        question = self._questions.setdefault((run.id, run.settlement.look), _Question(now))
        question.wanted_at = now
        return question

    def _fault(self) -> str | None:
        if not Path(self._program).is_file():
            return f"the probe {self._program} is not a file. Give a program's path, with no arguments"
        if not os.access(self._program, os.X_OK):
            return f"the probe {self._program} is not executable. Run chmod +x on it"
        return None


def _environment(run: Run) -> dict[str, str]:
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
        "LOCKD_NAME": run.name,
        "LOCKD_GUID": run.guid,
        "LOCKD_RUN_ID": str(run.id),
        "LOCKD_TOKEN": str(run.token),
        "LOCKD_APP_NAME": run.app_name,
        "LOCKD_HOST": run.host,
        "LOCKD_PID": str(run.pid or ""),
    }
