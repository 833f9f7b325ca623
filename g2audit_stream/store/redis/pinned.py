"""One Redis connection, for pipelines of large commands."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, repeat
from typing import Any

import hiredis

from g2audit_stream.store.redis.connection import Server

Command = tuple[str | bytes | int | float, ...]

_WRITE_BYTES = 2**14
_READERS = 32


class PinnedConnection:
    """Never reconnects, so all that it reads and writes meets one run of one server."""

    def __init__(self, connection: Any, server: Server, key: str) -> None:
        self._connection, self._server, self._key = connection, server, key
        self.is_on_disk = server.is_on_disk
        self._unread: deque[deque[Any]] = deque()  # for each reply that is due, where it belongs

    def send(self, commands: Iterable[Command | bytes]) -> Iterator[Any]:
        """Large commands leave as they are made. The result gives each reply once, as it comes."""
        replies: deque[Any] = deque()
        sent, unsent = 0, bytearray()
        for command in commands:
            # Bytes are packed already. redis-py's own packing costs two to three times as much.
            unsent += command if isinstance(command, bytes) else hiredis.pack_command(command)  # type: ignore[arg-type]
            sent += 1
            if len(unsent) > _WRITE_BYTES:
                self._connection.send_packed_command([unsent], check_health=False)
                unsent = bytearray()
        if unsent:
            self._connection.send_packed_command([unsent], check_health=False)
        self._unread.extend(repeat(replies, sent))

        def receive() -> Iterator[Any]:
            for _ in range(sent):
                while not replies:
                    self._unread.popleft().append(self._connection.read_response())
                yield replies.popleft()

        return receive()

    @property
    def awaits_replies(self) -> bool:
        return bool(self._unread)

    def pipeline(self, commands: Iterable[Command | bytes]) -> list[Any]:
        return list(self.send(commands))

    def call(self, *command: str | bytes | int | float) -> Any:
        return self.pipeline([command])[0]

    def read_together(self, commands: Iterable[Command | bytes]) -> Iterator[Any]:
        """Like `send`, over many connections, since Kvrocks waits for its disk a read at a time.

        They run after all that this one has sent, and before all that it will send. So a WATCH
        covers them, and if they meet another run of the server, this one's next command fails.
        """
        if self.awaits_replies:
            self.call("PING")
        reads = list(commands)
        step = len(reads) // _READERS + 1
        with ExitStack() as stack:
            answers = [
                stack.enter_context(pinned(self._server, self._key)).send(reads[at : at + step])
                for at in range(0, len(reads), step)
            ]
            return iter([*chain.from_iterable(answers)])

    def atomically(
        self,
        commands: Iterable[Command | bytes],
        on_sent: Callable[[], object] = lambda: None,
        on_partial: Callable[[], object] = lambda: None,
    ) -> list[Any] | None:
        """The replies, or None if a watched key has changed and nothing was done.

        Neither Redis nor Kvrocks rolls back. `on_partial` runs if only some commands failed.
        """
        answers = self.send(chain([("MULTI",)], commands, [("EXEC",)]))
        on_sent()
        replies: list[Any] | None = list(answers)[-1]
        if errors := [reply for reply in replies or () if isinstance(reply, Exception)]:
            if len(errors) < len(replies or ()):
                on_partial()
            raise errors[0]
        return replies

    def now(self) -> int:
        """Redis's clock, which all workers share."""
        return milliseconds(self.call("TIME"))


def milliseconds(time: list[bytes]) -> int:
    """From the reply to TIME."""
    return int(time[0]) * 1000 + int(time[1]) // 1000


@contextmanager
def pinned(server: Server, key: str) -> Iterator[PinnedConnection]:
    with server.guard(key):
        pool = server.node(key).connection_pool
        connection: Any = pool.get_connection()
        try:
            yield (made := PinnedConnection(connection, server, key))
            if made.awaits_replies:  # the connection's next user would take them for its own
                connection.disconnect()
        except BaseException:
            connection.disconnect()  # replies may be unread, and keys watched
            raise
        finally:
            pool.release(connection)
