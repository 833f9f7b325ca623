"""Records that are deleted and come back neither hide a burst, nor make or prolong one."""

import pytest

from tests.alerts.rig import Rig, pairs_of
from tests.alerts.test_rollback import joins, splits
from tests.alerts.test_rules import OFF, leaving
from tests.helpers import assignments, frame

RIGHT = pairs_of(3000)
SOON, LATE = (1, 30), (1, 400)


class Engine(Rig):
    """It sends no match keys, and has always had the errors `old`."""

    def __init__(self, audit, old):
        self.entities, self.away = RIGHT | old, set()
        audit.load("prior", frame(RIGHT))
        audit.load("newer", frame(self.entities))
        super().__init__(audit)
        self.wait(1)

    def restart(self):
        super().restart(**OFF | {"precision_burst": {}, "recall_burst": {}})

    def step(self, moved=None, *, leave=(), back=(), looks=(1, 10)):
        """Commit all of that at once, and return the events of the notices that follow."""
        moved = moved or {}
        self.entities |= moved
        self.away = self.away - {*back} | {*leave}
        placed = {each: self.entities[each] for each in (*moved, *back) if each not in self.away}
        self.audit.send([*leaving(leave), *assignments(placed)])
        return [event for gap in looks for _, event in self.wait(gap, gap)]

    def count(self):
        [incident] = self.open().values()
        return int(incident.summary.split()[1])


def records(numbers, halves="ab"):
    return [("CRM", f"{n}{half}") for n in numbers for half in halves]


def mended(wrong):
    return {record: RIGHT[record] for record in wrong}


@pytest.fixture(params=[joins, splits])
def errors(request):
    return request.param


@pytest.mark.parametrize(
    ("first", "fault"),
    [(2000, 0), (2000, 2000), (1200, 0)],
    ids=["elsewhere", "among them", "most of the audit, with old errors"],
)
def test_records_that_return_late_hide_no_burst(audit, errors, first, fault):
    engine, part = Engine(audit, errors(1300, 40)), records(range(first, 3000))
    assert engine.step(leave=part, looks=LATE) == []
    engine.restart()
    assert engine.step(errors(fault, 90), back=part) == ["opened"]
    assert engine.count() == 90


def test_nor_do_they_when_other_records_are_gone_for_good(audit):
    engine, part = Engine(audit, joins(1000, 200)), records(range(2000, 3000))
    assert engine.step(leave=[*records(range(1000, 1400)), *part], looks=LATE) == []
    assert engine.step(joins(0, 90), back=part) == ["opened"]


@pytest.mark.parametrize("looks", [SOON, LATE])
def test_old_errors_that_return_with_only_their_records_are_no_burst(audit, errors, looks):
    engine = Engine(audit, old := errors(0, 60))
    assert engine.step(leave=old, looks=looks) + engine.step(back=old) == []


def test_records_that_a_load_removed_may_return_with_their_errors(audit):
    engine, part = Engine(audit, joins(0, 100)), records(range(1000))
    audit.load("newer", frame({k: v for k, v in engine.entities.items() if k not in {*part}}))
    assert engine.wait(800, 400) + engine.step(back=part) == []


@pytest.mark.parametrize(("errors", "by_return"), [(splits, False), (joins, True)])
def test_a_slow_repair_ends_a_burst_while_records_are_indexed_again(audit, errors, by_return):
    """A fifth of the records leaves at each step, and is back two steps later."""

    def spread(first, gap):
        return {k: v for n in range(first, 3000, gap) for k, v in errors(n, 1).items()}

    def part(step):
        return records(range(step % 5 * 600, step % 5 * 600 + 600)) if step >= 0 else []

    engine, wrong, heard = Engine(audit, spread(4, 10)), spread(0, 50), []
    assert engine.step(wrong) == ["opened"]
    for step in range(16):
        due = {*part(step - 2)} & wrong.keys() if by_return else list(wrong)[step % 8 :: 8]
        moved = mended(due) if step >= 8 else {}
        heard += engine.step(moved, leave=part(step), back=part(step - 2), looks=[10])
        assert step >= 8 or not heard
    assert heard == ["resolved"]


def test_old_errors_that_return_during_a_burst_do_not_keep_it_open(audit):
    engine, part = Engine(audit, splits(0, 100) | splits(1000, 200)), records(range(1000))
    engine.step(leave=part, looks=LATE)
    wrong = splits(2000, 40)
    assert engine.step(wrong) + engine.step(back=part) == ["opened"]
    engine.wait(400, 400)
    for start in range(0, 40, 10):
        engine.step(mended(list(wrong)[start : start + 10]), looks=(1, 70))
    assert engine.open() == {}


@pytest.mark.parametrize(("looks", "heard"), [(SOON, []), (LATE, ["resolved", "opened"])])
def test_a_burst_that_returns_with_its_records_has_its_whole_count(audit, errors, looks, heard):
    engine, wrong = Engine(audit, errors(1000, 300)), errors(0, 10)
    assert engine.step(wrong) == ["opened"]
    assert engine.step(leave=wrong, looks=looks) + engine.step(back=wrong) == heard
    assert engine.count() == 10


def test_a_burst_ends_at_once_when_its_records_return_without_it(audit, errors):
    engine, wrong = Engine(audit, errors(1000, 300)), errors(0, 20)
    engine.step(leave=records(range(2000, 2100)))
    assert engine.step(wrong) + engine.step(leave=wrong) == ["opened"]
    assert engine.step(mended(wrong), back=wrong, looks=[1]) == ["resolved"]


def test_new_errors_that_return_during_a_burst_add_to_it(audit):
    engine, part = Engine(audit, splits(1000, 300)), records(range(1000))
    engine.step(leave=part, looks=LATE)
    assert engine.step(splits(2000, 20)) + engine.step(splits(0, 90), back=part) == ["opened"]
    assert engine.count() == 110


def test_records_that_leave_as_a_burst_opens_and_soon_return_do_not_end_it(audit):
    engine, part = Engine(audit, joins(0, 300)), records(range(600))
    engine.step(joins(1000, 1), looks=(1, 70))
    assert engine.step(joins(2000, 20)) + engine.step(leave=part, looks=(1, 70)) == ["opened"]
    assert engine.step(back=part) == []
    assert engine.count() == 20
