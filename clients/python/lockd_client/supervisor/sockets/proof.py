"""What a connection's traffic shows, and when its end is proof that no statement runs on. It has no I/O.

Counts of bytes mislead in two ways. A notice looks like an answer, and a healthy client's goodbye looks like
a request that nobody answered. And a hang-up may be a pooler's or a proxy's, with the statement running on.
"""

from enum import Enum, auto
from typing import NamedTuple

# Bytes that were sent more recently than this may be a goodbye, which a server answers by hanging up.
GOODBYE_SECONDS = 0.2
# A database hangs up together with its last answer. After this much silence, a proxy has timed out.
SILENCE_SECONDS = 0.8
# A server that spoke this recently may be sending notice after notice.
_CHATTY_SECONDS = 1.0
_LONGEST_GOODBYE_BYTES = 100
# The closing alert of TLS 1.3 and of TLS 1.2. The kernel counts a hang-up as one more byte.
_ALERT_BYTES = (24, 31)
_ALERT_AND_HANG_UP_BYTES = (24, 25, 31, 32)
LONGEST_ALERT_BYTES = _ALERT_AND_HANG_UP_BYTES[-1]
_TLS_ALERT, _TLS_DATA = b"\x15\x03\x03", b"\x17\x03\x03"
# In PostgreSQL's protocol, with no TLS.
_NOTICE, _READY = b"N\0", b"Z\0\0\0\x05"


class Traffic(NamedTuple):
    """A socket's counts at one moment, in bytes, from the client's side."""

    sent: int
    received: int
    unread: int
    sent_seconds_ago: float
    received_seconds_ago: float
    spoke_last: bool

    @property
    def read(self) -> int:
        return self.received - self.unread


class Words(Enum):
    """What a server has sent that its client never read."""

    NONE = auto()
    NOTICE = auto()
    # Perhaps the answer, and perhaps a notice that we cannot read.
    SOME = auto()
    ANSWER = auto()


def words_in(data: bytes) -> Words:
    if (
        not data
        or data.startswith(_TLS_ALERT)
        or (data.startswith(_TLS_DATA) and len(data) == _ALERT_BYTES[0])
    ):
        return Words.NONE
    if data[:-1].endswith(_READY):
        return Words.ANSWER
    return Words.NOTICE if data.startswith(_NOTICE) else Words.SOME


