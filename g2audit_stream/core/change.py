"""What changed between two results for one baseline, as plain data. `regrouping` works it out."""

from dataclasses import dataclass
from typing import Literal

from g2audit_stream.tabular import Tabular

LISTED = 20  # entities of each list, and match keys, unless more are asked for


@dataclass(frozen=True)
class ChangedRecords:
    judged: int  # on the prior side, and on the newer both before and after
    moved: int  # on the newer side both times, under different entity ids
    arrived: int
    left: int


@dataclass(frozen=True)
class ChangedEntity:
    """Wrong joins belong to the newer entity that has or had them, and splits to a prior one."""

    error: Literal["joins", "splits"]
    entity_id: str
    pairs: int
    match_key: str | None  # that of most of those pairs


@dataclass(frozen=True)
class ChangedKey:
    """The changed pairs that are, or were, together under one match key."""

    match_key: str | None
    true_gained: int
    true_lost: int
    false_added: int
    false_removed: int


@dataclass(frozen=True)
class Change(Tabular):
    """What a run fixed and broke since an earlier one. A pair is true if the prior has it.

    `true_gained` and `false_removed` count fixed pairs, and `true_lost` and `false_added` broken
    ones. `fixed` and `broken` list the entities with the most. With a sample, a pair of a labelled
    record and a stranger is false, and a pair of two strangers is not counted.
    """

    true_gained: int
    true_lost: int
    false_added: int
    false_removed: int
    ids_kept: float | None  # the share of the records there both times whose entity id is the same
    records: ChangedRecords
    entities_broken: int
    entities_fixed: int
    # Only the first of each are listed: those with most pairs, and the keys that broke most.
    broken: tuple[ChangedEntity, ...]
    fixed: tuple[ChangedEntity, ...]
    match_keys: tuple[ChangedKey, ...]


@dataclass(frozen=True)
class RunChange:
    """The counts of a `Change`, which outlast the change log."""

    true_gained: int
    true_lost: int
    false_added: int
    false_removed: int
    ids_kept: float | None
