"""A TCP proxy in front of Redis, which can lose the reply to a commit."""

import socket
import threading
import time
from contextlib import suppress

from tests.servers import HOST, free_port


class LossyProxy:
    """While `to_lose` is positive, commits of records reach Redis and their replies do not."""

    def __init__(self, port):
        self._upstream = (HOST, port)
        self._listener = socket.create_server((HOST, free_port()))
        self.url = f"redis://{HOST}:{self._listener.getsockname()[1]}"
        self.to_lose = self.lost = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with client, suppress(OSError), socket.create_connection(self._upstream) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            muted = threading.Event()
            threading.Thread(target=_replies, args=(server, client, muted), daemon=True).start()
            try:
                self._requests(client, server, muted)
            finally:
                _hang_up(client, server)

    def _requests(self, client, server, muted):
        writes_records = False
        while data := client.recv(2**16):
            if b"\r\nMULTI\r\n" in data:
                writes_records = False
            writes_records |= b":records\r\n" in data
            if self.to_lose > 0 and writes_records and data.endswith(b"\r\nEXEC\r\n"):
                self.to_lose -= 1
                muted.set()
                server.sendall(data)
                time.sleep(0.2)
                self.lost += 1
                return
            server.sendall(data)


def _replies(server, client, muted):
    with suppress(OSError):
        while data := server.recv(2**16):
            if not muted.is_set():
                client.sendall(data)
    _hang_up(client)


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
