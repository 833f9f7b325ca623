"""`changes` = `compare --before` = brute force, on seeded random streams through real Redis."""

from dataclasses import asdict
from random import Random
from zlib import crc32

import polars as pl
import pytest

from g2audit_stream import compare, limits
from g2audit_stream.core import rosters, state
from g2audit_stream.core.change import RunChange
from g2audit_stream.queries import changes
from g2audit_stream.store import change_log, codec, generations, log_frames, past, renumbering
from g2audit_stream.store.redis.pinned import PinnedConnection
from tests import oracle
from tests.changes import brute
from tests.core.test_properties import SIDES, World
from tests.helpers import commit, frame
from tests.seeds import seeded

ALL = 1000


@pytest.fixture(params=["as small", "as large"], autouse=True)
def _limits(request, monkeypatch):
    if request.param == "as large":  # rosters spill, and most ids find their number taken
        monkeypatch.setattr(rosters, "INLINE_RECORDS", 2)
        monkeypatch.setattr(codec, "ROWS_PER_COMMAND", 6)
        monkeypatch.setattr(state, "ID_BITS", 6)
        monkeypatch.setattr(generations, "_BUCKET_ROWS", 4)
        monkeypatch.setattr(change_log, "_LOAD_MOVES", 4)
        monkeypatch.setattr(log_frames, "_PART_BYTES", 0)
        monkeypatch.setattr(renumbering, "_FEW_PARTS", 0)
        monkeypatch.setattr(renumbering, "_WORTH_LEAVING", 0)


def keyed(entities):
    keys = [[None, "NAME", "DOB"][crc32(repr(item).encode()) % 3] for item in entities.items()]
    return frame(entities).with_columns(MATCH_KEY=pl.Series(keys, dtype=pl.String))


def between(audit, first, end=None):
    """The change, once the quicker way to its counts has been found to agree."""
    found = changes.between(audit.store, first, end, ALL)
    assert asdict(changes.counts_between(audit.store, first, end)).items() <= vars(found).items()
    return found


class Story:
    """An audit, a model of it, and the newer side as it stood at each entry of the log."""

    def __init__(self, audit, seed, sample=None):
        self.audit, self.world, self.sample = audit, World(seed), sample
        self.random, self.models, self.whole = self.world.random, {}, {}
        self.world.entity_ids = self.world.entity_ids[:6]  # so that there are many pairs
        for side in SIDES:
            self.load(side)
        self.moments = {}
        self.note()

    def note(self):
        self.moments[self.audit.store.head().log.next] = dict(self.models["newer"].entities)

    def renumbered(self):
        """The newer side, with its ids shuffled among its entities and a few unused ones."""
        entities = self.models["newer"].entities
        old = sorted({*filter(None, entities.values()), "98", "99"})
        new = dict(zip(old, self.random.sample(old, len(old)), strict=True))
        return {record: new.get(entity) for record, entity in entities.items()}

    def load(self, side, loaded=None):
        loaded = loaded or self.world.entity_map()
        sample = self.sample if side == "prior" else None
        if sample:  # where a blank entity would mean "not labelled"
            loaded = {record: entity or f"only-{record[1]}" for record, entity in loaded.items()}
        self.audit.load(side, frame(loaded), sample=sample)
        self.models[side], self.whole[side] = oracle.Side(loaded), self.random.random() < 0.4

    def send(self, side):
        events = [self.world.event(self.whole[side]) for _ in range(self.random.choice([1, 3, 9]))]
        assert commit(self.audit, side, events) == {}
        for event in events:
            self.models[side].apply(event)

    def step(self):
        side, step = self.random.choice([*SIDES, "newer"]), self.random.random()
        if step < 0.15 and self.models[side].entities:
            self.load(side)
        elif step < 0.2 and self.models["newer"].entities and not self.sample:
            self.audit.freeze()
            self.models["prior"] = oracle.Side(self.models["newer"].entities)
        elif step < 0.25:
            self.audit.repair()
        elif step < 0.5:
            self.load("newer", self.renumbered())
        else:
            self.send(side)
        self.note()

    def span(self):
        first, end = sorted(self.random.choices(list(self.moments), k=2))
        return first, self.random.choice([end, None])

    def groupings(self, first, end):
        after = self.moments[end or max(self.moments)]
        strangers = self.world.records if self.sample else ()
        return dict(self.models["prior"].entities), self.moments[first], after, strangers


