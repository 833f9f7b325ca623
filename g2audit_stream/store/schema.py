"""An audit's head: the one JSON value that holds its totals, Kafka positions and other state."""

import secrets
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple, Self, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from g2audit_stream.core.scores import Outcomes
from g2audit_stream.core.sides import SIDES, Drawing, Form, Side
from g2audit_stream.core.totals import Totals
from g2audit_stream.errors import Outdated, Unreadable

T = TypeVar("T")

FORMAT = 2
_OVERTAKEN = 5  # unfinished runs that the head holds, until one ends

_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)  # each is slow to build


def unique() -> str:
    """A random token. A counter would repeat after a rollback or a failover."""
    return secrets.token_hex(8)


def parsed(kind: type[T], stored: bytes) -> T:
    """A dataclass, from the JSON in which it is stored."""
    value: T = _adapter(kind).validate_json(stored)
    return value


class _Stored(BaseModel):
    # A later release may add fields within a format, and this one must write them back.
    model_config = ConfigDict(extra="allow")


class Start(_Stored):
    """An offset, and since when workers have seen it."""

    offset: int
    since: int


class Position(_Stored):
    offset: int  # the next to read
    read_at: int = 0  # when it last moved, or waited only for its turn in a backlog
    # The partition's end when reading began, if only timestamps said what an export had seen.
    unproven: Start | None = None
    # From the first rejected offset to past the last. A load keeps it, for the replay.
    rejected: tuple[int, int] | None = None


class Former(_Stored):
    """The furthest that a topic had been read when its side was loaded."""

    id: str
    positions: dict[int, Position]


class Topic(_Stored):
    side: Side
    id: str | None = None  # Kafka's, which tells a topic from one made again under its name
    former_id: str | None = None  # its stand-in, from before its brokers gave ids
    epoch: str | None = None  # new whenever reading begins afresh, where offsets may repeat
    positions: dict[int, Position] = {}
    detached: bool = False  # the audit is meant to go on without it
    # These outlive a load. They show what is read again, and whether events may be gone.
    former: Former | None = None
    starts: dict[int, Start] = {}  # where each partition's log begins
    remade_at: int | None = None
    form: Form | None = None  # of its latest events. It outlives a load, unlike its side's.
    marks: list[str] = []  # the ids of the latest runs that have begun

    @property
    def was_read(self) -> bool:
        """Whether a worker has ever found it in Kafka."""
        return bool(self.id or self.former)

    def has_read(self, offsets: Mapping[int, int]) -> bool:
        """Whether each partition has been read up to its offset."""
        read = {partition: at.offset for partition, at in self.positions.items()}
        return all(read.get(partition, 0) >= offset for partition, offset in offsets.items())

    def read_before(self, topic_id: str | None) -> dict[int, Position]:
        """The former positions, unless the topic has been made again since."""
        return self.former.positions if self.former and self.former.id == topic_id else {}

    def start_afresh(self) -> None:
        if self.id:
            ranked = [*self.read_before(self.id).items(), *self.positions.items()]
            ranked.sort(key=lambda each: each[1].offset)
            self.former = Former(id=self.id, positions=dict(ranked))
        self.id, self.positions, self.marks = None, {}, []


class Lost(_Stored):
    """Events that can no longer be read: offsets from `start` up to `end`, where known."""

    topic: str
    partition: int | None = None
    start: int | None = None
    end: int | None = None
    reason: str


class SideState(_Stored):
    generation: str = Field(default_factory=unique)  # of the keys that outlive the other side
    form: Form | None = None
    loaded_at: int | None = None
    matches_only: bool = False  # its file left out the records that matched nothing
    as_of: int | None = None  # where reading starts, for a topic with no positions
    lost: list[Lost] = []
    crossings: int = 0  # events that followed one for their record from another partition

    def lose(self, lost: Lost) -> None:
        """Keep one range for each partition and reason, so that the head stays small."""
        for old in self.lost:
            if (old.topic, old.partition, old.reason) == (lost.topic, lost.partition, lost.reason):
                old.end = max(filter(None, (old.end, lost.end)), default=None)
                return
        self.lost.append(lost)


class Sample(_Stored):
    drawing: Drawing
    labelled_at: int | None = None


class Baseline(_Stored):
    """The first load of the prior side's grouping, which loading the same again leaves as it is."""

    generation: str
    loaded_at: int | None


LogGap = Literal["limits", "load", "repair", "migration"]


class LoggedLoad(NamedTuple):
    """The entries of a load, whose blocks are under the name of the generation that it made."""

    first: int
    end: int
    generation: str


class LogState(_Stored):
    """The extent of the change log, and its limits, which every writer then applies alike."""

    first: int = 1
    next: int = 1
    last_wide: int = 0  # the latest entry of this generation that changed a wide entity
    bytes: int = 0  # ever written
    kept: int = 0  # of those bytes, the ones not yet trimmed
    moves: int = 0  # ever written
    held: int = 0  # of those moves, the ones not yet trimmed
    most_records: int = 0  # that the audit has had
    # From this entry and this time on, no move is missing. `gap` says why earlier ones are.
    whole_from: int = 1
    whole_since: int = 0
    gap: LogGap = "limits"
    priors_from: int = 1  # a load may have replaced the prior entities of earlier entries
    loads: list[LoggedLoad] = []
    rewrites: int = 0  # of blocks, to forget records
    size: int | None = None  # in bytes, if it is set
    age: int = 7 * 86_400_000


