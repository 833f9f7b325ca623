"""One batch of one topic's messages, and its commit."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter

import numpy as np

from g2audit_stream import times
from g2audit_stream.core.assign import Events, Routes, kafka_route
from g2audit_stream.core.sides import Form, Side
from g2audit_stream.formats.events.decode import Decoded
from g2audit_stream.formats.events.parse import Loss
from g2audit_stream.kafka import provisos
from g2audit_stream.kafka.decoding import Decoder
from g2audit_stream.kafka.exports import LATE_MS
from g2audit_stream.kafka.faust_consumer import Fetched, Partition, StalePositions
from g2audit_stream.kafka.marks import End
from g2audit_stream.kafka.offsets import log_losses
from g2audit_stream.kafka.outputs import Rejection
from g2audit_stream.pipeline.commit import Delivery, PendingCommit, commit
from g2audit_stream.settings import TopicSettings
from g2audit_stream.store.schema import Head, Lost, Position, RunState
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables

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
    form: Form | None  # the form of most of its events, if any shows one
    run_gap: int | None

    def rejections(self, reasons: Mapping[int, str], withheld: bool) -> Iterable[Rejection]:
        firsts = [0, *accumulate(len(fetched.messages) for fetched in self.fetches)]
        for index, reason in sorted(reasons.items()):
            which = bisect_right(firsts, index) - 1
            fetched = self.fetches[which]
            message = fetched.messages[index - firsts[which]]
            yield Rejection(self.topic, fetched.partition, message, reason, withheld)


def decode(
    cursor: "Cursor", topic: TopicSettings, fetches: Sequence[Fetched], decoder: Decoder
) -> Batch:
    messages = [message for fetched in fetches for message in fetched.messages]
    decoded = decoder(messages, lambda: cursor.attributes)
    events = Events(decoded.events, _routes(cursor, topic.name, fetches))
    events.number(cursor.seed)
    form = provisos.form_of(decoded)
    return Batch(topic.name, topic.side, fetches, decoded, events, form, topic.run_gap)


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
        self.topics, self.seed = head.topics, head.seed
        self.attributes = head.attributes.names  # the attributes that decoding keeps
        self.faults: dict[Partition, str] = {}  # the partitions that cannot be read further
        try:
            self.offsets = {(t, p): head.topics[t].positions[p].offset for t, p in partitions}
        except KeyError:
            raise StalePositions from None

    def check(self, head: Head, offsets: Mapping[Partition, int]) -> None:
        """Another worker, a load or a rollback may have moved the stored positions."""
        if head.attributes.names != self.attributes:
            raise StalePositions
        if Cursor(head, offsets).offsets != offsets or any(
            head.topics[topic].epoch != self.topics[topic].epoch for topic, _ in offsets
        ):
            raise StalePositions


class KafkaDelivery(Delivery):
    """A batch to commit. It begins at the cursor, or where an uncommitted `previous` batch ends.

    In a `backlog` the worker's other partitions count as being read: their turn will come.
    """

    def __init__(
        self,
        cursor: Cursor,
        batch: Batch,
        reject: Callable[[list[Rejection]], None],
        sent: Callable[[], object],
        backlog: bool = False,
        previous: "KafkaDelivery | None" = None,
    ) -> None:
        super().__init__(batch.side, batch.events)
        self.cursor, self.batch, self.reject, self.sent = cursor, batch, reject, sent
        self.backlog, self.begins = backlog, previous.ends if previous else cursor.offsets
        self.ends: dict[Partition, int] = self.begins | {
            (batch.topic, each.partition): each.end for each in batch.fetches
        }

    def commit(self, store: Store, following: Delivery | None = None) -> None:
        commit(store, self, following)
        self.cursor.offsets = self.ends
        log_losses(self.side, self._lost)

    def advance(self, head: Head, now: int) -> None:
        self.cursor.check(head, self.begins)
        for fetched in self.batch.fetches:
            at = head.topics[self.batch.topic].positions[fetched.partition]
            if at.offset != fetched.start:
                raise StalePositions
            at.offset = fetched.end
        _follow_run(self.batch, head, now)

    def admit(self, tables: Tables) -> Events:
        batch, events = self.batch, self.events
        topic = tables.head.topics[batch.topic]
        topic.form = batch.form or topic.form or self.cursor.topics[batch.topic].form
        self._side_form = tables.head.sides[batch.side].form
        self._unmet = provisos.unmet(
            batch.decoded,
            (topic.form, self._side_form),
            len(topic.positions),
            lambda records: tables.named_records(records)[batch.side].is_not_null(),
        )
        return (
            events.with_rows(provisos.without(events.rows, self._unmet)) if self._unmet else events
        )

    def settle(self, pending: PendingCommit, tied: int) -> None:
        batch, cursor, head = self.batch, self.cursor, pending.head
        positions, side = head.topics[batch.topic].positions, head.sides[batch.side]
        if batch.form is None:
            side.form = self._side_form  # tombstones with bare keys decide nothing
        reasons = self._unmet | batch.decoded.rejected | pending.refused
        rejections = list(batch.rejections(reasons, withheld=bool(cursor.attributes)))
        if rejections:
            self.reject(rejections)
        head.rejected += _count_new(rejections, positions)
        read = {(batch.topic, fetched.partition) for fetched in batch.fetches}
        for topic, partition in (
            cursor.offsets.keys() if self.backlog else read
        ) - cursor.faults.keys():
            head.topics[topic].positions[partition].read_at = pending.now
        lost_before = len(side.lost)
        for lost in _losses(rejections):
            side.lose(lost)
        if tied:
            side.lose(Lost(topic=batch.topic, reason=_TIED))
        if any([_is_late(positions[each.partition], each) for each in batch.fetches]):  # noqa: C419
            side.lose(Lost(topic=batch.topic, reason=_LATE))
        self._lost = side.lost[lost_before:]

    def on_sent(self) -> None:
        self.sent()


def _follow_run(batch: Batch, head: Head, now: int) -> None:
    """Note how the arriving run ends. `barrier` has begun any that is marked."""
    if batch.run_gap and len(batch.events.rows):
        run = head.run or head.begin_run(RunState(name=times.iso(now), source="gap", until={}), now)
        if run.source in ("gap", "load"):  # a load's --as-of may lie before a night's events
            run.topic, run.gap = batch.topic, batch.run_gap
    marked = (message for fetched in batch.fetches for message in fetched.marked)
    for _, mark in End.among(marked, head.topics[batch.topic]):
        if head.run and head.run.mark == mark.id and head.run.until is None:
            head.run.until, head.run.expected = mark.offsets, mark.records


def _count_new(rejections: Sequence[Rejection], positions: Mapping[int, Position]) -> int:
    """Count those outside their partition's span of earlier rejections, and widen that span."""
    offsets, new = defaultdict(list), 0
    for each in rejections:
        offsets[each.partition].append(each.message.offset)
    for partition, own in offsets.items():
        at = positions[partition]
        start, end = at.rejected or (own[0], own[0])
        new += sum(not start <= offset < end for offset in own)
        at.rejected = min(start, own[0]), max(end, own[-1] + 1)
    return new


def _losses(rejections: Sequence[Rejection]) -> Iterator[Lost]:
    """One range for each partition and reason."""
    offsets = defaultdict(list)
    for each in rejections:
        if isinstance(each.reason, Loss):
            offsets[each.topic, each.partition, str(each.reason)].append(each.message.offset)
    for (topic, partition, reason), own in offsets.items():
        yield Lost(topic=topic, partition=partition, start=own[0], end=own[-1] + 1, reason=reason)


def _is_late(at: Position, fetched: Fetched) -> bool:
    """Whether the first message after reading began is stamped too early to trust timestamps."""
    if not (unproven := at.unproven):
        return False
    first = next((each for each in fetched.messages if each.offset >= unproven.offset), None)
    if first is None:
        return False
    at.unproven = None
    return (first.timestamp or 0) < unproven.since - LATE_MS
