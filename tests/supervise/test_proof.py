"""What counts of bytes, and the way in which a connection ends, are taken to show."""

import pytest

from lockd_client.supervisor.sockets import proof
from lockd_client.supervisor.sockets.proof import Conversation, ServerHangUp, Traffic, Vanishing, Words

IDLE = Traffic(sent=500, received=900, unread=0, sent_seconds_ago=5, received_seconds_ago=5, spoke_last=False)
WAITING = IDLE._replace(sent=560, sent_seconds_ago=1, spoke_last=True)
JUST_SPOKE = WAITING._replace(sent_seconds_ago=0.05)
READY = b"C\0\0\0\x0fINSERT 0 1\0Z\0\0\0\x05I"
NOTICE = b"N\0\0\0\x10SNOTICE\0Mhi\0\0"
ALERT = b"\x17\x03\x03\0\x13" + bytes(19)


def after(traffic, said=0, heard=0, unread=0):
    more = {"sent": traffic.sent + said, "received": traffic.received + heard + unread, "unread": unread}
    return traffic._replace(**more, sent_seconds_ago=0, spoke_last=bool(said))


@pytest.mark.parametrize(
    ("seen", "final", "is_unanswered"),
    [
        pytest.param(IDLE, after(IDLE, said=5), False, id="a goodbye"),
        pytest.param(IDLE, after(IDLE, said=51, unread=25), False, id="a goodbye under TLS"),
        pytest.param(IDLE, after(IDLE, said=300), True, id="a long request since the last look"),
        pytest.param(WAITING, WAITING, True, id="killed"),
        pytest.param(JUST_SPOKE, after(JUST_SPOKE, said=5), True, id="a young request, and then a goodbye"),
        pytest.param(JUST_SPOKE, after(JUST_SPOKE, said=24), False, id="a goodbye, and then its alert"),
        pytest.param(
            WAITING, after(WAITING, said=5, unread=1), True, id="a time-out, and a pooler's hang-up"
        ),
        pytest.param(WAITING, after(WAITING, said=24, heard=25), True, id="it read only a closing alert"),
        pytest.param(WAITING, after(WAITING, said=5, heard=24), False, id="an answer as long as an alert"),
        pytest.param(WAITING, after(WAITING, said=51, heard=44), False, id="an answer under TLS"),
        pytest.param(WAITING, after(WAITING, unread=80), True, id="bytes that it never read"),
        pytest.param(
            after(IDLE, said=5), after(IDLE, said=5, heard=1), False, id="a look between goodbye and close"
        ),
    ],
)
def test_whether_a_request_went_unanswered(seen, final, is_unanswered):
    conversation = Conversation()
    conversation.note(seen)
    assert conversation.is_unanswered(final) == is_unanswered


def test_a_notice_is_no_answer_to_a_client_that_is_seen_to_wait():
    conversation = Conversation()
    conversation.note(WAITING)
    conversation.note(after(WAITING, heard=90), client_waits=True)
    assert conversation.is_unanswered()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", Words.NONE),
        (ALERT, Words.NONE),
        (b"\x15\x03\x03\0\x1a" + bytes(26), Words.NONE),
        (NOTICE, Words.NOTICE),
        (NOTICE + READY, Words.ANSWER),
        (b"\x17\x03\x03\0\x27" + bytes(39) + ALERT, Words.SOME),
    ],
)
def test_what_a_server_has_said(data, words):
    assert proof.words_in(data) is words


@pytest.mark.parametrize(
    ("hang_up", "proves"),
    [
        pytest.param(ServerHangUp(False, False, Words.NONE, False), True, id="an idle session"),
        pytest.param(ServerHangUp(False, False, Words.NONE, True), True, id="a slow exit after a goodbye"),
        pytest.param(ServerHangUp(True, False, Words.SOME, False), True, id="bytes and the hang-up together"),
        pytest.param(
            ServerHangUp(True, False, Words.ANSWER, True), True, id="the answer, and then a slow exit"
        ),
        pytest.param(ServerHangUp(True, False, Words.NONE, False), False, id="a pooler"),
        pytest.param(ServerHangUp(True, False, Words.NOTICE, False), False, id="a notice through a pooler"),
        pytest.param(ServerHangUp(True, False, Words.NONE, True), False, id="a proxy's time-out"),
        pytest.param(
            ServerHangUp(True, False, Words.SOME, True), False, id="the same after a notice under TLS"
        ),
        pytest.param(ServerHangUp(False, True, Words.NONE, False), False, id="a cut while the client waited"),
    ],
)
def test_when_a_hang_up_is_proof(hang_up, proves):
    assert proof.hang_up_proves(hang_up) == proves


@pytest.mark.parametrize(
    ("vanishing", "proves"),
    [
        pytest.param(Vanishing(0, True, False, True, IDLE), True, id="killed while idle"),
        pytest.param(Vanishing(0, False, False, True, IDLE), True, id="the same under TLS"),
        pytest.param(Vanishing(9, False, True, False, IDLE), True, id="a slow exit after a goodbye"),
        pytest.param(Vanishing(9, False, False, True, IDLE), False, id="killed after a notice"),
        pytest.param(Vanishing(9, False, False, False, IDLE), False, id="the same, by its own script"),
        pytest.param(
            Vanishing(0, False, False, True, IDLE._replace(received_seconds_ago=0.1)),
            False,
            id="amid notices",
        ),
    ],
)
def test_what_a_socket_with_no_copy_shows_as_it_goes(vanishing, proves):
    assert proof.vanishing_proves(vanishing) == proves


@pytest.mark.parametrize(
    ("seen", "seconds_to_hang_up", "has_words"),
    [
        pytest.param(IDLE._replace(received_seconds_ago=0, unread=231), 0.03, True, id="unread last words"),
        pytest.param(IDLE._replace(received_seconds_ago=0.01), 0.05, True, id="last words that it had read"),
        pytest.param(IDLE._replace(received_seconds_ago=0), 1, False, id="a notice, and later a time-out"),
        pytest.param(IDLE, 5, False, id="an old notice"),
        pytest.param(JUST_SPOKE._replace(received_seconds_ago=0.1), 0.2, False, id="a new request"),
    ],
)
def test_a_look_can_fall_between_a_servers_last_words_and_its_hang_up(seen, seconds_to_hang_up, has_words):
    conversation = Conversation()
    conversation.note(seen)
    final = seen._replace(received=seen.received + 1, unread=0, received_seconds_ago=seconds_to_hang_up)
    assert conversation.ended_with_words(final) == has_words
