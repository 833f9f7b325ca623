"""The promise of docs/alerts.md, against a brute-force reading of it, with no Redis."""

from collections import Counter
from math import comb, sqrt
from typing import NamedTuple

import numpy as np
import pytest

from g2audit_stream.simulation.engine import ABSENT
from tests.alerts.offline import Offline, pairs

RECORDS = 6000


class Level(NamedTuple):
    score: float
    at_best: float  # if the ten worst errors were right
    pairs: int
    errors: int
    records: int


def level_of(judged, other):
    """Precision if `judged` is the newer side, and recall if it is the prior."""
    present = (judged != ABSENT) & (other != ABSENT)
    cells = Counter(zip(judged[present].tolist(), other[present].tolist(), strict=True))
    sizes, degrees = Counter(judged[present].tolist()), Counter(entity for entity, _ in cells)
    pairs = sum(comb(size, 2) for size in sizes.values())
    common = sum(comb(cell, 2) for cell in cells.values())
    # An error is a cell beside an entity's largest, and is in at most this many wrong pairs.
    worst, largest = [], set()
    for (entity, _), cell in cells.most_common():
        if entity in largest:
            worst.append(cell * (sizes[entity] - cell))
        largest.add(entity)
    spared = common + sum(sorted(worst)[-10:])
    errors = sum(degrees.values()) - len(degrees)
    return Level(common / max(1, pairs), spared / max(1, pairs), pairs, errors, int(present.sum()))


def is_owed(seconds):
    """Whether the last of these levels, one for each second, is a fall that must be reported."""
    now = seconds[-1]
    starts = [at for at in range(len(seconds) - 60) if not at or seconds[at] != seconds[at - 1]]
    for start in starts:
        minute = set(seconds[start : start + 60])
        score, records = min(each.score for each in minute), min(each.records for each in minute)
        error = max((1 - each.score) / sqrt(max(1, each.errors) / 2) for each in minute)
        chance = 3 * error if now.records > records else 0
        if (
            3 * records >= now.records
            and score - now.at_best >= 0.02
            and (score - now.score) * now.pairs >= 20
            and score - now.score >= chance
        ):
            return True
    return False


class Engine:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.truth = self.random.integers(RECORDS // 3, size=RECORDS)
        self.order = np.argsort(self.truth) if seed % 2 else np.arange(RECORDS)
        self.newer, self.arrived = np.full(RECORDS, ABSENT), 0

    def grow(self, count, wrong):
        records = self.order[self.arrived : self.arrived + count]
        self.arrived += len(records)
        self.newer[records] = self.truth[records]
        self.misplace(records, wrong)

    def misplace(self, records, share):
        records = records[self.random.random(len(records)) < share]
        if self.random.random() < 0.5:
            self.newer[records] = self.truth[self.random.choice(self.present(), len(records))]
        else:
            self.newer[records] = RECORDS + records

    def present(self, share=1):
        return np.flatnonzero((self.newer != ABSENT) & (self.random.random(RECORDS) < share))

    def change(self):
        random = self.random
        match random.choice(["grow", "damage", "mend", "delete"], p=[0.45, 0.35, 0.15, 0.05]):
            case "grow":
                count = int(self.arrived * random.choice([0.015, 0.15, 0.6, 1.3]))
                self.grow(count, random.choice([0, 0.005, 0.1]))
            case "damage":
                self.misplace(self.present(), random.choice([0.002, 0.006, 0.03]))
            case "mend":
                mended = self.present(random.choice([0.6, 1]))
                self.newer[mended] = self.truth[mended]
            case "delete":
                self.newer[self.present(0.4)] = ABSENT


@pytest.mark.parametrize("seed", range(12))
def test_a_fall_from_a_level_that_was_held_has_an_open_incident(seed):
    engine = Engine(seed)
    rig, random = Offline(engine.truth), engine.random
    series, owed_for, checked = {"precision_fall": [], "recall_fall": []}, Counter(), 0
    engine.grow(900, 0.003)
    for step in range(25):
        (rig.load if random.random() < 0.3 else rig.show)(engine.newer)
        if random.random() < 0.3:
            rig.repair()
        sides = engine.newer, engine.truth
        levels = dict(zip(series, (level_of(*sides), level_of(*sides[::-1])), strict=True))
        for _ in range(int(random.choice([1, 4, 15, 62])) if 0 < step < 23 else 62):
            if random.random() < 0.05:
                rig.restart()
            rig.wait(1)
            for rule, seconds in series.items():
                seconds.append(levels[rule])
                owed_for[rule] = owed_for[rule] + 1 if is_owed(seconds) else 0
                if owed_for[rule] > 10:  # the rule's duration
                    checked += 1
                    assert rule in rig.open
                if rule in rig.open:
                    assert max(each.score for each in seconds) > levels[rule].score
        engine.change()
        if step == 22:  # so that no seed ends with nothing owed
            engine.misplace(engine.present(), 0.5)
    assert checked


@pytest.mark.parametrize("seconds", [80, 4000])
@pytest.mark.parametrize("wrong", [0.02, 0.12])
@pytest.mark.parametrize("seed", range(3))
def test_a_first_load_of_steady_quality_is_quiet(seed, wrong, seconds):
    random = np.random.default_rng(seed)
    truth = random.integers(7000, size=20_000)
    plan = np.where(random.random(len(truth)) < wrong, random.permutation(truth), truth)
    rig = Offline(truth)
    for arrived in range(250, len(truth) + 1, 250):
        rig.show(np.where(np.arange(len(truth)) < arrived, plan, ABSENT))
        assert rig.wait(seconds / 80, step=seconds / 160) == []
    assert rig.wait(120, step=10) == []


def test_a_fall_stays_open_until_the_score_is_back_and_not_when_half_is_mended():
    rig = Offline(pairs(2000))
    for merged, heard in [(0, []), (500, ["opened"]), (100, []), (12, []), (9, ["resolved"])]:
        rig.show(pairs(2000, merged))
        assert [event for _, event in rig.wait(30, step=5)] == heard


def test_a_fall_that_only_just_opened_does_not_flap():
    rig = Offline(pairs(2000))
    for merged, heard in [(0, []), (12, ["opened"]), (9, []), (12, []), (5, ["resolved"])]:
        rig.show(pairs(2000, merged))
        assert [event for _, event in rig.wait(30, step=5)] == heard


def test_growth_does_not_wash_out_an_open_fall():
    rig, records = Offline(pairs(20_000)), np.arange(40_000)
    for merged, arrived in [(0, 4000), (14, 4000), (14, 11_000), (14, 12_500)]:
        rig.show(np.where(records < arrived, pairs(20_000, merged), ABSENT))
        rig.wait(70, step=10)
        assert list(rig.open) == ["precision_fall"] * bool(merged)
    assert rig.snapshot.scores.pairwise.precision > 0.99


def test_a_high_that_did_not_last_is_no_reference():
    rig = Offline(pairs(2000))
    for merged, seconds in [(100, 70), (0, 30), (100, 70)]:
        rig.show(pairs(2000, merged))
        assert rig.wait(seconds) == []


def test_what_a_fall_remembers_is_small():
    rig, records = Offline(pairs(20_000)), np.arange(40_000)
    for step in range(300):
        rig.show(np.where(records < 1000 * 1.012**step, pairs(20_000, step**2 // 50), ABSENT))
        rig.wait(0.5, step=0.5)
    state = rig.memory.states["precision_fall"]
    assert len(state.readings) <= 9 and len(state.references) <= 50
