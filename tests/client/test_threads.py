import queue
import signal

from lockd_client.link import threads


def blocked():
    return signal.pthread_sigmask(signal.SIG_BLOCK, ())


def test_a_thread_is_born_with_its_signals_blocked(monkeypatch):
    """One that blocked them for itself could take a fatal signal before it had first run."""
    before, at_birth = blocked(), queue.SimpleQueue()
    monkeypatch.setattr("_thread.start_new_thread", lambda *_: at_birth.put(blocked()))
    threads.start(lambda: None)
    assert {signal.SIGHUP, signal.SIGTERM, signal.SIGCHLD} <= at_birth.get_nowait()
    assert blocked() == before
