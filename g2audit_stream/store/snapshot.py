"""A snapshot: the figures at one commit, and how far they can be trusted."""

from dataclasses import dataclass
from typing import Literal

from g2audit_stream import times
from g2audit_stream.audit.scores import Figures, figures
from g2audit_stream.audit.sides import Drawing, Side
from g2audit_stream.store.commit import LOADER
from g2audit_stream.store.estimates import current_estimate
from g2audit_stream.store.head import Head
from g2audit_stream.store.link import milliseconds
from g2audit_stream.store.store import Store
from g2audit_stream.store.workers import Ends, Workers, heartbeat_keys

Status = Literal["live", "catching_up", "stalled", "loading", "incomplete"]


@dataclass(frozen=True)
class LostRange:
    side: Side
    topic: str
    partition: int | None
    start: int | None
    end: int | None
    reason: str


@dataclass(frozen=True)
class Stream:
    events: int
    rejected: int
    lag: int | None  # in offsets; null unless a worker is reading Kafka
    last_event_age: float | None  # in seconds
    positions: dict[str, dict[str, int]]
    lost: list[LostRange]
    reason: str | None = None  # why the audit is stalled


@dataclass(frozen=True)
class _Moment:
    audit: str
    sequence: int
    time: str
    status: Status


@dataclass(frozen=True)
class Snapshot(Figures, _Moment):
    generation: str  # changes with each load, freeze and repair
    sample: Drawing | None
    stream: Stream


def read_snapshot(store: Store, *, swapped: bool = False, exact: bool = False) -> Snapshot:
    """`swapped` judges the prior side against the newer. For `exact`, see `current_estimate`."""
    keys = store.keys
    with store.link() as link:
        notes = ("MGET", keys.head, keys.turn, *heartbeat_keys(keys))
        (stored, turn, *seen), clock = link.pipeline([notes, ("TIME",)])
    now = milliseconds(clock)
    head = store.parse_head(stored)
    estimated = None if swapped else current_estimate(store, head, now, exact=exact)
    if estimated and store.head().generation != head.generation:
        return read_snapshot(store, exact=exact)  # a load took the sample away as it was read
    workers = Workers.parse(*seen)
    return Snapshot(
        audit=store.audit,
        sequence=head.sequence,
        time=times.iso(now),
        status=_status(head, (turn or b"").decode(), workers),
        **vars(figures(head.totals.swapped() if swapped else head.totals, estimated)),
        generation=head.generation,
        sample=head.sample.drawing if head.sample else None,
        stream=_stream(head, workers.ends, now),
    )


def _status(head: Head, turn: str, workers: Workers) -> Status:
    if turn.startswith(LOADER) and turn != LOADER + head.generation:
        return "loading"
    if any(side.lost for side in head.sides.values()):
        return "incomplete"
    if workers.ends is None:
        # Nobody reads the topics. Only a worker that was started without them says that is meant.
        return "catching_up" if head.topics and not workers.without_kafka else "live"
    for name in workers.ends.keys() & head.topics.keys():
        positions = head.topics[name].positions.values()
        if not positions or any(at.target is None or at.offset < at.target for at in positions):
            return "catching_up"
    return "live"


def _stream(head: Head, ends: Ends | None, now: int) -> Stream:
    positions = {
        name: {str(partition): at.offset for partition, at in topic.positions.items()}
        for name, topic in head.topics.items()
    }
    behind = (
        max(0, end - positions.get(name, {}).get(partition, end))
        for name, partitions in (ends or {}).items()
        for partition, end in partitions.items()
    )
    last = head.last_event_at
    return Stream(
        events=head.events,
        rejected=head.rejected,
        lag=None if ends is None else sum(behind),
        last_event_age=None if last is None else max(0, now - last) / 1000,
        positions=positions,
        lost=[
            LostRange(side, **lost.model_dump())
            for side, state in head.sides.items()
            for lost in state.lost
        ],
    )
