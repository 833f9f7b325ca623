"""What a report says, whether it is of files or of a stored audit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from g2audit_stream import times
from g2audit_stream.core.attributes import Values
from g2audit_stream.core.change import Change, RunChange
from g2audit_stream.core.gates import GateResult
from g2audit_stream.core.scores import Figures
from g2audit_stream.core.segments import Segment
from g2audit_stream.core.sides import Side
from g2audit_stream.core.sweep import Sweep
from g2audit_stream.queries.findings.categories import Category, Error


@dataclass(frozen=True)
class ShownRecord:
    data_source: str
    record_id: str
    match_key: str | None  # on the newer side
    attributes: Values  # only those that were asked for


@dataclass(frozen=True)
class ShownPart:
    """A finding's records that are in one entity of the other side, or its strangers."""

    entity_id: str | None
    size: int  # of that entity, and 0 for strangers
    count: int  # of the finding's records in it
    records: list[ShownRecord]  # the first few


@dataclass(frozen=True)
class ShownFinding:
    category: Category
    side: Side
    entity_id: str
    size: int
    shared: int
    degree: int
    damage: int
    parts: list[ShownPart]  # the largest few
    unshown: list[Values]  # of its other records, or of some of a giant's, to compare with


@dataclass(frozen=True)
class Result:
    """One newer side. Its `figures` are a `Snapshot` if it is stored."""

    name: str
    figures: Figures
    segments: Sequence[Segment]
    findings: Sequence[ShownFinding]  # the worst of each kind
    contradicted: dict[Error, list[list[ShownRecord]]]  # the first few labelled pairs


@dataclass(frozen=True)
class Changed:
    when: str  # begins a sentence, as "Since v1.csv"
    pairs: Change | RunChange  # only the counts outlast the change log
    scores: Sequence[tuple[str, Figures]] = ()  # before and after, by name, where they are known


@dataclass(frozen=True)
class Report:
    title: str
    against: str
    results: Sequence[Result] = ()  # the best first. All that follows is of that one.
    changed: Changed | None = None
    verdicts: Sequence[GateResult] = ()
    sweep: Sweep | None = None
    time: int = field(default_factory=times.now)
