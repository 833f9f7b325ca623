"""The head: an audit's totals, Kafka positions and commit token, in one JSON value."""

import secrets
from typing import Self

import orjson
from pydantic import BaseModel, Field

from g2audit_stream.audit.sides import SIDES, Drawing, Form, Side
from g2audit_stream.audit.totals import Totals
from g2audit_stream.errors import AuditError

FORMAT = 1


def unique() -> str:
    """A counter would repeat after a rollback or a failover."""
    return secrets.token_hex(8)


class Position(BaseModel):
    offset: int  # the next to read
    target: int | None = None  # where the backlog ended at the last start or load, once known


class Start(BaseModel):
    """Where a partition's log begins, and since when workers have seen it begin there."""

    offset: int
    since: int


class Topic(BaseModel):
    side: Side
    id: str | None = None  # Kafka's, which tells a topic from one made again under its name
    epoch: str | None = None  # new whenever reading begins afresh, where offsets may repeat
    positions: dict[int, Position] = {}
    # These two outlive a load, and show whether events since its export may be gone.
    starts: dict[int, Start] = {}
    remade_at: int | None = None


class Lost(BaseModel):
    """Events that can no longer be read: offsets from `start` up to `end`, where known."""

    topic: str
    partition: int | None = None
    start: int | None = None
    end: int | None = None
    reason: str


class SideState(BaseModel):
    generation: str = Field(default_factory=unique)  # of the keys that outlive the other side
    form: Form | None = None
    loaded_at: int | None = None
    as_of: int | None = None  # where reading starts, for a topic with no positions
    lost: list[Lost] = []


class Sample(BaseModel):
    drawing: Drawing
    labelled_at: int | None = None


class Head(BaseModel):
    format: int = FORMAT
    token: str = Field(default_factory=unique)
    sequence: int = 0
    generation: str = Field(default_factory=unique)
    totals: Totals = Totals()
    sides: dict[Side, SideState] = Field(default_factory=lambda: {s: SideState() for s in SIDES})
    sample: Sample | None = None
    topics: dict[str, Topic] = {}
    events: int = 0
    rejected: int = 0
    last_event_at: int | None = None  # when it was committed
    taps: list[str] = []  # see `picture`

    @classmethod
    def parse(cls, stored: bytes, audit: str) -> Self:
        fields = orjson.loads(stored)
        if fields.get("format") != FORMAT:
            raise AuditError(
                f"audit {audit} is stored in format {fields.get('format')}, and this release "
                f"reads format {FORMAT}: run the release that wrote it, or a later one"
            )
        return cls.model_validate(fields)

    @property
    def labelled_at(self) -> int | None:
        return self.sample.labelled_at if self.sample else None

    def topics_of(self, side: Side) -> list[Topic]:
        return [topic for topic in self.topics.values() if topic.side == side]