class KeptAttributes(_Stored):
    names: list[str] = []  # in the order of a stored row's values
    links: dict[str, str] = {}  # templates, by data source


class LabelState(_Stored):
    version: str = ""  # names the key of the labels as they were given; empty with none
    revision: str = ""  # changes with them, and with each verdict on one
    revised: Outcomes = Outcomes()  # what all those changes added to the labels' outcomes


RunSource = Literal["load", "kafka", "http", "gap"]


class RunState(_Stored):
    """One complete result of the engine."""

    name: str
    source: RunSource
    removes: bool = False  # the records that it lacks leave the side
    matches_only: bool = False  # it makes the side so, as a load of its file would
    topic: str | None = None
    mark: str | None = None  # the id in its Kafka headers
    # It has all come once its topic is read up to `until`, and has been quiet for any `gap`.
    until: dict[int, int] | None = None
    gap: int | None = None
    expected: int | None = None  # the records that its sender counted

    number: int = 0
    began: int = 0
    event_at: int = 0
    records: int = 0
    removed: int = 0
    # It is judged against the last run that ended, so it takes these two from one it overtakes.
    first: int = 0  # of its entries in the change log
    is_first: bool = False  # the newer side was empty before it
    overtaken: list["RunState"] = []

    ended: int | None = None
    end: int | None = None  # the entry after its last
    sequence: int = 0  # of the commit that ended it
    problem: str | None = None  # why it is unfinished
    snapshot: dict[str, Any] | None = None
    change: dict[str, Any] | None = None


class Building(_Stored):
    """A generation that is being built. It counts only while its builder holds the lease."""

    generation: str
    side: Side | None  # that it replaces
    rereads: bool  # that side's topics are then read again, from before it began


class Head(_Stored):
    format: int = FORMAT
    token: str = Field(default_factory=unique)
    sequence: int = 0
    commits: int = 0  # what the counter of that name reads, unless a commit was torn
    generation: str = Field(default_factory=unique)
    buckets: int = 1  # the hashes over which each of its tables of rows is spread
    totals: Totals = Totals()
    sides: dict[Side, SideState] = Field(default_factory=lambda: {s: SideState() for s in SIDES})
    sample: Sample | None = None
    reloaded: Baseline | None = None  # the baseline, if the prior side is a repeat of it
    topics: dict[str, Topic] = {}
    events: int = 0
    rejected: int = 0
    last_event_at: int | None = None  # when it was committed
    seed: int = Field(default_factory=lambda: secrets.randbits(48))  # of the ids' numbers
    renumbered: dict[str, dict[str, int]] = {"records": {}, "prior": {}, "newer": {}}
    log: LogState = Field(default_factory=LogState)
    attributes: KeptAttributes = Field(default_factory=KeptAttributes)
    labels: LabelState = Field(default_factory=LabelState)
    journals: list[str] = []  # see `consistent_scan`
    building: Building | None = None
    run: RunState | None = None  # that is arriving
    runs: int = 0  # that have begun
    run_ended: int = 0  # the sequence of the commit that last ended one
    undone: int = 0  # the sequence of the last undo of a review

    @classmethod
    def parse(cls, stored: bytes, audit: str) -> Self:
        try:
            fields = orjson.loads(stored)
            if fields["format"] == FORMAT:
                return cls.model_validate(fields)
            is_earlier = fields["format"] < FORMAT
        except (ValueError, TypeError, KeyError):
            raise Unreadable(
                f"the totals and positions of audit {audit} are damaged: "
                "restore a backup, or delete it and load it again"
            ) from None
        stated = f"audit {audit} is stored in format {fields['format']}"
        if is_earlier:
            raise Outdated(f"{stated}: `g2audit serve`, or any command that reads it, migrates it")
        raise Unreadable(
            f"{stated}, and this release reads format {FORMAT}: "
            "run the release that wrote it, or a later one"
        )

    @property
    def labelled_at(self) -> int | None:
        return self.sample.labelled_at if self.sample else None

    @property
    def baseline(self) -> Baseline:
        prior = self.sides["prior"]
        return self.reloaded or Baseline(generation=prior.generation, loaded_at=prior.loaded_at)

    @property
    def attached(self) -> dict[str, Topic]:
        return {name: topic for name, topic in self.topics.items() if not topic.detached}

    @property
    def matches_only(self) -> list[Side]:
        return [side for side in SIDES if self.sides[side].matches_only]

    def begin_run(self, run: RunState, now: int) -> RunState:
        self.runs += 1
        run = run.model_copy(update={"number": self.runs, "began": now, "event_at": now})
        run.first, run.is_first = self.log.next, not self.totals.newer.records
        if earlier := self.run:
            run.first, run.is_first = earlier.first, earlier.is_first
            earlier.ended, earlier.end = now, earlier.first
            earlier.problem = f"run {run.number} began before all of it had come"
            run.overtaken, earlier.overtaken = [*earlier.overtaken, earlier][-_OVERTAKEN:], []
        self.run = run
        return run

    @property
    def is_run_sent(self) -> bool:
        """The arriving run waits for no message, though it may wait for its gap."""
        if self.run is None or self.run.until is None:
            return False
        return self.run.topic is None or self.topics[self.run.topic].has_read(self.run.until)

    def has_run_of(self, earlier: Self) -> bool:
        """The same run is arriving, into the same tables."""
        is_same = (self.runs, self.generation) == (earlier.runs, earlier.generation)
        return is_same and self.run is not None

    def topics_of(self, side: Side) -> list[Topic]:
        return [topic for topic in self.topics.values() if topic.side == side]
