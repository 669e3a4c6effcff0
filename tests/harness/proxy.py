import socket
import threading
import time
from contextlib import suppress

from tests.harness.waiting import free_port


class Proxy:
    """A TCP link that can go silent, lag, or lose the server's replies."""

    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", free_port()))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = []
        self.silent = False
        self.delay_seconds = 0
        # Replies that hold these bytes are lost, along with their connection.
        self.lose_replies_with = None
        self.replies_lost = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        _close(*sockets)

    def close(self):
        _close(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                # Before a pump or a cut can close either, which would raise here and end this loop.
                for each in (near, far):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    threading.Thread(
                        target=self._pump, args=(source, sink, source is far), daemon=True
                    ).start()

    def _pump(self, source, sink, is_reply):
        # A connection that has lost bytes stays silent for good, as behind a firewall that forgot it.
        dead = False
        with suppress(OSError):
            while data := source.recv(65536):
                dead = dead or self.silent
                if is_reply and self.lose_replies_with and self.lose_replies_with in data:
                    self.replies_lost += 1
                    break
                if not dead:
                    time.sleep(self.delay_seconds)
                    sink.sendall(data)
        _close(source, sink)


def _close(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
