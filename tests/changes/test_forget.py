"""After `forget`, no value in Redis has the record's id."""

import zlib
from contextlib import suppress

import cramjam
import polars as pl
import pytest

from g2audit_stream import connect
from g2audit_stream.errors import Conflict, Loading
from g2audit_stream.store import scrubbing
from tests.alerts.rig import Rig, merging, pairs_of
from tests.helpers import assert_exact, assignments, frame
from tests.labels.brute import labels_frame

GONE = "ada-lovelace"


def keys_with(audit, text):
    node, found = audit.store.server.node(audit.store.keys.head), set()
    readers = {
        b"string": lambda key: [node.get(key)],
        b"hash": lambda key: [part for item in node.hgetall(key).items() for part in item],
        b"list": lambda key: node.lrange(key, 0, -1),
        b"zset": lambda key: node.zrange(key, 0, -1),
        b"set": node.smembers,
    }
    for key in node.scan_iter():
        for value in readers[node.type(key)](key):
            for unpack in (bytes, zlib.decompress, cramjam.zstd.decompress):
                with suppress(zlib.error, cramjam.DecompressionError):
                    if text.encode() in bytes(unpack(value)):
                        found.add(key.decode().rpartition("}:")[2].removeprefix(generation(audit)))
    return found


def generation(audit):
    return f"{audit.store.head().generation}:"


def review(audit, verdict, finding, note=""):
    return getattr(audit.reviews, verdict)(finding, audit.findings.get(finding).fingerprint, note)


def test_a_record_is_forgotten_wherever_it_went(audit, g2audit):
    """As with Splink, an entity goes by the id of one of its records."""
    me, home = ("CRM", GONE), f"crm-__-{GONE}"
    truth = pairs_of(2000) | {me: None, ("CRM", "friend"): "f"}
    shown = frame(truth).with_columns(name=pl.lit("Countess ") + pl.col("RECORD_ID"))
    audit.load("prior", shown, show="name")
    audit.load("newer", frame(truth))
    audit.labels.load(
        pl.DataFrame(
            {
                "DATA_SOURCE_L": ["CRM"],
                "RECORD_ID_L": [GONE],
                "DATA_SOURCE_R": ["CRM"],
                "RECORD_ID_R": ["friend"],
                "LABEL": [0],
            }
        )
    )
    rig = Rig(audit)
    rig.wait(1)
    glued = dict.fromkeys([me, ("CRM", "friend"), *pairs_of(30)], home)
    audit.send(assignments(glued, version=3) + merging(range(100, 120, 2)))
    rig.wait(11)
    review(audit, "confirm", f"merged-{home}", f"not {GONE}, surely")
    for run in (truth, truth | glued):
        audit.load("newer", frame(run))
    accepted = review(audit, "accept", f"merged-{home}")

    code, _, errors = g2audit(f"forget {GONE} --data-source crm")
    assert code == 2 and "delete it first" in errors
    audit.send(assignments(dict.fromkeys(glued, "renamed")))
    audit.send([{"data_source": "CRM", "record_id": GONE, "deleted": True, "version": 9}])
    places = {"records", "attributes", "changes", "reviews", "reviews:undo", "reviews:marks"}
    assert keys_with(audit, GONE) >= places | {"alerts:open", "alerts:memory"}
    before = audit.changes()
    assert audit.snapshot().scores.labelled.unjudged

    code, output, _ = g2audit(f"forget {GONE} nobody --data-source crm")
    assert code == 0 and "Forgot 1 of 2" in output
    rig.wait(11)
    assert keys_with(audit, GONE) == set()
    labelled = audit.snapshot().scores.labelled
    assert not (labelled and labelled.unjudged)
    assert audit.changes().false_added == before.false_added
    assert audit.reviews.log().reviews[-1].note == "not [forgotten], surely"
    audit.reviews.undo(accepted.id)
    del truth[me], glued[me]
    assert_exact(audit, truth, truth | dict.fromkeys(glued, "renamed"))
    assert audit.forget("crm", [GONE]).records == 0


