"""One finding's records: its subject's, and then the others that its neighbours hold."""

from collections.abc import Sequence

import polars as pl
from pydantic import BaseModel

from g2audit_stream.core.ids import ITEM
from g2audit_stream.core.results import anchors
from g2audit_stream.core.rosters import SPILLED
from g2audit_stream.core.sides import OTHER
from g2audit_stream.queries.findings import naming, subjects
from g2audit_stream.queries.findings.correction import ACCEPT_RECORDS
from g2audit_stream.queries.findings.models import Grid
from g2audit_stream.queries.findings.rows import Anchor, record_rows
from g2audit_stream.queries.findings.subjects import GIANT, Subject
from g2audit_stream.store.view import Entity, Record, View

_RECORDS_PER_REQUEST = 2000
_AFTER_ALL = chr(0x10FFFF)


class GridCursor(BaseModel):
    finding: str
    neighbour: str | None = None  # None while among the subject's own records
    record: str = ""  # the last one passed there


class Outline:
    """As much of a finding as fits a bounded read: all of it, unless its subject is a giant."""

    def __init__(self, view: View, subject: Subject) -> None:
        self._view, self.subject = view, subject
        entity = subject.entity
        self.records = subjects.first_records(view, entity)
        # A giant's largest cell is likely to hold one of its first records, whatever its id.
        named = {record.entity(OTHER[entity.side]) for record in self.records} - {""}
        named.update(view.roster(entity, "neighbours", GIANT))
        self.neighbours = view.neighbours(entity, sorted(named))
        self.marks = subjects.confirmations(view, [subject])

    def own_digest(self) -> str:
        return subjects.own_digest(self._view, self.subject, self.records)

    def fingerprint(self) -> str:
        """The subject's own digest, then that of all else that an accept would change: the other
        records that it moves, and a confirmation that it overrules."""
        view, entity, neighbours = self._view, self.subject.entity, self.neighbours
        if entity.degree > len(neighbours) and entity.size <= ACCEPT_RECORDS:
            neighbours = view.neighbours(entity, view.roster(entity, "neighbours", entity.degree))
        context = [
            (other.id, other.size, other.shared, other.degree, other.squares, self._members(other))
            for other in neighbours
            if other.side == "newer" or other.degree == 1
        ]
        confirmations = [mark.review for mark in self.marks.values()]
        return self.own_digest() + subjects.digest(context, confirmations)

    def anchor(self) -> Anchor:
        category, entity, *_ = self.subject
        own = [other for other in self.neighbours if category != "merged" or other.degree == 1]
        cells = self._view.cells(entity, own or self.neighbours) or {"": 0}
        least = {record.entity(OTHER[entity.side]): record.id for record in self.records[::-1]}
        columns = {
            "finding": [0] * len(cells),
            entity.side: [entity.id] * len(cells),
            OTHER[entity.side]: list(cells),
            "cell": list(cells.values()),
            "record": [least.get(other, _AFTER_ALL + other) for other in cells],
        }
        _, prior, newer = anchors(pl.DataFrame(columns)).row(0)
        return prior, newer

    def _members(self, other: Entity) -> list[str] | str:
        if other.members == SPILLED:
            return subjects.version(self._view, other)
        return sorted(other.members.split(ITEM))


def grid(view: View, subject: Subject, cursor: GridCursor, limit: int) -> Grid:
    outline = Outline(view, subject)
    records, following = _page(view, subject.entity, cursor, limit)
    members = [record.id for record in outline.records]
    keys = {key for r in outline.records for key in (r.prior_key, r.newer_key) if key}
    return Grid(
        finding=subjects.summary(view, subject, members, keys, outline.marks),
        fingerprint=outline.fingerprint(),
        records=record_rows(view, records, outline.anchor()),
        next=naming.cursor_text(following) if following else None,
    )


def _adds_records(neighbour: Entity) -> bool:
    """A prior entity that is wide has a finding of its own, where the rest of it is shown."""
    one_sided = neighbour.size > neighbour.shared
    if neighbour.side == "prior":
        return one_sided and neighbour.degree == 1
    return one_sided or neighbour.degree > 1


def _page(
    view: View, subject: Entity, start: GridCursor, limit: int
) -> tuple[list[Record], GridCursor | None]:
    sources = [subject] if start.neighbour is None else []
    names = view.roster(subject, "neighbours", GIANT, start.neighbour or "")
    resumed = [start.neighbour] if start.neighbour and start.record else []
    sources += filter(_adds_records, view.neighbours(subject, resumed + names))

    candidates, is_whole = _candidates(view, subject, sources, start, limit)
    stored = view.records({member for _, member in candidates})
    found: list[Record] = []
    at = start
    for source, member in candidates:
        record = stored.get(member)
        # The record's own row decides, since a commit may have moved it after the roster was read.
        if record and record.entity(source.side) == source.id:
            is_own = record.entity(subject.side) == subject.id
            if is_own == (source is subject):
                if len(found) == limit:
                    return found, at
                found.append(record)
        neighbour = None if source is subject else source.id
        at = GridCursor.model_construct(finding=start.finding, neighbour=neighbour, record=member)
    if not is_whole:
        return found, at
    return found, GridCursor(finding=at.finding, neighbour=names[-1]) if len(
        names
    ) == GIANT else None


def _candidates(
    view: View, subject: Entity, sources: Sequence[Entity], start: GridCursor, limit: int
) -> tuple[list[tuple[Entity, str]], bool]:
    """The sources' members from `start` on, and whether that is all of them."""
    found: list[tuple[Entity, str]] = []
    for source in sources:
        count = limit + 1 if source is subject else _RECORDS_PER_REQUEST - len(found)
        after = start.record if source is subject or source.id == start.neighbour else ""
        members = view.roster(source, "members", count, after)
        found += ((source, member) for member in members)
        if len(members) == count:
            return found, False
    return found, True
