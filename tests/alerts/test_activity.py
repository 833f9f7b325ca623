from collections import Counter

import orjson
import polars as pl
import pytest

from g2audit_stream.alerts import activity, inspector, unread
from g2audit_stream.alerts.activity import Errors, Standing, combined, total
from g2audit_stream.core.sides import SIDES
from g2audit_stream.pipeline.load import load_side
from g2audit_stream.simulation.engine import Engine, Population
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.view import viewing
from tests.alerts.rig import load_both, merging, pairs_of
from tests.helpers import assignments, commit, commit_events, frame
from tests.seeds import seeded


def drain(audit):
    with audit.store.pinned() as connection:
        tables, key = (
            Tables(connection, audit.store.keys, audit.store.head()),
            audit.store.keys.of("read"),
        )
        start, ended = int(connection.call("GET", key) or 1), tables.head.run_ended
        found = unread.read_on(audit.store, tables, start, ended, 0, audit.snapshot())
        connection.call("SET", key, found.next)
    return found.commits


def test_errors_are_those_counted_from_scratch_and_each_has_one_record_to_blame(audit):
    engine = Engine(Population(300, data_sources=("A", "B")), seed=1)
    engine.resolve_all()
    load_side(audit.store, "prior", engine.truth_map(), progress=print)
    load_side(audit.store, "newer", engine.export(), progress=print)

    def errors():
        cells = set(zip(engine.truth, engine.entity, strict=True))
        return [
            Counter(cell[at] for cell in cells) - Counter({c[at] for c in cells}) for at in (0, 1)
        ]

    for size in (1, 2, 5, 40, 3, 200, 1, 30):
        was, figures = errors(), audit.snapshot()
        events = engine.move_at_random(size)
        commit_events(audit.store, "newer", events)
        [done] = drain(audit)
        pairs = figures.pairs
        assert done.before == Standing(300, 0, pairs.prior, pairs.newer, pairs.common)
        blamed = total(group.placements for group in done.groups)
        for side, before, after in zip(("prior", "newer"), was, errors(), strict=True):
            assert done.errors[side] == Errors((after - before).total(), (before - after).total())
            assert getattr(blamed, side) == done.errors[side].made


@seeded(5)
def test_small_commits_share_a_summary_that_equals_their_own(audit, monkeypatch, seed):
    engine = Engine(Population(12, data_sources=("A", "B")), seed=seed)
    engine.resolve_all()
    load_side(audit.store, "prior", engine.truth_map().head(9), progress=print)
    load_side(audit.store, "newer", engine.export(), progress=print)
    for size in (1, 2, 5, 3, 1, 4):
        commit_events(audit.store, "newer", engine.move_at_random(size))
    monkeypatch.setattr(activity, "_LEADERS", 100)  # so that no gain is left out

    def summaries():
        audit.store.call("DEL", audit.store.keys.of("read"))
        parts = drain(audit)
        whole = combined(parts)
        gains = {harm: set(own) for harm, own in whole.gains.items()}
        return len(parts), whole.before, whole.errors, set(whole.groups), gains

    count, *together = summaries()
    monkeypatch.setattr(unread, "_MOVES_AT_ONCE", 1)
    assert (count, summaries()) == (1, (6, *together))
    assert any(together[-1].values())


@pytest.mark.parametrize("members_read", [4, 1000])
def test_strays_are_the_shared_records_outside_the_largest_cell(audit, monkeypatch, members_read):
    monkeypatch.setattr(inspector, "_MEMBERS_READ", members_read)
    audit.load("prior", frame("ABCDEFGH I J KL M"))
    audit.load("newer", frame("ABCDEFGIJ HKLZ M"))

    def strays(view):
        entities = inspector.StoredEntities(view, {})
        return [list(entities.strays(side, entities.worst(side)).values()) for side in SIDES]

    assert viewing(audit.store, strays) == [[1], [2, 1]]


def test_the_stranger_is_blamed_when_a_merge_gives_all_records_a_new_id(audit):
    audit.load("prior", frame("ABC D"))
    audit.load("newer", frame("ABC D"))
    events = assignments("ABCD", match_key="RIGHT", entity_id="new")
    events[-1]["match_key"] = "WRONG"
    audit.send(events)
    [done] = drain(audit)
    assert {g.match_key: g.placements.newer for g in done.groups} == {"RIGHT": 0, "WRONG": 1}
    assert done.gains["newer"] == [("new", "WRONG", 1, 3, 4)]