class Conversation:
    """Whether a client has had the answer to what it asked, going by samples of its traffic."""

    def __init__(self) -> None:
        # The latest sample from when both sides were still there.
        self.last: Traffic | None = None
        # A sample from a moment when a request is known to have been waiting.
        self._asked: Traffic | None = None

    def note(self, traffic: Traffic, client_waits: bool = False) -> None:
        """The client has the socket, and the server has not hung up."""
        has_stood = traffic.spoke_last and traffic.sent_seconds_ago >= GOODBYE_SECONDS
        if has_stood or client_waits or self._has_asked_more(traffic):
            self._asked = traffic
        self.last = traffic

    def may_be_saying_goodbye(self, traffic: Traffic | None, is_cut_short: bool) -> bool:
        """The client has gone. A goodbye brings a hang-up by itself, and until that is overdue we wait."""
        if traffic and traffic.spoke_last and not self.is_unanswered(traffic):
            if traffic.sent_seconds_ago < GOODBYE_SECONDS:
                return True
            if is_cut_short:
                self._asked = traffic
        return False

    def is_unanswered(self, traffic: Traffic | None = None) -> bool:
        if (traffic := traffic or self.last) is None:
            return False
        if self._has_asked_more(traffic):
            return True
        if self._asked is None:
            return False
        heard = traffic.read - self._asked.read
        # An answer in the clear can be as long as an alert, but the goodbye that follows it is shorter.
        is_only_alert = (
            heard in _ALERT_AND_HANG_UP_BYTES and traffic.sent - self._asked.sent >= _ALERT_BYTES[0]
        )
        return heard <= 1 or is_only_alert

    def left_a_request(
        self, final: Traffic | None, lingered_seconds: float, is_gone: bool, is_cut_short: bool
    ) -> bool:
        """Return whether the client left a request unanswered, on a socket of which we have no copy."""
        if final:
            # A client closes its socket together with its goodbye.
            was_kept_open = self.last is not None and self.last.spoke_last and self.last.sent == final.sent
            is_overdue = was_kept_open or lingered_seconds >= GOODBYE_SECONDS
            was_no_goodbye = is_cut_short and final.spoke_last and is_overdue
            return was_no_goodbye or self.is_unanswered(final)
        # The answer may have come since the last sample.
        return self.is_unanswered() and (lingered_seconds >= SILENCE_SECONDS or (is_gone and is_cut_short))

    def was_cut(self, traffic: Traffic, is_closed_both_ways: bool, is_polled: bool) -> bool:
        """The server's side ended it with no word, and the client let go. Return whether it was waiting."""
        if self.last is None:
            return False
        said, heard = traffic.sent - self.last.sent, traffic.received - self.last.received
        if said not in (0, *_ALERT_BYTES) or heard > 1:
            return False
        if self.last.spoke_last:
            # Had that been a goodbye, its answer would be a hang-up and not a reset.
            return heard == 0
        # The client, or a supervisor inside the job, may have been the first to hang up. And an event loop
        # lets go of an idle connection at once too.
        return not (is_polled or (is_closed_both_ways and (said, heard) == (0, 1)))

    def ended_with_words(self, traffic: Traffic) -> bool:
        """Return whether the last sample fell between the server's last words and its hang-up."""
        last = self.last
        had_just_spoken = last and not last.spoke_last and last.received_seconds_ago < GOODBYE_SECONDS
        return bool(had_just_spoken) and traffic.received_seconds_ago < SILENCE_SECONDS

    def has_said_more(self, traffic: Traffic) -> bool:
        """Return whether the client has spoken since its last answer, as a healthy one says goodbye."""
        is_quiet_since = self.last is not None and traffic.read - self.last.read <= 1
        return traffic.spoke_last or (
            is_quiet_since and self.last is not None and traffic.sent > self.last.sent
        )

    def _has_asked_more(self, traffic: Traffic) -> bool:
        if self.last is None or traffic.read - self.last.read > 1:
            return False
        said = traffic.sent - self.last.sent
        # Only TLS's alert can follow a goodbye, so whatever else was followed by more was a request.
        return said > _LONGEST_GOODBYE_BYTES or (self.last.spoke_last and said not in (0, *_ALERT_BYTES))


class ServerHangUp(NamedTuple):
    """How a server's side ended a connection that we could follow to its end."""

    # The client never had the answer to its last request.
    was_unanswered: bool
    # A notice may have hidden a request: the client was waiting, or it was killed and the server was slow.
    was_suspect: bool
    last_words: Words
    # They came too long before the hang-up to have been the end of the statement.
    followed_silence: bool


def hang_up_proves(hang_up: ServerHangUp) -> bool:
    if hang_up.last_words is Words.NONE:
        return not (hang_up.was_unanswered or hang_up.was_suspect)
    if hang_up.last_words is Words.SOME:
        return not hang_up.followed_silence
    return hang_up.last_words is Words.ANSWER


class Vanishing(NamedTuple):
    """How a socket with no process, and no copy, went. Any byte from the server resets it, even a notice."""

    lingered_seconds: float
    # The server hung up with no byte before that.
    was_orderly: bool
    said_goodbye: bool
    is_cut_short: bool
    last: Traffic | None


def vanishing_proves(vanishing: Vanishing) -> bool:
    """The client seemed to have had its answer. Return whether its server behaved as an idle one does."""
    if not vanishing.is_cut_short:
        return vanishing.said_goodbye or vanishing.was_orderly or vanishing.lingered_seconds < SILENCE_SECONDS
    if vanishing.was_orderly:
        return vanishing.lingered_seconds < SILENCE_SECONDS
    was_chatty = vanishing.last is None or vanishing.last.received_seconds_ago < _CHATTY_SECONDS
    return vanishing.lingered_seconds < GOODBYE_SECONDS and (vanishing.said_goodbye or not was_chatty)
