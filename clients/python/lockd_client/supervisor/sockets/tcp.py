"""A TCP connection to a database.

    held by the work ──> let go ──> draining, if we have a copy ──> closed or unknown
                                └─> an orphan, if we have none  ──┘

Once a socket has no process, the kernel drops it after a minute, or at any notice from the server. So where
the system allows, we keep a copy. When the work lets go, we hang up our half and read it to its end.
"""

import socket
import struct
from contextlib import suppress
from typing import Any

from lockd_client.supervisor.processes.tree import now
from lockd_client.supervisor.sockets import kernel, proof
from lockd_client.supervisor.sockets.connections import NEWS_SECONDS, DatabaseConnection, Scene
from lockd_client.supervisor.sockets.descriptors import RawSocket, SocketPlace, adopted, unread_bytes
from lockd_client.supervisor.sockets.draining import Draining
from lockd_client.supervisor.sockets.evidence import Peer
from lockd_client.supervisor.sockets.kernel import Ends, Tcp
from lockd_client.supervisor.sockets.proof import Conversation, ServerHangUp, Traffic, Vanishing, Words

# A client that was waiting for an answer closes its socket this soon after the server's side has.
_REACTION_SECONDS = 0.3
# A server that has not acknowledged our hang-up by then is out of reach.
_ACKNOWLEDGE_SECONDS = 5.0
# The kernel forgets an orphan a little before its time, as we measure that.
_EARLY_SECONDS = 3
_ABORT_ON_CLOSE = struct.pack("ii", 1, 0)
_SERVER_IS_THERE = (kernel.ESTABLISHED, *kernel.HALF_CLOSED)


