"""A healthy engine: it errs at a steady rate, fixes as much as it breaks, and takes in records."""

from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core.counts import Ints
from g2audit_stream.simulation.engine import ABSENT, Engine

COMMON_KEY, RARE_KEY = "NAME+ADDRESS", "ADDRESS"
_KEYS = pl.Series([COMMON_KEY, "NAME+DOB", "NAME+PHONE", "NAME+EMAIL", "NAME+SSN", RARE_KEY])
# Each key's share of right matches, and of wrong ones.
_RIGHT = (0.25, 0.50, 0.12, 0.08, 0.04, 0.01)
_WRONG = (0.40, 0.28, 0.20, 0.05, 0.02, 0.05)
# Of mistakes: an entity merged into another, one record joined to another, one record left alone.
_KINDS = (0.35, 0.35, 0.30)


class _Mistake(NamedTuple):
    owner: int  # the true entity whose records are misplaced
    host: int
    records: Ints


class World:
    """Records arrive in order of number, and the first `size` of them have the given precision.

    Methods give the EVENTS of what they did. Clear `keyed` for an engine that sends no match key.
    """

    def __init__(self, engine: Engine, size: int, precision: float) -> None:
        self.engine, self.random = engine, engine.random
        self.arrived = 0
        self.keyed = True
        truth = engine.truth
        self.plan = truth.copy()  # where each record is, or will be put when it arrives
        self._by_entity = np.argsort(truth, kind="stable")
        self._starts = np.searchsorted(truth[self._by_entity], np.arange(truth.max() + 2))
        self.home = np.arange(truth.max() + 1)  # the engine's id for each true entity
        self.taken = np.zeros(len(self.home), bool)  # by a mistake or a fault
        self._guests = np.zeros(len(self.home), np.int64)  # mistakes that each is host to
        self._joined = np.zeros(len(truth), bool)  # misplaced, and not left alone
        self._mistakes: list[_Mistake] = []
        while (excess := self._precision(size) - precision) > 0.001:
            for _ in range(int(excess * len(truth) / 10) + 1):
                self._err()
        self._usual = len(self._mistakes)

    def members(self, entity: int) -> Ints:
        return self._by_entity[self._starts[entity] : self._starts[entity + 1]]

    def arrive(self, count: int) -> pl.DataFrame:
        return self.tell(self.admit(count))

    def admit(self, count: int) -> Ints:
        """The next records, which the caller is to `tell` of."""
        if self.arrived + count > len(self.plan):
            raise ValueError("the population has no more records")
        self.arrived += count
        return np.arange(self.arrived - count, self.arrived)

    def churn(self, turnover: float) -> pl.DataFrame:
        """About `turnover` mistakes are made, as many fixed, and as many entities given new ids."""
        changed = [np.empty(0, np.int64)]
        if self._usual:
            fixes = self._clustered(turnover * len(self._mistakes) / self._usual)
            changed += [self._fix() for _ in range(min(fixes, len(self._mistakes)))]
            changed += [self._err() for _ in range(self._clustered(turnover))]
        changed += [self._renumber() for _ in range(self._clustered(turnover))]
        return self.tell(np.unique(np.concatenate(changed)))

    def tell(self, records: Ints, match_key: str | None = None) -> pl.DataFrame:
        """Put those of `records` that have arrived where the plan has them."""
        records = records[records < self.arrived]
        events = self.engine.put(records, self.plan[records])
        if not self.keyed:
            return events
        if match_key:
            return events.with_columns(match_key=pl.lit(match_key))
        truth = self.engine.truth[records]
        right = self.plan[records] == self.home[truth]
        drawn = (self.random.choice(len(_KEYS), len(records), p=p) for p in (_RIGHT, _WRONG))
        # An entity's first record matched nothing, and nor did one that is left alone.
        first = records == self._by_entity[self._starts[truth]]
        unmatched = np.where(right, first, ~self._joined[records])
        keys = _KEYS.gather(np.where(right, *drawn))
        return events.with_columns(match_key=pl.when(pl.Series(~unmatched)).then(keys))

    def _clustered(self, mean: float) -> int:
        """Changes come in runs, of two on average."""
        return int(self.random.geometric(0.5, self.random.poisson(mean / 2)).sum())

    def _err(self) -> Ints:
        """The host is found through a record, so large entities attract most strangers."""
        truth, (kind, pick, place) = self.engine.truth, self.random.random(3)
        owner, host = int(pick * len(self.home)), truth[int(place * len(truth))]
        records = self.members(owner)
        alone = kind >= _KINDS[0] + _KINDS[1]
        if self.taken[owner] or self.taken[host] or owner == host or (alone and len(records) < 2):
            return self._err()
        records = (
            records if kind < _KINDS[0] else records[self.random.integers(len(records), size=1)]
        )
        self.plan[records] = self.engine.new_entities(1) if alone else self.home[host]
        self._joined[records] = not alone
        self.taken[owner] = True
        self._guests[host] += 1
        self._mistakes.append(_Mistake(owner, host, records))
        return records

    def _fix(self) -> Ints:
        mistakes, chosen = self._mistakes, self.random.integers(len(self._mistakes))
        mistakes[chosen], mistakes[-1] = mistakes[-1], mistakes[chosen]
        owner, host, records = mistakes.pop()
        self._guests[host] -= 1
        self.plan[records], self.taken[owner] = self.home[owner], False
        self._joined[records] = False
        return records

    def _renumber(self) -> Ints:
        entity = int(self.random.integers(len(self.home)))
        if self.taken[entity] or self._guests[entity]:
            return np.empty(0, np.int64)
        records = self.members(entity)
        self.plan[records] = self.home[entity] = self.engine.new_entities(1)[0]
        return records

    def _precision(self, size: int) -> float:
        def pairs(labels: Ints) -> int:
            sizes = np.unique(labels, return_counts=True)[1]
            return int((sizes * (sizes - 1)).sum())

        plan = self.plan[:size]
        return pairs(plan << 32 | self.engine.truth[:size]) / max(1, pairs(plan))

    def sound_entities(self, count: int, smallest: int = 1) -> Ints:
        """True entities that the engine has right, drawn evenly. They are `taken` from now on."""
        sizes = np.bincount(
            self.engine.truth[self.engine.entity != ABSENT], minlength=len(self.home)
        )
        sound = np.flatnonzero((sizes >= smallest) & ~self.taken & (self._guests == 0))
        chosen = self.random.choice(sound, count, replace=False)
        self.taken[chosen] = True
        return chosen


def together(*events: pl.DataFrame) -> pl.DataFrame:
    """Several steps' EVENTS as one batch."""
    order = pl.int_range(pl.len(), dtype=pl.UInt32)
    return pl.concat(events, rechunk=True).with_columns(message=order, event=order)
