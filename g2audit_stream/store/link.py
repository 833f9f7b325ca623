"""One Redis connection, for pipelines of large commands."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import hiredis

from g2audit_stream.store.connection import Server

Command = tuple[str | bytes | int | float, ...]


class Link:
    """Never reconnects, so all that it reads and writes meets one run of one server."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._unread: deque[tuple[int, list[Any]]] = deque()

    def send(self, commands: Iterable[Command | bytes]) -> Callable[[], list[Any]]:
        """Each command leaves as soon as it is made. Call the result to wait for the replies."""
        sent = 0
        for command in commands:
            # Bytes are packed already. redis-py's own packing costs two to three times as much.
            packed = command if isinstance(command, bytes) else hiredis.pack_command(command)  # type: ignore[arg-type]
            self._connection.send_packed_command([packed], check_health=False)
            sent += 1
        replies: list[Any] = []
        self._unread.append((sent, replies))

        def receive() -> list[Any]:
            while len(replies) < sent:
                count, earliest = self._unread.popleft()
                earliest.extend(self._connection.read_response() for _ in range(count))
            return replies

        return receive

    def pipeline(self, commands: Iterable[Command | bytes]) -> list[Any]:
        return self.send(commands)()

    def call(self, *command: str | bytes | int | float) -> Any:
        return self.pipeline([command])[0]

    def atomically(
        self, commands: Iterable[Command | bytes], on_sent: Callable[[], object] = lambda: None
    ) -> list[Any] | None:
        """The replies, or None if a watched key has changed and nothing was done."""

        def transaction() -> Iterator[Command | bytes]:
            yield ("MULTI",)
            yield from commands
            yield ("EXEC",)
            on_sent()

        replies: list[Any] | None = self.pipeline(transaction())[-1]
        for reply in replies or ():
            if isinstance(reply, Exception):
                raise reply
        return replies

    def now(self) -> int:
        """Redis's clock, which all workers share."""
        seconds, microseconds = self.call("TIME")
        return int(seconds) * 1000 + int(microseconds) // 1000


@contextmanager
def link(server: Server, key: str) -> Iterator[Link]:
    with server.guard():
        pool = server.node(key).connection_pool
        connection: Any = pool.get_connection()
        try:
            yield Link(connection)
        except BaseException:
            connection.disconnect()  # replies may be unread, and keys watched
            raise
        finally:
            pool.release(connection)
