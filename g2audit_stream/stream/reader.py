"""Read an audit's topics: fetch, decode, commit, and after any doubt begin again from Redis."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from g2audit_stream import housekeeping
from g2audit_stream.errors import AuditError, Loading, Unavailable
from g2audit_stream.logs import Trouble, log
from g2audit_stream.settings import Settings, TopicSettings
from g2audit_stream.store.store import Store
from g2audit_stream.stream import batch, positions
from g2audit_stream.stream.batch import Batch, Cursor, Decoder
from g2audit_stream.stream.cluster import Cluster, connected
from g2audit_stream.stream.outputs import Outputs, Rejection, outputs
from g2audit_stream.stream.seam import Displaced, Feed, Fetched, feeding
from g2audit_stream.stream.topics import check_topics, decoder_for

T = TypeVar("T")

BATCH_WEIGHT = 32_000
# Each of these messages costs calls to the engine, and one failure repeats them all.
_INFO_BATCH_WEIGHT = 2000
_CHECK_SECONDS = 1.0
# Batches begin at least so far apart. Back to back, their fixed cost would take a whole core.
_PACE_SECONDS = 0.035
# For a broker to answer a fetch. The larger the backlog, the more a full batch is worth.
_ANSWER_SECONDS, _ANSWER_SECONDS_PER_ROW = 0.005, 2e-6
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 1.0


class Reader:
    def __init__(
        self,
        store: Store,
        topics: Sequence[TopicSettings],
        decoders: Mapping[str, Decoder],
        cluster: Cluster,
        feed: Feed,
        out: Outputs | None,
    ) -> None:
        self.outputs = out
        self.joined = False
        self._store, self._topics, self._decoders = store, topics, decoders
        self._cluster, self._feed = cluster, feed
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(2, "batch")  # one decodes while the other commits
        self._room = _INFO_BATCH_WEIGHT if any(t.engine for t in topics) else BATCH_WEIGHT
        self._trouble = Trouble("The stream")
        self._pause = _FIRST_PAUSE_SECONDS
        self._cursor: Cursor | None = None
        self._kept: set[tuple[str, int, int]] = set()  # rejected, sent, and not yet committed

    async def run(self) -> None:
        """Until cancelled. The commit in flight is then finished."""
        try:
            while True:
                try:
                    await self._read(await self._resume())
                except (Displaced, Loading):
                    pass
                except AuditError as error:
                    if not self.joined and not isinstance(error, Unavailable):
                        raise
                    self._trouble.report(error)
                await asyncio.sleep(self._pause)
                self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        finally:
            self._threads.shutdown(wait=False)
            await self._mirror()

    async def watch(self) -> None:
        """Off the hot path: notice what happens to the topics, and tell others where we are."""
        trouble = Trouble("Measuring lag")
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            with trouble.survived(), suppress(Loading):
                await positions.settle(self._store, self._cluster, self._topics)
                await self._mirror()

    async def _resume(self) -> Cursor:
        """Redis alone says where to read."""
        store = self._store
        await asyncio.to_thread(housekeeping.make_again_if_lost, store)
        partitions = await self._feed.join()
        head = await positions.settle(store, self._cluster, self._topics, backlog=True)
        cursor = Cursor(head, partitions)
        await self._feed.seek(cursor.offsets)
        if not self._cursor or self._cursor.offsets.keys() != partitions:
            log.info("Reading audit %s. Partitions here: %d", store.audit, len(partitions))
        self._cursor, self.joined = cursor, True
        return cursor

    async def _read(self, cursor: Cursor) -> None:
        committing: asyncio.Future[None] = self._loop.create_future()
        committing.set_result(None)
        sent = asyncio.Event()
        sent.set()
        on_sent = partial(self._loop.call_soon_threadsafe, sent.set)
        due = 0.0
        try:
            while True:
                await asyncio.sleep(due - time.monotonic())
                # Reading would compete with the last batch's tally. It is free while Redis writes.
                await sent.wait()
                due = time.monotonic() + _PACE_SECONDS
                fetches = await self._gather(committing)
                batches = await self._decode(cursor, fetches)
                await asyncio.shield(committing)
                sent.clear()
                committing = self._in_thread(self._commit, cursor, batches, on_sent)
                committing.add_done_callback(lambda _: sent.set())
        finally:
            with suppress(Displaced, AuditError):
                await committing

    async def _gather(self, committing: asyncio.Future[None]) -> list[Fetched]:
        """All that has arrived, up to a batch. It is empty after a second with no message."""
        fetches: list[Fetched] = []
        idle_at = time.monotonic() + _CHECK_SECONDS
        while not fetches and time.monotonic() < idle_at:
            if committing.done():
                committing.result()  # a failure ends the read at once
            fetches = await self._feed.fetch(self._room, 0.1)
        # That answer has waited since the last batch. Taking it asked for what came later.
        taken = sum(fetched.weight for fetched in fetches)
        if fetches and taken < self._room:
            patience = _ANSWER_SECONDS + taken * _ANSWER_SECONDS_PER_ROW
            fetches += await self._feed.fetch(self._room - taken, patience)
        return fetches

    async def _decode(self, cursor: Cursor, fetches: Sequence[Fetched]) -> list[Batch]:
        batches = []
        for topic in self._topics:
            name = topic.name
            if own := [fetched for fetched in fetches if fetched.topic == name]:
                decoded, described = await asyncio.gather(
                    self._in_thread(batch.decode, name, topic.side, own, self._decoders[name]),
                    self._cluster.describe(name),
                )
                # A fetch goes by name, so it could have met a topic that was made again.
                if described.id != cursor.topics[name].id:
                    raise Displaced
                batches.append(decoded)
        return batches

    def _commit(
        self, cursor: Cursor, batches: Sequence[Batch], on_sent: Callable[[], object]
    ) -> None:
        if not batches:
            cursor.check(self._store.head())  # to notice a load or a rollback when idle
        for each in batches:
            batch.commit(self._store, cursor, each, self._reject, on_sent)
            self._kept.clear()
        self._pause = _FIRST_PAUSE_SECONDS
        self._trouble.clear()

    def _reject(self, rejections: list[Rejection]) -> None:
        new = [each for each in rejections if each.place not in self._kept]
        if new and self.outputs:
            asyncio.run_coroutine_threadsafe(self.outputs.reject(new), self._loop).result()
            self._kept.update(each.place for each in new)

    async def _mirror(self) -> None:
        if self._cursor:
            await self._feed.mirror(dict(self._cursor.offsets))

    def _in_thread(self, work: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return self._loop.run_in_executor(self._threads, work, *arguments)


@asynccontextmanager
async def reading(settings: Settings, store: Store) -> AsyncIterator[Reader]:
    """Anything wrong with the set-up is raised here, before the reader runs."""
    check_topics(settings)
    topics = settings.topics
    async with AsyncExitStack() as stack:
        decoders = {topic.name: decoder_for(topic, stack) for topic in topics}
        cluster = await stack.enter_async_context(connected(settings))
        for topic in topics:
            await cluster.describe(topic.name)
        await asyncio.to_thread(store.create)
        with suppress(Unavailable):  # the reader waits these out
            await positions.settle(store, cluster, topics, backlog=True)
        out = None
        if settings.kafka_outputs:
            out = await stack.enter_async_context(outputs(cluster, store.audit))
        feed = await stack.enter_async_context(feeding(cluster, f"g2audit.{store.audit}", decoders))
        yield Reader(store, topics, decoders, cluster, feed, out)