def test_claims_on_it_and_its_draws_go_too(audit):
    audit.load(
        "prior", frame({("", GONE): "1", ("", "B"): "1"}).with_columns(DRAWN=1), sample="records"
    )
    claims = [{"entity_id": n, "records": [{"record_id": GONE}, {"record_id": n}]} for n in "xy"]
    audit.send(claims, "prior")
    assert audit.forget("", [GONE]).from_baseline == 1
    assert keys_with(audit, GONE) == set()
    audit.send([{"entity_id": n, "deleted": True} for n in "yx"], "prior")
    assert_exact(audit, {("", "B"): "1"}, {})


def test_one_that_only_a_matches_only_side_implies_can_be_forgotten(audit):
    audit.load("prior", frame({("", GONE): GONE, ("", "B"): GONE, ("", "C"): "2"}))
    audit.load("newer", frame("BC"), matches_only=True)
    with pytest.raises(Conflict, match="'B' is on the newer side"):
        audit.forget("", [GONE, "B"])
    assert audit.forget("", [GONE]).namesakes == [GONE]
    assert keys_with(audit, f"\x1e{GONE}") == set()
    assert_exact(audit, {("", "B"): GONE, ("", "C"): "2"}, {("", "B"): "0", ("", "C"): "0"})


def test_it_waits_for_a_load_whose_log_would_bring_the_id_back(client, audit):
    for side in ("prior", "newer"):
        audit.load(side, frame({("", GONE): "1", ("", "B"): "1"}))

    def meddle(step):
        if step == "Catching up":
            audit.send([{"record_id": GONE, "deleted": True}])
            with pytest.raises(Loading):
                audit.forget("", [GONE])

    client.audit(audit.store.audit, meddle).load("newer", frame("B"))
    assert audit.forget("", [GONE]).records == 1
    assert keys_with(audit, GONE) == set()


def test_a_killed_loaders_tables_lose_it_too(audit):
    audit.load("prior", frame({("", GONE): "1", ("", "B"): "1"}))
    store, dead = audit.store, "d" * 16
    store.call("SADD", store.keys.generations, dead)
    store.call(
        "COPY", *(store.keys.table_of(g, "records") for g in (store.head().generation, dead))
    )
    audit.forget("", [GONE])
    assert keys_with(audit, GONE) == set()


def test_a_forget_that_is_interrupted_is_finished_by_another(audit, monkeypatch):
    """The last entry of the log has the record's namesake, and no move of the record."""
    friend, committing, rewritten = ("CRM", "friend"), scrubbing.committing, []
    audit.send(assignments(dict.fromkeys([("CRM", GONE), friend], f"crm-__-{GONE}")))
    audit.send([{"data_source": "CRM", "record_id": GONE, "deleted": True}])
    audit.send(assignments({friend: "renamed"}))

    def only_twice(store, work):
        if len(rewritten) == 2:
            raise KeyboardInterrupt
        rewritten.append(committing(store, work))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scrubbing, "committing", only_twice)
        audit.forget("crm", [GONE])
    audit.forget("crm", [GONE])
    assert keys_with(audit, GONE) == set()


@pytest.mark.parametrize("steps", range(4))
def test_a_namesake_gets_one_new_id_wherever_a_forget_stops(audit, monkeypatch, steps):
    """The last entry has a move of the record, and its namesake only in another's move."""
    own, friend, committing, done = ("CRM", GONE), ("CRM", "friend"), scrubbing.committing, []
    audit.send(assignments(dict.fromkeys([own, friend], f"crm-__-{GONE}")))
    audit.send(assignments({own: "next"}))
    audit.send(assignments({friend: "renamed"}) + assignments({own: "next"}, deleted=True))

    def interrupted(store, work):
        if len(done) == steps:
            raise KeyboardInterrupt
        done.append(committing(store, work))

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(scrubbing, "committing", interrupted)
        audit.forget("crm", [GONE])
    audit.forget("crm", [GONE])
    assert keys_with(audit, GONE) == set()
    moves = scrubbing.logged(audit.store, pl.lit(True))
    assert moves["newer_to"][0] == moves["newer_from"][1] != "renamed"


def test_the_embedded_servers_files_lose_it(tmp_path):
    def on_disk():
        return any(GONE.encode() in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())

    with connect(data_dir=tmp_path) as client:
        client.audit().load("prior", frame({("", GONE): "1", ("", "B"): "1"}))
    assert on_disk()
    with connect(data_dir=tmp_path) as client:
        client.audit().forget("", [GONE])
    assert not on_disk()