class TcpConnection(DatabaseConnection):
    def __init__(self, ends: Ends, row: Tcp, place: SocketPlace | None, peer: Peer) -> None:
        super().__init__(row.inode, place, "{}:{}".format(*ends[1]))
        self.ends = ends
        self.may_stay_silent = peer in (Peer.MYSQL, Peer.PRESUMED)
        # An orphan may be another program's. With no address, it is not enough for lockd to end a session.
        self.client = f"{ends[0][0] if row.inode else ''}:{ends[0][1]}"
        # Its counts when its client had done with it. With no copy, the lookout brings these.
        self.final: Traffic | None = None
        self._conversation = Conversation()
        self._draining: Draining | None = None
        self._has_spoken = row.traffic is None
        self._is_polled = place is not None and place.is_polled
        self._is_held_elsewhere = False
        # When we saw that the server's side had hung up first, and that the work had let go.
        self._hung_up_at: float | None = None
        self._let_go_at: float | None = None
        self._lingered_seconds = 0.0
        self._note_use(row.traffic)

    def __getstate__(self) -> dict[str, Any]:
        """For a process that inherits the copy's descriptor."""
        return vars(self) | {"copy": self.copy and self.copy.fileno()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, copy=state["copy"] and adopted(state["copy"]))

    @property
    def counts(self) -> bool:
        return self._has_spoken

    @property
    def is_held(self) -> bool:
        return (self.place is not None or self._is_held_elsewhere) and not self._draining

    @property
    def is_unanswered(self) -> bool:
        return self._conversation.is_unanswered(self.final)

    @property
    def request(self) -> int | None:
        if (last := self._conversation.last) is None:
            return 0 if self.is_awaited else None
        is_unanswered = last.spoke_last or self._conversation.is_unanswered()
        if not self.is_awaited and (
            not is_unanswered or (last.unread and self._unread_words(last) is not Words.NOTICE)
        ):
            return None
        # Such a client is known to wait, whatever notices it reads, until it sends again.
        return last.sent if self.is_awaited or self.has_client_program else last.read

    def follow(self, scene: Scene) -> None:
        if self.place and not self._draining:
            self._follow_held(self.place, scene)
        elif self.copy and (self._draining or not scene.view.hidden):
            self._follow_copy(self.copy)
        else:
            # A process that we cannot look into may have it, so it is not ours to hang up.
            self.drop_copy()
            self._follow_orphan()

    def _follow_held(self, place: SocketPlace, scene: Scene) -> None:
        row = self._sample()
        self._is_polled, self.pid = place.is_polled, place.pid
        if row is None or row.state not in _SERVER_IS_THERE:
            self._hung_up_at = self._hung_up_at or now()
            if now() - self._hung_up_at >= _REACTION_SECONDS:
                traffic = row and row.traffic
                hang_up = ServerHangUp(
                    self._conversation.is_unanswered(traffic),
                    self.is_awaited,
                    self._unread_words(traffic),
                    False,
                )
                self._conclude(proof.hang_up_proves(hang_up))
            return
        self.seen_at = now()
        if row.state == kernel.ESTABLISHED and row.traffic:
            self._conversation.note(row.traffic, self.is_awaited or self._client_waits())
        # A copy would keep it in the job's epoll set after the job had closed it.
        is_harmless = not place.is_polled or scene.is_stopping or self._conversation.is_unanswered()
        if not (self.counts and is_harmless):
            self.drop_copy()
        elif scene.may_copy and not self.copy:
            self.copy = scene.view.copy(self.inode, place)
        if self.is_abandoned:
            self._follow_abandoned(row)

    def _follow_abandoned(self, row: Tcp) -> None:
        """Hanging up at once would lose the answer that a pooler is yet to pass on."""
        words = self._unread_words(row.traffic)
        if words is Words.ANSWER:
            self._conclude(is_proven=True)
        elif self.copy and (words is Words.SOME or row.traffic is None):
            self._draining = Draining(self.copy)

    def _follow_copy(self, copy: RawSocket) -> None:
        began, row = now(), self._sample()
        assert row
        self._let_go_at = self._let_go_at or began
        if not self._draining:
            if row.state not in _SERVER_IS_THERE:
                self._hung_up_at = self._hung_up_at or began
            elif copy.getsockopt(socket.SOL_SOCKET, socket.SO_LINGER, 8) == _ABORT_ON_CLOSE:
                # The job meant its server to see a reset.
                self._conclude(is_proven=not self._conversation.is_unanswered(row.traffic))
                return
            elif self._conversation.may_be_saying_goodbye(row.traffic, self.is_cut_short):
                return
            self._draining = Draining(copy)
        # Before reading, which would look as if the client had.
        self.final = self.final or row.traffic
        if not self._draining.has_ended(copy):
            self._note_lingering(began - self._let_go_at)
            return
        if self._only_relay_vouches() and not self.is_cut_short and began - self._let_go_at < NEWS_SECONDS:
            return
        followed_silence = self._draining.followed_silence
        was_cut = self._hung_up_at is not None and self._was_cut(row.state == kernel.CLOSED)
        was_suspect = was_cut or (self.is_cut_short and (followed_silence or self._only_relay_vouches()))
        hang_up = ServerHangUp(self.is_unanswered, was_suspect, self._draining.last_words, followed_silence)
        self._conclude(proof.hang_up_proves(hang_up))

    def _follow_orphan(self) -> None:
        began, row = now(), kernel.lookup(self.ends)
        self._is_held_elsewhere = row is not None and row.inode != 0 and row.state == kernel.ESTABLISHED
        if row and self._is_held_elsewhere:
            self.seen_at = now()
            self._note_use(row.traffic)
            if row.traffic:
                self._conversation.note(row.traffic)
            return
        self._let_go_at = self._let_go_at or began
        self.final = self.final or (row and row.traffic)
        self._note_use(self.final)
        if row and row.state in kernel.HALF_CLOSED:
            self._note_lingering(began - self._let_go_at)
            is_out_of_reach = row.state == kernel.FIN_WAIT1
            longest = _ACKNOWLEDGE_SECONDS if is_out_of_reach else kernel.orphan_seconds() - _EARLY_SECONDS
            if self._lingered_seconds >= longest or (
                not self.may_stay_silent and self._left_a_request(is_gone=False)
            ):
                self._conclude(is_proven=False)
        # One that never spoke, or that no process of the work was seen to have, is not waited for.
        elif not (self.counts and self.inode):
            self._conclude(is_proven=True)
        # Its last counts can come a moment after it has gone.
        elif self.final or began - self._let_go_at >= NEWS_SECONDS:
            self._conclude(
                self._vanishing_proves(was_orderly=row is not None and row.state == kernel.TIME_WAIT)
            )

    def _left_a_request(self, is_gone: bool) -> bool:
        if not self.inode:
            return False
        return self._conversation.left_a_request(
            self.final, self._lingered_seconds, is_gone, self.is_cut_short
        )

    def _vanishing_proves(self, was_orderly: bool) -> bool:
        was_reset = not (was_orderly or self._lingered_seconds)
        if self._left_a_request(is_gone=True) or (was_reset and self._was_cut(is_closed_both_ways=False)):
            return False
        if self.is_cut_short and self.final and self._only_relay_vouches():
            return False
        last = self.final or self._conversation.last
        return proof.vanishing_proves(
            Vanishing(self._lingered_seconds, was_orderly, self._said_goodbye(), self.is_cut_short, last)
        )

    def _said_goodbye(self) -> bool:
        return self.final is not None and self._conversation.has_said_more(self.final)

    def _only_relay_vouches(self) -> bool:
        """Return whether the only sign of the end is a pooler's hang-up, which comes even in mid statement.

        What a killed client last read proves nothing either, since it may have been a notice.
        """
        return self.is_relay and not self._said_goodbye()

    def _was_cut(self, is_closed_both_ways: bool) -> bool:
        # A job that is told to stop may end its own session, as dbt does.
        if self.final is None or (self.is_cut_short and self._conversation.ended_with_words(self.final)):
            return False
        return self._conversation.was_cut(self.final, is_closed_both_ways, self._is_polled)

    def _note_lingering(self, seconds: float) -> None:
        self.seen_at, self._lingered_seconds = now(), seconds
        # A server with nothing to do would have hung up by now.
        self.may_stay_silent &= seconds < proof.SILENCE_SECONDS

    def _sample(self) -> Tcp | None:
        row = kernel.about(self.copy, unread_bytes(self.copy)) if self.copy else kernel.lookup(self.ends)
        self._note_use(row and row.traffic)
        return row

    def _note_use(self, traffic: Traffic | None) -> None:
        if traffic:
            # The kernel counts a hang-up as one byte.
            self._has_spoken |= traffic.received > 1 and traffic.sent > 0
            if traffic is not self.final and not self._draining:
                self.used_at = now() - traffic.sent_seconds_ago

    def _unread_words(self, traffic: Traffic | None) -> Words:
        if self.copy:
            with suppress(OSError):
                return proof.words_in(self.copy.recv(1 << 16, socket.MSG_PEEK | socket.MSG_DONTWAIT))
            return Words.NONE
        return Words.SOME if traffic and traffic.unread > proof.LONGEST_ALERT_BYTES else Words.NONE
