"""The sums from which every figure follows. They add up over entities and cells."""

from dataclasses import dataclass, field
from decimal import Context
from functools import lru_cache
from typing import Literal, Self

# An entity whose shared records lie in several entities of the other side is *wide*. Its kind says
# how many of those neighbours are wide too: none (clean), some (mixed) or all (tangled).
Kind = Literal["clean", "mixed", "tangled"]
KINDS: tuple[Kind, ...] = ("clean", "mixed", "tangled")

BCUBED_BITS = 32
_LOG_BITS = 28  # n ln n then fits 63 bits up to 1.6 billion records


@lru_cache(maxsize=2**16)
def n_log_n(n: int) -> int:
    """In fixed point. A decimal logarithm, unlike a float's, is the same on every machine."""
    exact = Context(prec=24)
    return round(exact.multiply(exact.ln(n), n << _LOG_BITS)) if n else 0


@dataclass(frozen=True)
class SideTotals:
    records: int = 0
    shared: int = 0
    entities: int = 0  # with a shared record
    cells: int = 0  # that are not empty
    pairs: int = 0
    common_pairs: int = 0
    bcubed: int = 0  # in fixed point, with BCUBED_BITS after the point
    shared_logs: int = 0  # the sum of `n_log_n` of each entity's shared records
    size_logs: int = 0  # and of its size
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
    cell_logs: int = 0  # the sum of `n_log_n` of each cell

    def swapped(self) -> Self:
        """The same audit from the other side's point of view."""
        return type(self)(self.newer, self.prior, self.cell_logs)
