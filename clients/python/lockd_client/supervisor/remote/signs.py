"""The signs of remote work that a lookout sees as it looks. None of their sockets is ever copied."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from lockd_client.supervisor.pace import Pace
from lockd_client.supervisor.processes import tree
from lockd_client.supervisor.processes.tree import now
from lockd_client.supervisor.remote import clients, launchers
from lockd_client.supervisor.sockets import kernel
from lockd_client.supervisor.sockets.kernel import Ends
from lockd_client.supervisor.sockets.proof import LONGEST_ALERT_BYTES, Traffic
from lockd_shared.remote import CLIENT, HIDDEN, LAUNCHER, REQUEST

# A web API answers sooner than this, and a query that is worth a lease takes longer.
UNANSWERED_SECONDS = 2.0
# Bytes that were sent more recently than this may be a goodbye, and not a request.
_WAITED_SECONDS = 0.3
_SHORTEST_REST_SECONDS, _REST_PER_SAMPLE = 0.4, 500
# Its last counts can come this long after a socket was closed.
_CLOSING_SECONDS = 1.0
_MOST_SIGNS = 200
# These programs keep no idle connection, so a quiet one is waiting for its answer even if the server spoke
# last. Under TLS 1.3 the server often has, since its session tickets cross the first request.
_NEVER_IDLE = ("curl", "wget")


@dataclass
class RemoteSign:
    kind: str
    place: str
    pid: int
    # From when it counts, and when it was last seen.
    since: float
    seen_at: float
    was_abandoned: bool = False


@dataclass
class _Web:
    ends: Ends
    pid: int
    kinds: set[str]
    sure_kinds: set[str]
    # If so, its requests are followed as a database's are.
    may_be_database: bool
    # Set while a request awaits its answer, with what had been received before that.
    request: RemoteSign | None = None
    received: int = 0
    # Its counts as the kernel destroyed it.
    final: Traffic | None = None


class RemoteSigns:
    def __init__(self) -> None:
        # Processes whose loaded libraries are no evidence. An Airflow task has loaded whatever its DAG's file
        # imports.
        self.distrusted: set[int] = set()
        self._signs: dict[tuple[object, ...], RemoteSign] = {}
        self._launchers: dict[int, tuple[RemoteSign, launchers.ExitWatch]] = {}
        self._web: dict[int, _Web] = {}
        self._samples, self._sample_at = Pace(_REST_PER_SAMPLE, _SHORTEST_REST_SECONDS), 0.0

    @property
    def signs(self) -> list[RemoteSign]:
        requests = (each.request for each in self._web.values() if each.request)
        return [*self._signs.values(), *(each for each in requests if each.seen_at >= each.since)]

    @property
    def awaits_answers(self) -> bool:
        return any(each.request for each in self._web.values())

    def note(self, kind: str, place: str, pid: int, used_at: float) -> RemoteSign:
        key = (kind, place, pid)
        # Taken out and put back, so that the dict stays in the order in which they were last noted.
        sign = self._signs.pop(key, RemoteSign(kind, place, pid, used_at, used_at))
        self._signs[key] = sign
        sign.seen_at = max(sign.seen_at, used_at)
        if len(self._signs) > _MOST_SIGNS:
            # Keep only the latest sign of each sort. It says all that the earlier ones did.
            latest = {(each.kind, each.place, each.was_abandoned): key for key, each in self._signs.items()}
            self._signs = {key: self._signs[key] for key in list(latest.values())[-_MOST_SIGNS // 2 :]}
        return sign

    def note_processes(self, pids: Collection[int], hidden: Collection[int]) -> None:
        for pid in hidden:
            self.note(HIDDEN, tree.name(pid) or "a program", pid, now())
        for pid in self._launchers.keys() - set(pids):
            sign, its_exit = self._launchers.pop(pid)
            sign.was_abandoned = its_exit.was_killed()
        for pid in pids:
            if pid in self._launchers:
                self._launchers[pid][0].seen_at = now()
            elif launchers.launches(pid, name := tree.name(pid)):
                self._launchers[pid] = self.note(LAUNCHER, name, pid, now()), launchers.ExitWatch(pid)

    def note_web_connection(
        self, inode: int, ends: Ends, pid: int, traffic: Traffic | None, may_be_database: bool
    ) -> None:
        if tree.name(pid) == "ssh":
            return
        kinds = clients.kinds_of(pid, ends[1][1], trusts_libraries=pid not in self.distrusted)
        self._web[inode] = _Web(ends, pid, kinds, clients.sure_kinds(pid, ends[1][1]), may_be_database)
        self._sample(self._web[inode], traffic)

    def note_closings(self, closings: dict[Ends, Traffic | None]) -> None:
        for web in self._web.values():
            web.final = closings.get(web.ends) or web.final

    def follow(self, held: Collection[int], is_urgent: bool) -> None:
        for inode, web in list(self._web.items()):
            if inode not in held and self._is_done_with(web):
                del self._web[inode]
            elif inode in held and web.request:
                web.request.seen_at = now()
        if self._web and (is_urgent or now() >= self._sample_at):
            began, rows = time.thread_time(), kernel.table().tcp
            for inode, web in self._web.items():
                if inode in held:
                    row = rows.get(web.ends)
                    self._sample(web, row.traffic if row and row.state == kernel.ESTABLISHED else None)
            self._samples.note(time.thread_time() - began)
            self._sample_at = now() + self._samples.rest_seconds

    def forget(self, seen_before: float) -> None:
        self._signs = {key: each for key, each in self._signs.items() if each.seen_at >= seen_before}

    def _sample(self, web: _Web, traffic: Traffic | None) -> None:
        used_at = now() - traffic.sent_seconds_ago if traffic else now()
        for kind in web.kinds:
            self.note(CLIENT, kind, web.pid, used_at)
        if traffic and not web.may_be_database and _awaits_answer(web.pid, traffic):
            place = "{}:{}".format(*web.ends[1])
            quiet_since = max(used_at, now() - traffic.received_seconds_ago)
            web.request = RemoteSign(REQUEST, place, web.pid, quiet_since + UNANSWERED_SECONDS, now())
            web.received = traffic.received
        else:
            web.request = None

    def _is_done_with(self, web: _Web) -> bool:
        """Its client has closed it, perhaps by being killed."""
        if (request := web.request) is None:
            return True
        row = None if web.final else kernel.lookup(web.ends)
        final = web.final or (row.traffic if row and not row.inode else None)
        was_answered = final is not None and final.received - web.received > LONGEST_ALERT_BYTES
        if was_answered:
            self._signs.pop((REQUEST, request.place, request.pid), None)
            return True
        had_waited = (
            final is not None and request.seen_at - request.since >= _WAITED_SECONDS - UNANSWERED_SECONDS
        )
        if had_waited or request.seen_at >= request.since:
            sign = self.note(REQUEST, request.place, request.pid, request.seen_at)
            sign.since, sign.was_abandoned = request.since, sign.was_abandoned or had_waited
        for kind in web.sure_kinds if had_waited else ():
            self.note(CLIENT, kind, web.pid, request.seen_at).was_abandoned = True
        return final is not None or now() - request.seen_at >= _CLOSING_SECONDS


def _awaits_answer(pid: int, traffic: Traffic) -> bool:
    if not traffic.sent:
        return False
    return (
        traffic.spoke_last or not traffic.received or (not traffic.unread and tree.name(pid) in _NEVER_IDLE)
    )
