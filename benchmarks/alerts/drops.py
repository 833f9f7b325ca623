"""Damage that comes with growth, a load or a repair. Each scenario has a small audit of its own.

A scenario is a generator, which pauses once, between its healthy start and its fault.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from g2audit_stream.simulation.engine import Engine, Population

BAD_KEY = "PHONE"


class Scene:
    """Records by number, in an `audit` whose rules run during `wait(seconds, step)`."""

    def __init__(self, audit, wait, seed):
        self.audit, self.wait, self.random = audit, wait, np.random.default_rng(seed)

    def population(self, *counts, giants=0):
        """Load a truth set with a data source for each count. Gives each source's records."""
        seed = self.random.integers(2**32)
        parts = [
            Engine(Population(count, largest=40), [seed, n]).truth for n, count in enumerate(counts)
        ]
        truth = np.concatenate([part + sum(counts[:n]) for n, part in enumerate(parts)])
        truth[: 60 * giants] = len(truth) + np.arange(giants).repeat(60)
        self.begin(truth, np.arange(len(counts)).repeat(counts))
        return np.split(np.arange(len(truth)), np.cumsum(counts)[:-1])

    def begin(self, truth, sources):
        self.truth, self.sources, self.plan = truth, sources, truth.copy()
        self.audit.load("prior", self._rows(np.arange(len(truth)), truth))

    def load(self, records):
        self.audit.load("newer", self._rows(records, self.plan))

    def send(self, records, **fields):
        self.audit.send(row | fields for row in self._rows(records, self.plan).to_dicts())

    def stream(self, records, seconds, step, wrong=()):
        """Those that are among `wrong` come under the bad key."""
        for part in np.array_split(records, seconds // step):
            is_wrong = np.isin(part, wrong)
            for some, key in ((part[~is_wrong], "NAME"), (part[is_wrong], BAD_KEY)):
                if len(some):
                    self.send(some, match_key=key)
            self.wait(step, step)

    def misjoin(self, records, share, hosts):
        """Plan to put that share of `records` with some of `hosts`. Gives those that will move."""
        moved = self.random.choice(records, round(share * len(records)), replace=False)
        self.plan[moved] = self.truth[self.random.choice(hosts, len(moved))]
        return moved

    def _rows(self, records, entities):
        columns = {
            "data_source": self.sources,
            "record_id": np.arange(len(entities)),
            "entity_id": entities,
        }
        return pl.DataFrame({name: column[records] for name, column in columns.items()}).cast(
            pl.String
        )


def giants_after_growth(scene):
    old, new = scene.population(20_540, 300, giants=9)
    scene.load(old)
    scene.wait(70, 10)
    scene.send(new)
    scene.wait(15, 1)
    yield
    scene.plan[old[:540]] = scene.truth[0]
    scene.send(old[:540], match_key=BAD_KEY)


def _worse_source(scene, counts, share):
    old, new = scene.population(*counts)
    scene.load(old)
    scene.wait(70, 10)
    yield
    scene.stream(new, 30, 2, wrong=scene.misjoin(new, share, old))


def worse_source(scene):
    return _worse_source(scene, (30_000, 15_000), 0.13)


def source_that_doubles_it(scene):
    return _worse_source(scene, (12_000, 15_000), 0.5)


def bad_nightly_result(scene):
    [records] = scene.population(30_000)
    for _ in range(2):
        scene.load(records)
        scene.wait(70, 10)
    yield
    scene.misjoin(records, 0.12, records)
    scene.load(records)


def slow_decay(scene):
    """Too slow for a burst. The audit grows by over 1% in every 5 minutes."""
    old, new = scene.population(20_000, 20_000)
    scene.misjoin(old, 0.005, old)
    scene.load(old)
    scene.wait(70, 10)
    yield
    for minute in np.array_split(new, 240):
        scene.send(minute, match_key="NAME")
        scene.send(scene.misjoin(old, 4 / len(old), old), match_key=BAD_KEY)
        scene.wait(60, 60)


def deletion_after_a_first_load(scene):
    [records] = scene.population(30_000)
    scene.stream(records, 20, 2)
    scene.wait(5, 1)
    yield
    scene.send(scene.random.choice(records, 18_000, replace=False), deleted=True)


def repair_in_a_fault(scene):
    """The damage is too small for a fall, and the repair comes before its incident opens."""
    [records] = scene.population(30_000)
    scene.load(records)
    scene.wait(70, 10)
    yield
    scene.send(scene.misjoin(records, 0.002, records), match_key=BAD_KEY)
    scene.audit.repair()


@dataclass(frozen=True)
class Drop:
    play: object
    rule: str  # which must catch it
    has_key: bool = True


DROPS = {
    "300 records join, then nine entities of 60 merge": Drop(giants_after_growth, "precision_fall"),
    "15,000 join 30,000, 13% wrongly": Drop(worse_source, "precision_fall"),
    "15,000 join 12,000, half wrongly": Drop(source_that_doubles_it, "precision_fall"),
    "a bad nightly result is loaded": Drop(bad_nightly_result, "precision_fall", False),
    "four hours of decay, while the audit doubles": Drop(slow_decay, "precision_fall"),
    "60% deleted, 5 s after a first load": Drop(
        deletion_after_a_first_load, "coverage_fall", False
    ),
    "60 wrong joins, then a repair": Drop(repair_in_a_fault, "precision_burst"),
}