@pytest.mark.parametrize("sample", [None, "entities"])
@seeded(2)
def test_any_span_of_any_stream(audit, seed, sample, tmp_path):
    story = Story(audit, seed, sample)
    for _ in range(12):
        story.step()
        span = story.span()
        found = between(audit, *span)
        assert brute.plain(found) == brute.change(*story.groupings(*span))
    prior, before, after, strangers = story.groupings(*span)
    changes.report(audit.store, changes.Span(*span), ALL, tmp_path / "b.csv", tmp_path / "m.csv")
    broken, id_map = (
        pl.read_csv(tmp_path / name, infer_schema=False) for name in ("b.csv", "m.csv")
    )
    assert set(broken["RECORD_ID"]) == brute.broken_records(prior, before, after, strangers)
    assert dict(id_map.select("OLD_ID", "NEW_ID").rows()) == brute.id_map(before, after)


@pytest.mark.parametrize("matches_only", [(), ("prior",), ("newer",), SIDES], ids=str)
@seeded(1, first=10)
def test_files_give_the_same_down_to_the_match_keys(audit, seed, matches_only):
    world = World(seed)
    rng, world.entity_ids = world.random, world.entity_ids[:4]
    anchor = {("", "anchor"): "0"}  # files that share no record are refused

    def load(side, entities):
        audit.load(side, keyed(entities), matches_only=side in matches_only)
        return entities

    prior, before = (load(side, world.entity_map() | anchor) for side in SIDES)
    first, after = audit.store.head().log.next, before
    for step in rng.sample(["prior", "newer", "events", "newer"], 4):
        if step == "prior":
            prior = load("prior", world.entity_map() | anchor)
        elif step == "newer":
            after = load("newer", world.entity_map() | anchor)
        else:
            known = world.records if "newer" in matches_only else [*after]
            moved = {record: rng.choice(world.entity_ids) for record in rng.sample(known, 2)}
            audit.send(
                keyed(moved).rename(str.lower).rename({"cluster_id": "entity_id"}).to_dicts()
            )
            after = after | moved
        flags = {f"{side}_matches_only": True for side in matches_only}
        files = compare(keyed(prior), keyed(after), before=keyed(before), limit=ALL, **flags).change
        assert between(audit, first) == files
        every = prior | before | after
        groupings = [
            oracle.completed(each, every) if side in matches_only else each
            for side, each in (("prior", prior), ("newer", before), ("newer", after))
        ]
        assert brute.plain(files) == brute.change(*groupings)


@pytest.mark.parametrize("labelled_at", [None, "2020-01-01T00:00:00Z"])
@seeded(1, first=30)
def test_a_samples_strangers_count_unless_they_came_late(audit, seed, labelled_at):
    rng, records = Random(seed), [("", str(n)) for n in range(30)]

    def grouped(some):
        return {record: rng.choice("abcd") for record in some}

    prior, before, early = grouped(records[:10]), grouped(records), records[:20]
    audit.load("prior", frame(prior), sample="records", labelled_at=labelled_at)
    audit.load("newer", frame(grouped(early)))
    audit.load("newer", keyed(before))
    first, after = audit.store.head().log.next, before
    for _ in range(4):
        after = after | grouped(rng.sample(records, 4))
        audit.load("newer", keyed(after))
        found = between(audit, first)
        expected = brute.change(prior, before, after, early if labelled_at else records)
        assert brute.plain(found) == expected
        if not labelled_at:
            options = {"before": keyed(before), "sample": "records", "limit": ALL}
            assert found == compare(frame(prior), keyed(after), **options).change
    assert expected != brute.change(prior, before, after)


