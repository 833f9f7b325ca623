"""One batch of one topic's messages, and its commit."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from g2audit_stream import auditor
from g2audit_stream.audit.events import Events
from g2audit_stream.audit.sides import Side
from g2audit_stream.formats.events.decode import Decoded
from g2audit_stream.store.head import Head
from g2audit_stream.store.store import Store
from g2audit_stream.stream.outputs import Rejection
from g2audit_stream.stream.seam import Displaced, Fetched, Partition

# From values, keys and timestamps.
Decoder = Callable[[Sequence[bytes | None], Sequence[bytes | None], Sequence[int]], Decoded]


@dataclass(frozen=True)
class Batch:
    topic: str
    side: Side
    fetches: Sequence[Fetched]
    events: Events
    rejected: Mapping[int, str]

    def rejections(self, reasons: Mapping[int, str]) -> Iterable[Rejection]:
        firsts = [0, *accumulate(len(fetched.messages) for fetched in self.fetches)]
        for index, reason in sorted(reasons.items()):
            which = bisect_right(firsts, index) - 1
            fetched = self.fetches[which]
            message = fetched.messages[index - firsts[which]]
            yield Rejection(self.topic, fetched.partition, message, reason)


def decode(topic: str, side: Side, fetches: Sequence[Fetched], decoder: Decoder) -> Batch:
    messages = [message for fetched in fetches for message in fetched.messages]
    decoded = decoder(
        [message.value for message in messages],
        [message.key for message in messages],
        [message.timestamp or 0 for message in messages],
    )
    return Batch(topic, side, fetches, Events(decoded.events), decoded.rejected)


class Cursor:
    """Where this worker's next commit begins, in each of its partitions."""

    def __init__(self, head: Head, partitions: Iterable[Partition]) -> None:
        self.topics = head.topics
        try:
            self.offsets = {(t, p): head.topics[t].positions[p].offset for t, p in partitions}
        except KeyError:
            raise Displaced from None

    def check(self, head: Head) -> None:
        """Another worker, a load or a rollback may have moved the stored positions."""
        if Cursor(head, self.offsets).offsets != self.offsets or any(
            head.topics[topic].epoch != self.topics[topic].epoch for topic, _ in self.offsets
        ):
            raise Displaced


def commit(
    store: Store,
    cursor: Cursor,
    batch: Batch,
    reject: Callable[[list[Rejection]], None],
    on_sent: Callable[[], object],
) -> None:
    """State, totals and positions change together, or none does."""
    ends = {(batch.topic, fetched.partition): fetched.end for fetched in batch.fetches}

    def work(draft: auditor.Draft) -> None:
        head, sequence = draft.head, draft.head.sequence
        draft.on_sent = on_sent
        # 1. The stored positions must be where this batch begins.
        cursor.check(head)
        # 2. Read what its events touch, and tally the change.
        reasons = {**batch.rejected, **draft.take(batch.side, batch.events)}
        # 3. Kafka has every rejected message before we move past it.
        if reasons:
            reject(list(batch.rejections(reasons)))
        head.rejected += len(reasons)
        # 4. Move the positions.
        for (topic, partition), end in ends.items():
            head.topics[topic].positions[partition].offset = end
        head.sequence = sequence + 1  # one commit, whether or not it moved a record

    # 5. Write it all, on condition that nobody has committed since step 1.
    auditor.commit(store, work, len(batch.events.rows))
    cursor.offsets |= ends
