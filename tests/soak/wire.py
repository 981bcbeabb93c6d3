"""A TCP relay on loopback whose connections can be cut."""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit


class Wire(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream_url):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream = ("127.0.0.1", urlsplit(upstream_url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.is_up = True
        self.sockets = set()

    def cut(self):
        for connection in self.sockets.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        if not self.server.is_up:
            return
        with contextlib.suppress(OSError), socket.create_connection(self.server.upstream) as far:
            self.server.sockets.add(self.request)
            replies = threading.Thread(target=_pump, args=(far, self.request), daemon=True)
            replies.start()
            _pump(self.request, far)
            replies.join()
        self.server.sockets.discard(self.request)


def _pump(source, sink):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def wire_to(upstream_url) -> Iterator[Wire]:
    with Wire(upstream_url) as wire:
        threading.Thread(target=wire.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield wire
        finally:
            wire.shutdown()
            wire.cut()