@pytest.mark.parametrize("sample", [None, "entities"])
@seeded(1, first=20)
def test_commits_that_land_between_its_reads(audit, seed, sample, monkeypatch):
    monkeypatch.setattr(renumbering, "_WORK", 10**6)  # a long span is then read in several parts
    for module in (log_frames, changes):
        monkeypatch.setattr(module, "_WORK", 10**5)
    story = Story(audit, seed, sample)
    for _ in range(6):
        story.step()
    send, attempt, expected, busy = PinnedConnection.send, changes._regrouping, [], []

    def interrupt():
        if busy == [False] and len(expected) < 4 and story.random.random() < 0.5:
            busy[0] = True
            story.send(story.random.choice(SIDES))
            story.note()
            busy[0] = False

    def one_transaction_at_a_time(connection, commands):
        if busy != [False]:
            return send(connection, commands)
        replies, unsent = [], []
        for command in [*commands, None]:
            if command in (("MULTI",), None):
                interrupt()
                replies += send(connection, unsent)
                unsent = []
            unsent.append(command)
        return iter(replies)

    def noted(tables, first, end, *more):
        expected.append(brute.change(*story.groupings(first, end)))
        busy.append(False)
        try:
            return attempt(tables, first, end, *more)
        finally:
            busy.clear()

    monkeypatch.setattr(PinnedConnection, "send", one_transaction_at_a_time)
    monkeypatch.setattr(changes, "_regrouping", noted)
    for _ in range(4):
        expected.clear()
        found = changes.between(audit.store, min(story.moments), None, ALL)
        assert brute.plain(found) == expected[-1]
        expected.clear()
        counts = changes.counts_between(audit.store, min(story.moments))
        assert asdict(counts).items() <= expected[-1].items()
        story.load("prior")


@pytest.mark.parametrize("_limits", ["as small"], indirect=True)
@seeded(1, first=40)
def test_a_change_far_larger_than_the_memory_limit(audit, seed, monkeypatch, tmp_path):
    monkeypatch.setattr(renumbering, "_FEW_PARTS", 0)
    monkeypatch.setattr(renumbering, "_WORTH_LEAVING", 0)
    rng, records = Random(seed), [("", str(n)) for n in range(150)]
    prior, before = ({r: f"e{rng.randrange(50)}" for r in rng.sample(records, 140)} for _ in "12")
    # Some entities stay, some are only renamed, and the rest are dealt anew or run away.
    fates = {entity: rng.choice("srddd") for entity in sorted(set(before.values()))}
    after = {
        record: {"s": old, "r": f"r{old}"}.get(fates.get(old))
        or rng.choice(["giant", f"e{rng.randrange(50)}", f"e{rng.randrange(50)}"])
        for record in rng.sample(records, 140)
        for old in [before.get(record)]
    }
    audit.load("prior", frame(prior))
    for run, entities in (("good", before), ("bad", after)):
        audit.load("newer", keyed(entities), run=run)
    found, files = [], []
    for limit in (10**9, 45_000):
        monkeypatch.setattr(limits, "memory_bytes", limit)
        paths = {name: tmp_path / f"{name}.csv" for name in ("broken", "id_map")}
        found.append([audit.changes(run="bad", limit=ALL, **paths), audit.changes(limit=3)])
        files.append([sorted(path.read_text().splitlines()) for path in paths.values()])
    assert found[0] == found[1] and files[0] == files[1]
    assert brute.plain(found[1][0]) == brute.change(prior, before, after)
    broken = pl.read_csv(paths["broken"], infer_schema=False)["RECORD_ID"]
    assert sorted(broken) == sorted(brute.broken_records(prior, before, after))

    audit.load("newer", keyed(before), run="back")
    back, expected = audit.runs.get("back").change, brute.change(prior, after, before)
    assert vars(back) == {name: expected[name] for name in vars(back)}


@pytest.mark.parametrize("_limits", ["as small"], indirect=True)
def test_judging_a_run_reads_only_the_arrivals_beside_a_move(audit, monkeypatch):
    prior = {("", str(n)): f"e{n // 3}" for n in range(900)}
    before = dict.fromkeys([("", "0"), ("", "1"), ("", "3")], "e0")
    audit.load("prior", frame(prior))
    audit.load("newer", frame(before))
    read, with_priors = [], past.with_priors
    monkeypatch.setattr(past, "with_priors", lambda *a: read.append(len(a[1])) or with_priors(*a))
    audit.load("newer", frame(prior))
    assert audit.runs.list()[0].change == RunChange(0, 0, 0, 2, ids_kept=2 / 3)
    assert 0 < sum(read) < 100
