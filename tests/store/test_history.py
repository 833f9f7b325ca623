from dataclasses import replace

from g2audit_stream import times
from g2audit_stream.store import history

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
