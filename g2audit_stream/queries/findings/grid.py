"""One finding's records: its subject's, and then the others that its neighbours hold.

Where the subject's take several pages, its *bulk* comes after those that differ from it.
"""

from bisect import bisect_left
from dataclasses import replace
from typing import Literal, NamedTuple

import polars as pl
from pydantic import BaseModel

from g2audit_stream.core.ids import PART
from g2audit_stream.core.results import anchors
from g2audit_stream.core.sides import OTHER
from g2audit_stream.queries.findings import marks, naming, parts, subjects
from g2audit_stream.queries.findings.correction import ACCEPT_RECORDS
from g2audit_stream.queries.findings.models import Grid
from g2audit_stream.queries.findings.naming import Number
from g2audit_stream.queries.findings.rows import Anchor, record_rows
from g2audit_stream.queries.findings.subjects import GIANT, Subject
from g2audit_stream.queries.findings.summaries import summary
from g2audit_stream.store.view import Entity, KeysAndSources, Record, View

_RECORDS_PER_REQUEST = 2000
_DIFFERING, _BULK, _NEIGHBOURS = range(3)
_of_last_giant: dict[tuple[str, int, str], list[int]] = {}


class GridCursor(BaseModel):
    finding: str
    bulk: list[Number] = []  # its parts, as a `Survey` numbers them
    stage: Literal[0, 1, 2] = 0
    neighbour: Number = 0  # 0 while among the subject's own records
    record: Number = 0  # the first that is yet to be passed there
    version: str = ""  # of the subject, when its neighbours were listed


class _Position(NamedTuple):
    stage: int
    neighbour: int
    record: int


class FindingOutline:
    """As much of a finding as fits a bounded read: all of it, unless its subject is a giant."""

    def __init__(self, view: View, subject: Subject) -> None:
        self._view, self.subject = view, subject
        entity = subject.entity
        self.records = subjects.first_records(view, entity)
        # A giant's largest cell is likely to hold one of its first records, whatever its id.
        named = {record.entity(OTHER[entity.side]) for record in self.records} - {""}
        self.neighbours = view.neighbours(entity, sorted(named))
        self.mark = marks.ask(view, [subject])().get(subject.id)

    def own_digest(self) -> str:
        return subjects.digest(self._view.swap, marks.key(self.subject))

    def fingerprint(self) -> str:
        """The subject's own digest, then that of all else that a correction would change: the
        entities around it, and a confirmation that it overrules."""
        view, entity, neighbours = self._view, self.subject.entity, self.neighbours
        if entity.degree > len(neighbours) and entity.size <= ACCEPT_RECORDS:
            neighbours = view.numbered(OTHER[entity.side], _neighbours(view, entity))
        confirmed = self.mark.review if self.mark and self.mark.verdict == "confirmed" else None
        around = sorted(map(marks.grouping, neighbours))
        return self.own_digest() + subjects.digest(around, confirmed)

    def bulk(self) -> list[int]:
        """Its largest part. One-sided records go with that, unless they are what it is about."""
        category, entity, *_ = self.subject
        cells = self._view.cells(entity, self.neighbours)
        sizes = [(cells[other.id], other.number) for other in self.neighbours]
        if category == "strangers":
            return [max([*sizes, (entity.size - entity.shared, 0)])[1]]
        return [max(sizes, default=(0, 0))[1], 0]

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
            "record": [least.get(other, "") for other in cells],
        }
        _, prior, newer = anchors(pl.DataFrame(columns)).row(0)
        return prior, newer


def grid(view: View, outline: FindingOutline, cursor: GridCursor, limit: int) -> Grid:
    subject, entity = outline.subject, outline.subject.entity
    survey, is_first = parts.Survey(view, entity), cursor == GridCursor(finding=cursor.finding)
    if is_first and entity.size > limit:
        cursor = GridCursor(finding=cursor.finding, bulk=outline.bulk())
    records, following = _page(view, entity, survey, cursor, limit)
    own = [record for record in records if record.entity(entity.side) == entity.id]
    named = {record.entity(OTHER[entity.side]) for record in own} - {""}
    neighbours, examples = view.neighbours(entity, named), []
    if is_first and following:
        members = survey.examples()
        for other in neighbours:
            members.pop(other.number, None)
        neighbours += view.numbered(OTHER[entity.side], members)
        examples = view.records(member for each in members.values() for member in each)
    newers = [entity] if entity.side == "newer" else [*outline.neighbours, *neighbours]
    outside = parts.elsewhere(view, entity, records, (each.id for each in newers))
    is_whole = is_first and not following
    among, partly = ([], False) if is_whole else _compared(view, outline, survey)
    rows = record_rows(view, [*records, *examples, *outside], outline.anchor(), among, partly)
    within = len(records) + len(examples)
    labels = KeysAndSources(
        {record.id.partition(PART)[0] for record in outline.records},
        {key for record in outline.records for key in (record.prior_key, record.newer_key)},
    )
    return Grid(
        finding=summary(view, subject, len(outline.records), labels, outline.mark),
        fingerprint=outline.fingerprint(),
        parts=parts.part_rows(view, entity, neighbours),
        records=rows[: len(records)],
        context=[*rows[len(records) : within], *(replace(r, result=None) for r in rows[within:])],
        next=naming.cursor_text(following) if following else None,
    )


