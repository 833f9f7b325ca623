from dataclasses import replace

import pytest

from g2audit_stream import times
from g2audit_stream.core.scores import Score
from g2audit_stream.queries import history

DAY = 86_400_000


def test_history_is_thinned_with_age_and_ends_at_30_days(audit):
    now, snapshot = times.now() // DAY * DAY, audit.snapshot()
    old = range(now - 32 * DAY, now - 3_600_000, 900_000)
    moments = [*old, *range(now - 1_000_000, now + 1, 500)]
    for moment in moments:
        history.record(audit.store, replace(snapshot, time=times.iso(moment)))

    kept = [times.parse_time(each.time) for each in audit.history(limit=10_000)]
    assert kept == sorted(kept)
    assert now - 30 * DAY <= kept[0] <= now - 30 * DAY + 1_800_000
    assert kept[-900:] == [*range(now - 898_500, now, 1000), now]
    assert len(kept) < 900 + 120 + 1440

    thinned = audit.history(limit=30)
    assert (len(thinned), thinned[-1].time) == (30, times.iso(now))
    ranged = audit.history(times.iso(now - 3000), times.iso(now - 1000))
    assert [times.parse_time(each.time) for each in ranged] == [now - 2500, now - 1500]
    assert audit.snapshot_at(times.iso(now - 2000)).time == times.iso(now - 2500)
    assert audit.snapshot_at(times.iso(now - 9 * DAY)).time == times.iso(now - 9 * DAY - 900_000)


def recorder(audit):
    snapshot = audit.snapshot()

    def record(moment, precision=0.9, recall=0.9, **fields):
        scores = replace(snapshot.scores, pairwise=Score(precision, recall, 0.9))
        history.record(
            audit.store, replace(snapshot, time=times.iso(moment), scores=scores, **fields)
        )

    return record


@pytest.mark.parametrize("limit", [5, 30, 400, 10_000])
def test_extremes_outlast_all_thinning(audit, limit):
    now, record = times.now() // DAY * DAY, recorder(audit)
    odd = {20 * DAY: {"precision": 0.5}, 9 * DAY: {"precision": 0.99}, DAY // 2: {"recall": 0.4}}
    for age in range(29 * DAY, -1, -DAY // 8):
        record(now - age, **odd.get(age, {}))
        record(now - age + 100)  # in the same second
    kept = audit.history(limit=limit)
    assert len(kept) <= limit and kept[-1].time == times.iso(now + 100)
    scores = {(each.scores.pairwise.precision, each.scores.pairwise.recall) for each in kept}
    assert scores == {(0.9, 0.9), (0.5, 0.9), (0.99, 0.9), (0.9, 0.4)}


def test_the_snapshots_around_a_load_outlast_all_thinning(audit):
    start, record = times.now() // DAY * DAY - 9 * DAY, recorder(audit)
    for second in range(6):
        record(start + second * 1000, generation="old" if second < 3 else "new")
    for hour in range(1, 200):
        record(start + hour * 3_600_000, generation="new")
    kept = [(each.time, each.generation) for each in audit.history(limit=10)]
    assert kept[:2] == [(times.iso(start + 2000), "old"), (times.iso(start + 3000), "new")]


def test_gaps_are_the_times_with_no_snapshot(audit):
    start, record = times.now() - DAY, recorder(audit)
    for second in (0, 10, 20, 500, 510):
        record(start + second * 1000)
    at = {second: times.iso(start + second * 1000) for second in (5, 20, 500, 505, 510)}
    ended, lasting = history.Gap(at[20], at[500]), history.Gap(at[510], None)
    assert audit.history_gaps() == [ended, lasting]
    assert (audit.history_gaps(at[505]), audit.history_gaps(until=at[5])) == ([lasting], [])
