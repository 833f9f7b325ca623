"""The sums from which every figure follows. They add up over entities."""

from dataclasses import dataclass, field
from typing import Literal, Self

# An entity whose shared records lie in several entities of the other side is *wide*. Its kind says
# how many of those neighbours are wide too: none (clean), some (mixed) or all (tangled).
Kind = Literal["clean", "mixed", "tangled"]
KINDS: tuple[Kind, ...] = ("clean", "mixed", "tangled")

BCUBED_BITS = 32


@dataclass(frozen=True)
class SideTotals:
    records: int = 0
    shared: int = 0
    entities: int = 0  # with a shared record
    pairs: int = 0
    common_pairs: int = 0
    bcubed: int = 0  # in fixed point, with BCUBED_BITS after the point
    outside: int = 0  # pairs of a shared record with a one-sided one
    unjudged: int = 0  # pairs with a one-sided record
    with_strangers: int = 0  # entities; these two mean something on the newer side of a sample
    stranger_pairs: int = 0
    matched: int = 0  # one-sided records that are not alone in their entity
    common: int = 0  # entities whose shared records are exactly those of one on the other side
    clean: int = 0
    mixed: int = 0
    tangled: int = 0

    def changed(self, before: Self, after: Self) -> Self:
        sums = zip(vars(self).values(), vars(before).values(), vars(after).values(), strict=True)
        return type(self)(*(total - old + new for total, old, new in sums))


@dataclass(frozen=True)
class Totals:
    prior: SideTotals = field(default_factory=SideTotals)
    newer: SideTotals = field(default_factory=SideTotals)

    def swapped(self) -> Self:
        """The same audit from the other side's point of view."""
        return type(self)(prior=self.newer, newer=self.prior)
