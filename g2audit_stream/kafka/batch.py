"""One batch of one topic's messages, and its commit."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter

import numpy as np

from g2audit_stream.core.events import Events, Routes
from g2audit_stream.core.order import kafka_route
from g2audit_stream.core.sides import Form, Side
from g2audit_stream.formats.events.decode import Decoded
from g2audit_stream.formats.events.parse import Loss, Rejected
from g2audit_stream.kafka import provisos
from g2audit_stream.kafka.exports import LATE_MS
from g2audit_stream.kafka.faust_consumer import Fetched, Message, Partition, StalePositions
from g2audit_stream.kafka.outputs import Rejection
from g2audit_stream.logs import log
from g2audit_stream.pipeline import commit as auditor
from g2audit_stream.store.head import Head, Lost, Position
from g2audit_stream.store.store import Store

# From values, keys and timestamps.
Decoder = Callable[[Sequence[bytes | None], Sequence[bytes | None], Sequence[int]], Decoded]

_TIED = (
    "two events for one record or entity came through two partitions with one timestamp, so "
    "their order is unknown: give all producers one partitioner, or give events a version"
)
_LATE = (
    "timestamps are older than their messages' arrival, so --as-of may have skipped events: "
    "begin the next export while a worker runs"
)


@dataclass(frozen=True)
class Batch:
    topic: str
    side: Side
    fetches: Sequence[Fetched]
    decoded: Decoded
    events: Events
    form: Form | None  # as its own events show it

    def rejections(self, reasons: Mapping[int, str]) -> Iterable[Rejection]:
        firsts = [0, *accumulate(len(fetched.messages) for fetched in self.fetches)]
        for index, reason in sorted(reasons.items()):
            which = bisect_right(firsts, index) - 1
            fetched = self.fetches[which]
            message = fetched.messages[index - firsts[which]]
            yield Rejection(self.topic, fetched.partition, message, reason)


def decode_messages(decoder: Decoder, messages: Sequence[Message]) -> Decoded:
    return decoder(
        [message.value for message in messages],
        [message.key for message in messages],
        [message.timestamp or 0 for message in messages],
    )


def decode(cursor: "Cursor", topic: str, fetches: Sequence[Fetched], decoder: Decoder) -> Batch:
    messages = [message for fetched in fetches for message in fetched.messages]
    decoded = decode_messages(decoder, messages)
    events = Events(decoded.events, _routes(cursor, topic, fetches))
    return Batch(
        topic, cursor.topics[topic].side, fetches, decoded, events, provisos.form_of(decoded)
    )


def _routes(cursor: "Cursor", topic: str, fetches: Sequence[Fetched]) -> Routes:
    number = list(cursor.topics).index(topic)  # no topic ever leaves the head
    former = cursor.topics[topic].read_before(cursor.topics[topic].id)
    routes, lengths = [], []
    for fetched in fetches:
        reached = former[fetched.partition].offset if fetched.partition in former else 0
        reread = bisect_left(fetched.messages, reached, key=attrgetter("offset"))
        routes += [kafka_route(number, fetched.partition)] * 2
        lengths += [reread, len(fetched.messages) - reread]
    return Routes(np.repeat(routes, lengths), np.repeat([True, False] * len(fetches), lengths))


class Cursor:
    """Where this worker's next commit begins, in each of its partitions."""

    def __init__(self, head: Head, partitions: Iterable[Partition]) -> None:
        self.topics = head.topics
        self.faults: dict[Partition, str] = {}  # the partitions that cannot be read further
        try:
            self.offsets = {(t, p): head.topics[t].positions[p].offset for t, p in partitions}
        except KeyError:
            raise StalePositions from None

    def check(self, head: Head) -> None:
        """Another worker, a load or a rollback may have moved the stored positions."""
        if Cursor(head, self.offsets).offsets != self.offsets or any(
            head.topics[topic].epoch != self.topics[topic].epoch for topic, _ in self.offsets
        ):
            raise StalePositions


