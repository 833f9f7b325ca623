"""The review log, the marks on confirmed findings, and what an undo needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import orjson
from pydantic import BaseModel

from g2audit_stream.errors import NotFound
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.view import View

Action = Literal["accept", "confirm", "undo"]

_BASELINE = "baseline"


@dataclass(frozen=True)
class Review:
    id: int  # counts from 1
    time: str
    action: Action
    finding: str
    note: str
    records: int  # that it moved in the baseline
    baseline: str  # changes when the prior side is replaced
    undoes: int | None = None
    undone_by: int | None = None


@dataclass(frozen=True)
class Mark:
    """A confirmation, and the state of its finding then."""

    review: int
    time: str
    note: str
    digest: str
    version: str


class Reversal(BaseModel):
    """What an accept did to the baseline."""

    records: list[str]
    entities: list[str | None]  # each record's, before
    match_keys: list[str | None]
    labels: list[str]  # each record's entity after
    sizes: dict[str, int]  # of all those entities, after


class ReviewLog:
    """Writes are commands for the caller's commit."""

    def __init__(self, view: View) -> None:
        self._connection, self._baseline = view.connection, view.head.sides["prior"].generation
        self._log, self._marks, self._reversals = (
            view.store.keys.of(name) for name in ("reviews", "reviews:marks", "reviews:undo")
        )

    def length(self) -> int:
        return int(self._connection.call("LLEN", self._log))

    def between(self, first: int, last: int) -> list[Review]:
        found = (
            self._connection.call("LRANGE", self._log, first - 1, last - 1) if last >= first else []
        )
        return [Review(**orjson.loads(entry)) for entry in found]

    def get(self, number: int) -> Review:
        if not 1 <= number <= self.length():
            raise NotFound(f"there is no review {number}: `g2audit review log` lists them")
        return self.between(number, number)[0]

    def append(self, review: Review) -> Command:
        return ("RPUSH", self._log, orjson.dumps(review))

    def replace(self, review: Review) -> Command:
        return ("LSET", self._log, review.id - 1, orjson.dumps(review))

    def marks(self, findings: Sequence[str]) -> Iterator[tuple[str, Mark]]:
        """Asks now, and waits for the reply when it is read."""
        replies = self._connection.send([("HMGET", self._marks, *findings)] if findings else [])
        found = zip(findings, chain.from_iterable(replies), strict=True)
        return ((finding, Mark(**orjson.loads(mark))) for finding, mark in found if mark)

    def mark(self, finding: str, mark: Mark) -> Command:
        return ("HSET", self._marks, finding, orjson.dumps(mark))

    def unmark(self, finding: str) -> Command:
        return ("HDEL", self._marks, finding)

    def reversal(self, review: Review) -> Reversal:
        return Reversal.model_validate_json(
            self._connection.call("HGET", self._reversals, review.id)
        )

    def keep_reversal(self, review: Review, reversal: Reversal) -> Iterator[Command]:
        """Those of a replaced baseline can never be used, and go now."""
        if self._connection.call("HGET", self._reversals, _BASELINE) != review.baseline.encode():
            yield ("UNLINK", self._reversals)
        stored = reversal.model_dump_json()
        yield ("HSET", self._reversals, _BASELINE, review.baseline, review.id, stored)

    def corrected_entities(self) -> dict[str, int]:
        """The baseline's entities that accepts have changed, each with one of those reviews."""
        found = self._connection.call("HGETALL", self._reversals)
        stored = dict(zip(found[::2], found[1::2], strict=True))
        if stored.pop(_BASELINE.encode(), None) != self._baseline.encode():
            return {}
        return {
            entity: int(review)
            for review, reversal in stored.items()
            for entity in Reversal.model_validate_json(reversal).sizes
        }

    def drop_reversal(self, review: Review) -> Command:
        return ("HDEL", self._reversals, review.id)
