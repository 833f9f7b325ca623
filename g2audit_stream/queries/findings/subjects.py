"""A finding is about one entity, its subject. What follows from that entity's row is here."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

import orjson

from g2audit_stream.core.counts import strangers_of
from g2audit_stream.core.sides import Side
from g2audit_stream.queries.findings import naming
from g2audit_stream.queries.findings.categories import ERROR_OF, Category
from g2audit_stream.queries.findings.models import Confirmation, Finding
from g2audit_stream.store.reviews import Mark, ReviewLog
from g2audit_stream.store.view import Entity, Labels, Record, View

SIDE_OF: dict[Category, Side] = {
    category: "newer" if error == "joins" else "prior" for category, error in ERROR_OF.items()
}
# An entity of more records is a giant, and no query reads it whole.
GIANT = 400
_RECORDS_PER_SUMMARY = 8


class Subject(NamedTuple):
    category: Category
    entity: Entity
    id: str
    changed_at: str | None = None  # known to a listing by recency


def strangers_in(view: View, entity: Entity) -> int:
    judged = view.sample and entity.side == "newer"
    return strangers_of(entity.size, entity.shared, entity.late) if judged else 0


def subjects_of(view: View, entity: Entity) -> list[Subject]:
    categories: list[Category] = []
    if entity.degree > 1 and entity.side == "prior":
        categories.append("overlapped" if entity.wide_neighbours else "split")
    elif entity.degree > 1:
        categories.append("merged" if entity.wide_neighbours < entity.degree else "recombined")
    if strangers_in(view, entity):
        categories.append("strangers")
    return [Subject(each, entity, naming.finding_id(each, entity.id)) for each in categories]


def find(view: View, finding: str) -> Subject | None:
    category, name = naming.parse_finding_id(finding)
    entities = view.entities([(SIDE_OF[category], name)]).values()
    found = (subject for entity in entities for subject in subjects_of(view, entity))
    return next((subject for subject in found if subject.id == finding), None)


def damage(view: View, subject: Subject) -> int:
    category, entity, *_ = subject
    return entity.shared * strangers_in(view, entity) if category == "strangers" else entity.damage


def digest(*parts: object) -> str:
    return blake2b(orjson.dumps(parts), digest_size=8).hexdigest()


def version(view: View, entity: Entity) -> str:
    """Changes with every commit that moves one of a wide or spilled entity's records."""
    return digest(view.head.generation, entity.changed, entity.size, entity.shared, entity.squares)


def first_records(view: View, entity: Entity) -> list[Record]:
    """All its records, unless it is a giant, in the order of their ids."""
    return sorted(view.records(view.members(entity, GIANT)))


def own_digest(view: View, subject: Subject, records: Iterable[Record]) -> str:
    """Of where the subject's `first_records` are, so that a repeated event changes nothing."""
    category, entity, *_ = subject
    rest = version(view, entity) if entity.size > GIANT else None
    return digest(view.swap, category, [record[:3] for record in records], rest)


def confirmations(view: View, subjects: Sequence[Subject]) -> dict[str, Mark]:
    """The marks of those that were confirmed, and are as they were then."""
    return _ask_marks(view, subjects)()


def _ask_marks(view: View, subjects: Sequence[Subject]) -> Callable[[], dict[str, Mark]]:
    """Call the result once."""
    by_id = {} if view.swap else {subject.id: subject for subject in subjects}

    def holds(mark: Mark, subject: Subject) -> bool:
        entity = subject.entity
        if (entity.degree > 1 or not entity.members) and mark.version == version(view, entity):
            return True
        return mark.digest == own_digest(view, subject, first_records(view, entity))

    marks = ReviewLog(view).marks(list(by_id))
    return lambda: {finding: mark for finding, mark in marks if holds(mark, by_id[finding])}


def summaries(view: View, subjects: Sequence[Subject]) -> list[Finding]:
    asked = _ask_marks(view, subjects)  # it shares the wait for the next read
    samples = view.some_members([subject.entity for subject in subjects], _RECORDS_PER_SUMMARY)
    labels, marks = view.labels(samples), asked()
    return [
        summary(view, subject, len(sample), own, marks)
        for subject, sample, own in zip(subjects, samples, labels, strict=True)
    ]


def summary(
    view: View, subject: Subject, read: int, labels: Labels, marks: dict[str, Mark]
) -> Finding:
    """With the labels of the `read` records, which may be only some of the subject's."""
    category, entity, finding, changed_at = subject
    sources, keys = labels
    mark = marks.get(finding)
    return Finding(
        id=finding,
        error=ERROR_OF[category],
        category=category,
        side=entity.side,
        entity_id=naming.entity_id(entity.id),
        size=entity.size,
        shared=entity.shared,
        parts=entity.degree,
        strangers=strangers_in(view, entity),
        damage=damage(view, subject),
        data_sources=sorted(map(naming.plain, sources)),
        match_keys=sorted(map(naming.plain, keys - {""})),
        partial=read < entity.size,
        changed_at=changed_at,
        confirmed=Confirmation(mark.review, mark.time, mark.note) if mark else None,
    )
