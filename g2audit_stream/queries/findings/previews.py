"""All that a correction would change in the baseline, to be seen before it is made."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import comb

import polars as pl

from g2audit_stream.core.ids import PART
from g2audit_stream.core.sides import SIDES
from g2audit_stream.queries.findings import marks, naming
from g2audit_stream.queries.findings.correction import Correction
from g2audit_stream.queries.findings.models import EntityChange, Overruled, Preview, RecordName
from g2audit_stream.queries.findings.subjects import Subject, subjects_of
from g2audit_stream.store.view import Entity, View

_ENTITIES = 100
_NAMES = 10


def preview(view: View, moves: Correction, fingerprint: str) -> Preview:
    origins, homes = moves.before["prior"].to_list(), moves.after["prior"].to_list()
    lost: dict[str, list[str]] = defaultdict(list)
    gained: dict[str, list[str]] = defaultdict(list)
    for record, origin, home in zip(moves.before["record"], origins, homes, strict=True):
        gained[home].append(record)
        if origin:
            lost[origin].append(record)
    before = dict.fromkeys([*lost, *gained], 0)
    before |= {each.id: each.size for each in view.entities(("prior", e) for e in before).values()}
    staying = {entity: size - len(lost[entity]) for entity, size in before.items()}
    after = {entity: size + len(gained[entity]) for entity, size in staying.items()}
    # A pair stays together if neither record moves, or if both go the same way.
    ways = Counter(way for way in zip(origins, homes, strict=True) if way[0])
    kept = sum(comb(size, 2) for size in [*staying.values(), *ways.values()])

    def order(entity: str) -> tuple[bool, int, str]:
        is_cut = bool(lost[entity] and staying[entity])
        return not is_cut, -max(before[entity], after[entity]), entity

    return Preview(
        fingerprint=fingerprint,
        records=len(homes),
        pairs_joined=sum(comb(size, 2) for size in after.values()) - kept,
        pairs_parted=sum(comb(size, 2) for size in before.values()) - kept,
        entities=[
            EntityChange(
                entity_id=naming.entity_id(entity) if before[entity] else None,
                before=before[entity],
                after=after[entity],
                lost=len(lost[entity]),
                loses=_names(lost[entity]),
                gains=_names(gained[entity]),
            )
            for entity in sorted(before, key=order)[:_ENTITIES]
        ],
        more=max(0, len(before) - _ENTITIES),
        overrules=_overruled(view, moves),
    )


def _overruled(view: View, moves: Correction) -> list[Overruled]:
    """Only the findings of the entities that hold a moved record can be contradicted."""
    moved = moves.before.select(*SIDES, home=moves.after["prior"])
    entities = view.entities((side, name) for side in SIDES for name in moved[side].drop_nulls())
    touched = [subject for entity in entities.values() for subject in subjects_of(view, entity)]
    marked, found = marks.ask(view, touched)(), {}
    for subject in touched:
        mark = marked.get(subject.id)
        if mark and mark.verdict == "confirmed" and _regroups(view, subject, moved):
            found[mark.review] = Overruled(
                mark.review, mark.time, mark.note, mark.reviewer, subject.id
            )
    return [found[review] for review in sorted(found)]


def _regroups(view: View, subject: Subject, moved: pl.DataFrame) -> bool:
    """Whether any two of its own records are joined or parted. A new id alone does neither."""
    entity = subject.entity
    own = moved.filter(pl.col(entity.side) == entity.id)
    if subject.category == "strangers":
        return own["prior"].has_nulls()
    origins, homes = own.drop_nulls(SIDES).select("prior", "home")
    lost, held = Counter(origins), _shared_by_prior(view, entity, {*origins, *homes})
    ways = {*zip(origins, homes, strict=True), *((p, p) for p in held if held[p] > lost[p])}
    # The grouping stands only if the ways pair origins with homes one to one.
    return any(len(set(ends)) < len(ways) for ends in zip(*ways, strict=True))


def _shared_by_prior(view: View, entity: Entity, priors: set[str]) -> dict[str, int]:
    """How many of the entity's shared records are in each of these prior entities."""
    if entity.side == "prior":
        return {entity.id: entity.shared}
    named = view.neighbours(entity, priors)
    near = [p for p in named if p.degree > 1 or (p.degree and p.neighbour == entity.number)]
    return view.cells(entity, near)


def _names(records: Sequence[str]) -> list[RecordName]:
    parted = (record.partition(PART) for record in sorted(records)[:_NAMES])
    return [RecordName(naming.plain(name), naming.plain(source)) for source, _, name in parted]