def test_a_split_is_put_down_to_the_key_that_was_lost(audit):
    audit.load("prior", frame("ABC"))
    audit.send(assignments("ABC", match_key="PHONE"))
    audit.send(assignments("C", entity_id=None))
    [group] = drain(audit)[-1].groups
    assert (group.match_key, group.placements.prior) == ("PHONE", 1)


@pytest.mark.parametrize("batch", [1, 2, 6])
def test_unjudged_matches_do_not_depend_on_batches(audit, batch):
    audit.load("prior", frame("A"))
    audit.send(assignments("A", entity_id="old"))
    drain(audit)
    places = zip("BCDEFG", ["old", "x", "x", "x", "y", None], strict=True)
    events = [{"record_id": record, "data_source": "S", "entity_id": to} for record, to in places]
    for start in range(0, 6, batch):
        audit.send(events[start : start + batch])
    [group] = combined(drain(audit)).groups
    assert group.placements[4:7] == (6, 1, 2)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"B": "z", "C": "z", "D": "z"}, (0, 0, 0)),  # a new id
        ({"B": "z", "C": "z", "D": "z", "H": "z"}, (1, 0, 1)),  # that comes with an arrival
        ({"A": "z", "G": "z"}, (0, 0, 0)),
        ({"B": "y", "C": "y", "D": "y"}, (1, 0, 1)),  # a merge
        (dict.fromkeys("BCDEF", "z"), (1, 0, 1)),
        ({"E": "old", "F": "old"}, (1, 1, 0)),
        ({"B": "z", "C": "z"}, (1, 0, 0)),  # a split
    ],
)
def test_unjudged_records_count_by_what_the_engine_did_and_not_by_their_ids(
    audit, change, expected
):
    audit.load("prior", frame({("S", "A"): "1"}))
    homes = dict(zip("AGBCDEF", ["old"] * 2 + ["x"] * 3 + ["y"] * 2, strict=True))
    for entities in (homes, change):
        drain(audit)
        audit.send(assignments({("S", record): entity for record, entity in entities.items()}))
    [group] = combined(drain(audit)).groups
    assert group.placements[4:7] == expected


@pytest.mark.parametrize("key", ["NAME", "WRONG"])
def test_a_merge_under_a_new_id_is_put_down_to_the_record_whose_key_changed(audit, key):
    audit.load("prior", frame("ABC D"))
    audit.send(assignments("ABC D", match_key="NAME"))
    drain(audit)
    larger = assignments("ABC", entity_id="new", match_key=key)
    audit.send([*larger, *assignments("D", entity_id="new", match_key="NAME")])
    [gain] = drain(audit)[-1].gains["newer"]
    assert gain.match_key == key


@pytest.mark.parametrize(("delay", "expected"), [(10, Errors(made=1)), (3600, Errors(revised=1))])
def test_a_label_that_soon_follows_its_record_judges_the_engine(audit, delay, expected):
    commit(audit, "newer", assignments("AB"))
    commit(audit, "prior", assignments("A B"), [delay * 1000] * 2)
    assert drain(audit)[-1].errors["newer"] == expected


def test_a_look_is_bounded_whatever_the_keys_and_the_rate(audit, monkeypatch):
    monkeypatch.setattr(unread, "COMMITS", 2)
    monkeypatch.setattr(unread, "_MOVES_AT_ONCE", 100)
    engine = Engine(Population(2000), seed=1)
    load_side(audit.store, "prior", engine.truth_map(), progress=print)
    for _ in range(3):
        keys = pl.col("event").cast(pl.String).str.pad_end(1000, "x")
        events = engine.move_at_random(2000).with_columns(match_key=keys)
        commit_events(audit.store, "newer", events)
    commits = drain(audit)
    assert len(commits) == 2 and all(len(orjson.dumps(c, default=tuple)) < 25_000 for c in commits)
    assert len(combined(commits).groups) == activity.GROUPS


def test_a_rare_key_keeps_an_entity_among_many_worse_ones(audit):
    load_both(audit, pairs_of(500))
    stray = assignments({("CRM", "498a"): "e499"}, match_key="RARE")
    audit.send(merging(range(0, 400, 2)) + stray)
    assert ("e499", "RARE", 1, 2, 3) in drain(audit)[0].gains["newer"]