def _compared(
    view: View, outline: FindingOutline, survey: parts.Survey
) -> tuple[list[Record], bool]:
    """The records that every page's values are compared with, and whether the finding has more.

    A page may hold nothing but strays, which must still stand out from the other members.
    """
    subject = outline.subject
    if not view.head.attributes.names:
        return [], False
    is_giant = subject.entity.size > GIANT
    if is_giant or not any(map(_adds_records, outline.neighbours)):
        return outline.records, is_giant
    start = GridCursor(finding=subject.id, stage=2)  # of the neighbours
    others, more = _page(view, subject.entity, survey, start, GIANT - len(outline.records))
    return [*outline.records, *others], more is not None


def _adds_records(neighbour: Entity) -> bool:
    """A prior entity that is wide has a finding of its own, where the rest of it is shown."""
    one_sided = neighbour.size > neighbour.shared
    if neighbour.side == "prior":
        return one_sided and neighbour.degree == 1
    return one_sided or neighbour.degree > 1


def _neighbours(view: View, entity: Entity, version: str = "") -> list[int]:
    """The numbers of all the entity's neighbours, read from its members.

    The last giant's are cached by `version`, or every page would read a growing giant whole.
    """
    if entity.members:
        return view.neighbour_numbers(entity, entity.size)
    key = view.stored(entity.side), entity.number, version or subjects.version(view, entity)
    if (found := _of_last_giant.get(key)) is None:
        _of_last_giant.clear()
        found = _of_last_giant[key] = view.neighbour_numbers(entity, entity.size)
    return found


def _page(
    view: View, subject: Entity, survey: parts.Survey, start: GridCursor, limit: int
) -> tuple[list[Record], GridCursor | None]:
    """Each stage follows the order of numbers. Within a page, its records are sorted by id."""
    candidates, end = _candidates(view, subject, survey, start, limit)
    stored = {record.number: record for record in view.records({c.record for c, _ in candidates})}
    found: list[tuple[int, str, Record]] = []
    for position, source in candidates:
        record = stored.get(position.record)
        # The record's own row decides, since a commit may have moved it after the roster was read.
        if not record or record.entity(source.side) != source.id:
            continue
        if (source is subject) == (record.entity(subject.side) == subject.id):
            if len(found) == limit:
                end = position
                break
            found.append((position.stage, source.id, record))
    following = end and start.model_copy(update=end._asdict())
    if following and following.neighbour:
        following.version = start.version or subjects.version(view, subject)
    return [record for *_, record in sorted(found)], following


def _candidates(
    view: View, subject: Entity, survey: parts.Survey, start: GridCursor, limit: int
) -> tuple[list[tuple[_Position, Entity]], _Position | None]:
    """Members of the subject and of its neighbours from `start` on, and where any more begin."""
    found: list[tuple[_Position, Entity]] = []
    for stage in range(start.stage, _NEIGHBOURS if start.bulk else _BULK):
        low, room = start.record * (stage == start.stage), limit + 1 - len(found)
        if start.bulk:
            members, stopped = survey.find(low, start.bulk, stage == _BULK, room)
        else:
            members, stopped = view.members(subject, room, low), None
        found += ((_Position(stage, 0, member), subject) for member in members)
        if len(found) > limit or stopped:
            return found, _Position(stage, 0, stopped or members[-1] + 1)
    numbers = _neighbours(view, subject, start.version)
    numbers = numbers[bisect_left(numbers, start.neighbour) :][: GIANT + 1]
    room = _RECORDS_PER_REQUEST
    for source in filter(_adds_records, view.numbered(OTHER[subject.side], numbers[:GIANT])):
        members = view.members(source, room, start.record * (source.number == start.neighbour))
        found += ((_Position(_NEIGHBOURS, source.number, member), source) for member in members)
        if not (room := room - len(members)):
            return found, _Position(_NEIGHBOURS, source.number, members[-1] + 1)
    return found, _Position(_NEIGHBOURS, numbers[GIANT], 0) if numbers[GIANT:] else None