def commit(
    store: Store,
    cursor: Cursor,
    batch: Batch,
    reject: Callable[[list[Rejection]], None],
    on_sent: Callable[[], object],
    *,
    backlog: bool = False,
) -> None:
    """State, totals and positions change together, or none does.

    In a `backlog` the worker's other partitions count as being read: their turn will come.
    """
    ends = {(batch.topic, fetched.partition): fetched.end for fetched in batch.fetches}

    def work(draft: auditor.PendingCommit) -> list[Lost]:
        head, sequence = draft.head, draft.head.sequence
        draft.on_sent = on_sent
        # 1. The stored positions must be where this batch begins. They move to its end.
        cursor.check(head)
        positions, side = head.topics[batch.topic].positions, head.sides[batch.side]
        for fetched in batch.fetches:
            at = positions[fetched.partition]
            if at.offset != fetched.start:
                raise StalePositions
            at.offset = fetched.end
        # 2. Read what its events touch, and tally the change.
        rejections = list(batch.rejections(_take(draft, batch, cursor.topics[batch.topic].form)))
        # 3. Kafka has every rejected message before we move past it.
        if rejections:
            reject(rejections)
        head.rejected += len(rejections)
        # 4. Note the progress, and any doubt that the batch casts on the figures.
        for topic, partition in (cursor.offsets if backlog else ends).keys() - cursor.faults.keys():
            head.topics[topic].positions[partition].read_at = draft.now
        lost_before = len(side.lost)
        for lost in _losses(rejections):
            side.lose(lost)
        if draft.tied:
            side.lose(Lost(topic=batch.topic, reason=_TIED))
        if any([_is_late(positions[each.partition], each) for each in batch.fetches]):  # noqa: C419
            side.lose(Lost(topic=batch.topic, reason=_LATE))
        head.sequence = sequence + 1  # one commit, whether or not it moved a record
        return side.lost[lost_before:]

    # 5. Write it all, on condition that nobody has committed since step 1.
    for lost in auditor.commit(store, work, len(batch.events.rows)):
        log.error("Load the %s side again: in topic %s, %s", batch.side, lost.topic, lost.reason)
    cursor.offsets |= ends


def _take(draft: auditor.PendingCommit, batch: Batch, earlier_form: Form | None) -> Rejected:
    """Apply the events whose provisos are met. Gives the reason for each rejected message."""
    topic, side = draft.head.topics[batch.topic], draft.head.sides[batch.side]
    topic.form, side_form = batch.form or topic.form or earlier_form, side.form
    unmet = provisos.unmet(
        batch.decoded,
        (topic.form, side_form),
        len(topic.positions),
        lambda records: draft.tables.records(records)[batch.side].is_not_null(),
    )
    events = batch.events
    if unmet:
        events = events.with_rows(provisos.without(events.rows, unmet))
    refused = draft.take(batch.side, events)
    if batch.form is None:
        side.form = side_form  # tombstones with bare keys decide nothing
    return unmet | batch.decoded.rejected | refused


def _losses(rejections: Sequence[Rejection]) -> Iterator[Lost]:
    """One range for each partition and reason."""
    offsets = defaultdict(list)
    for each in rejections:
        if isinstance(each.reason, Loss):
            offsets[each.topic, each.partition, str(each.reason)].append(each.message.offset)
    for (topic, partition, reason), own in offsets.items():
        yield Lost(topic=topic, partition=partition, start=own[0], end=own[-1] + 1, reason=reason)


def _is_late(at: Position, fetched: Fetched) -> bool:
    """The first message that arrives after reading began puts the timestamps to the test."""
    if not (unproven := at.unproven):
        return False
    first = next((each for each in fetched.messages if each.offset >= unproven.offset), None)
    if first is None:
        return False
    at.unproven = None
    return (first.timestamp or 0) < unproven.since - LATE_MS