def crm(**entities):
    return frame({("CRM", GONE if name == "me" else name): e for name, e in entities.items()})


@pytest.mark.filterwarnings("ignore::g2audit_stream.errors.InputWarning")
def test_an_entity_of_a_match_list_is_a_namesake(audit):
    matches = pl.DataFrame({"unique_id_l": [GONE, "b", "c"], "unique_id_r": ["b", "c", "d"]})
    matches = matches.with_columns(source_dataset_l=pl.lit("crm"), source_dataset_r=pl.lit("crm"))
    audit.load("prior", crm(me="1", b="1", c="2", d="2"))
    audit.load("newer", matches)
    [finding] = audit.findings.all()
    review(audit, "confirm", finding.id)
    audit.load("newer", matches[1:])
    audit.forget("crm", [GONE])
    assert keys_with(audit, GONE) == set()
    assert audit.reviews.log().reviews[0].finding.startswith("merged-forgotten-")


@pytest.mark.parametrize("home", [GONE, f"Crm-__-{GONE}"])
def test_a_namesake_that_empties_later_goes_with_another_forget(audit, home):
    audit.load("newer", crm(me=home, b=home))
    audit.load("newer", crm(b=home))
    assert audit.forget("crm", [GONE]).namesakes == [home]
    assert audit.forget("crm", [GONE]).namesakes == [home]
    audit.load("newer", crm(b="b"))
    assert audit.forget("crm", [GONE]).namesakes == []
    assert keys_with(audit, GONE) == set()


def test_a_namesake_that_only_a_review_knows_goes_too(audit):
    home = f"Crm-__-{GONE}"
    audit.load("prior", crm(me=home, b=home))
    audit.load("newer", crm(me="1", b="2"))
    review(audit, "confirm", f"split-{home}")
    audit.load("newer", crm(b="2"))
    audit.freeze()
    audit.forget("crm", [GONE])
    assert keys_with(audit, GONE) == set()


def test_a_namesake_that_the_log_never_had_is_reported(audit):
    audit.load("prior", crm(me="1", b="1"))
    audit.load("newer", crm(b=f"crm-__-{GONE}"))
    assert audit.forget("crm", [GONE]).namesakes == [f"crm-__-{GONE}"]


def test_entities_that_only_resemble_a_namesake_keep_their_ids(audit):
    olds = {"a": "17", "b": "web-__-17", "c": "crm-__-170"}
    audit.send(assignments({("CRM", "17"): "own"}))
    for entities in (olds, dict.fromkeys(olds, "new")):
        audit.send(assignments({("CRM", name): entity for name, entity in entities.items()}))
    audit.send(assignments({("CRM", "17"): "own"}, deleted=True))
    audit.forget("crm", ["17"])
    assert {name: audit.record_history("crm", name).moves[0].old_id for name in olds} == olds


def test_a_busy_workers_alerts_do_not_restart_the_reading_of_the_reviews(audit, monkeypatch):
    """A long log takes more time to read than passes between two looks of the alert rules."""
    audit.load("prior", crm(me="1", b="1"))
    rewritten, reads = scrubbing._rewritten, []

    def slowly(connection, key, redact):
        if key.endswith(":reviews"):
            reads.append(audit.store.call("SET", audit.store.keys.of("alerts:memory"), "{}"))
            assert len(reads) < 10
        return rewritten(connection, key, redact)

    monkeypatch.setattr(scrubbing, "_rewritten", slowly)
    audit.forget("crm", [GONE])


def test_an_audit_with_no_log_has_nothing_to_forget(audit):
    audit.store.create()
    assert audit.forget("crm", [GONE]).records == 0


def test_a_record_that_only_labels_name_counts_as_known(audit):
    audit.labels.load(labels_frame([(("", GONE), ("", "b"), True), (("", "b"), ("", "c"), True)]))
    assert audit.forget("", [GONE, "nobody"]).records == 1
    assert keys_with(audit, GONE) == set()


def test_a_forget_that_lacks_the_data_source_renames_no_sources_entity(audit):
    for entity in ("crm-__-17", "new"):
        audit.send(assignments({("CRM", "17"): entity}))
    assert audit.forget("", ["17"]).records == 0
    assert audit.record_history("crm", "17").moves[0].old_id == "crm-__-17"
