"""What browsing answers. An `entity_id` is null where a record stands alone.

A page's `next` is the cursor of the following page, and null at the end. A page may be short, or
even empty, before the end.
"""

from dataclasses import dataclass, field
from typing import Literal

from g2audit_stream.arguments import check_fields
from g2audit_stream.core.attributes import Agreement, Values
from g2audit_stream.core.sides import Side
from g2audit_stream.queries.findings.categories import Category, Damage, Error
from g2audit_stream.tabular import Tabular

Order = Literal["damage", "recent"]
ReviewState = Literal["open", "confirmed", "unsure"]


@dataclass(frozen=True)
class Confirmation:
    review: int
    time: str
    note: str
    reviewer: str


@dataclass(frozen=True)
class Finding(Tabular):
    """One entity that the newer side gets wrong, by the prior side.

    `error` is `joins` or `splits`, and `category` is a finer kind of that. The entity is
    `entity_id` on `side`. It has `size` records, of which the other side has `shared`, in `parts`
    entities. `damage` counts its wrong pairs. Give `id` to `findings.get` for its records.
    """

    id: str
    error: Error
    category: Category
    side: Side  # of its entity: newer for wrong joins, and prior for wrong splits
    entity_id: str | None
    size: int
    shared: int
    parts: int  # the other side's entities that hold its shared records
    strangers: int
    damage: int  # in pairs
    data_sources: list[str]
    match_keys: list[str]  # of both sides
    partial: bool  # those two lists come from only some of its records
    changed_at: str | None  # only in a listing by recency, as far back as the log goes
    confirmed: Confirmation | None
    unsure: Confirmation | None  # a reviewer could not decide


@dataclass(frozen=True)
class FindingsPage(Tabular):
    """Some `findings`. `next` is the `cursor` of the following page, or None at the end.

    `counts` and `damage` are of the whole audit, whatever the filters.
    """

    _ROWS = "findings"

    findings: list[Finding]
    counts: dict[Category, int]
    damage: Damage
    next: str | None
    after: dict[str, str]  # for each finding, the cursor that goes on from it


@dataclass(frozen=True)
class FindingCounts(Tabular):
    """How many findings each category has, and the wrong pairs of each kind of error."""

    counts: dict[Category, int]
    damage: Damage


@dataclass(frozen=True)
class CountsPage:
    by_review: dict[ReviewState, FindingCounts]  # add up all the pages
    next: str | None


@dataclass(frozen=True)
class FilterValues:
    data_sources: list[str]
    match_keys: list[str]  # the commonest, among some of a large audit's records


@dataclass(frozen=True)
class Membership:
    entity_id: str | None
    match_key: str | None


@dataclass(frozen=True)
class RecordRow(Tabular):
    """A record, with its entity on the `prior` and `newer` sides. None means that one lacks it."""

    data_source: str
    record_id: str
    prior: Membership | None  # null where that side lacks the record
    newer: Membership | None
    result: str | None  # within a finding: same, new positive, new negative or missing
    stranger: bool  # unlabelled, yet joined to a labelled entity of a sample
    late: bool  # first seen after the sample was labelled
    attributes: Values  # all that the audit keeps, and null where blank
    agreement: dict[str, Agreement]  # of those, among its finding's or entity's records
    partly_compared: bool  # those were too many, so `agreement` counts only some of them
    link: str | None  # to the user's own system


@dataclass(frozen=True)
class Part:
    """An entity of the other side that holds some of a finding's records."""

    entity_id: str | None
    records: int
    others: int  # that it holds too


@dataclass(frozen=True)
class Grid(Tabular):
    """A `finding` with its `records`, and the `parts` of the other side that hold them.

    A review needs its `fingerprint`. `next` is the `cursor` of more records, or None.
    """

    _ROWS = "records"

    finding: Finding
    fingerprint: str  # to review it as shown
    parts: list[Part]  # the largest, and those of this page's records
    records: list[RecordRow]
    # More to judge by: a few of each part that this page lacks, and, with no `result`, the records
    # outside the finding that a correction would part from this page's.
    context: list[RecordRow]
    next: str | None


@dataclass(frozen=True)
class RecordName:
    """A record, for a `Move`. Leave out `data_source` if the records have none."""

    record_id: str
    data_source: str = ""

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True)
class Move:
    """Put `record` in one entity with `to`, wherever that ends up. Without `to`, set it apart."""

    record: RecordName
    to: RecordName | None = None

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True)
class EntityChange:
    entity_id: str | None  # null for a new entity, which has none `before`, and for a lone record
    before: int
    after: int
    lost: int
    loses: list[RecordName]  # up to 10, as in `gains`
    gains: list[RecordName]


@dataclass(frozen=True)
class Overruled(Confirmation):
    """The confirmation of a `finding` whose records a correction would group in another way."""

    finding: str

    def __str__(self) -> str:
        who, note = f" ({self.reviewer})" * bool(self.reviewer), f": {self.note}" * bool(self.note)
        return f"This overrules review {self.review}{who}, which confirmed {self.finding}{note}"


@dataclass(frozen=True)
class Preview(Tabular):
    """What a correction would do to the baseline: how many records move, and which `entities`.

    `overrules` has the standing confirmations that it would contradict.
    """

    _ROWS = "entities"

    fingerprint: str  # of the finding now
    records: int  # that move
    pairs_joined: int
    pairs_parted: int
    entities: list[EntityChange]  # first those that lose some records and keep others
    more: int  # entities that change, beyond those
    overrules: list[Overruled]  # one for each review, the earliest first


@dataclass(frozen=True)
class EntityRow:
    side: Side
    entity_id: str | None
    size: int
    shared: int
    parts: int
    damage: int  # among its shared records
    strangers: int  # each makes one more wrong pair with each shared record


@dataclass(frozen=True)
class RecordLookup(Tabular):
    """A `record`, its entity on each side, and the `findings` that it is in."""

    record: RecordRow
    prior: EntityRow | None
    newer: EntityRow | None
    findings: list[Finding]
    also_in: list[str] = field(default_factory=list)  # other data sources that have this record id


@dataclass(frozen=True)
class EntityLookup(Tabular):
    """An `entity`, a page of its `records`, and the `findings` that they are in."""

    _ROWS = "records"

    entity: EntityRow
    findings: list[Finding]  # its own, and those of the neighbours of this page's records
    records: list[RecordRow]
    next: str | None


@dataclass(frozen=True)
class RecordsPage(Tabular):
    """Some of the `total` records that one side alone has. `next` is the `cursor` of more."""

    _ROWS = "records"

    records: list[RecordRow]
    total: int  # whatever the filter
    next: str | None
