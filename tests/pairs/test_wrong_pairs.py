from collections import Counter
from itertools import combinations
from pathlib import Path
from random import Random

import polars as pl
import pytest

from g2audit_stream import InputWarning, compare, limits
from g2audit_stream.errors import TooLarge
from tests.helpers import frame
from tests.pairs.brute import entity_map
from tests.seeds import seeded


def random_sides(random):
    records = [f"r{n}" for n in range(random.randint(2, 25))]
    return [
        {r: random.randrange(kinds) for r in records if r == "r0" or random.random() < 0.9}
        for kinds in (random.randint(1, 8), random.randint(1, 8))
    ]


def brute_force(prior, newer, strangers=False):
    """The kind of error, its entity and the two records."""
    wrong = set()
    for a, b in combinations(sorted(newer), 2):
        known = (a in prior) + (b in prior)
        same = known == 2 and prior[a] == prior[b]
        if newer[a] == newer[b] and not same and known >= 2 - strangers:
            wrong.add(("join", f"e{newer[a]}", a, b))
        if newer[a] != newer[b] and same:
            wrong.add(("split", f"e{prior[a]}", a, b))
    return wrong


def written(path):
    """As `brute_force` gives them, each with its entity's count."""
    read = pl.read_parquet if path.suffix == ".parquet" else pl.read_csv
    rows = read(path).to_dicts()
    found = {
        (
            row["error"],
            row["newer_entity_l" if row["error"] == "join" else "prior_entity_l"],
            *sorted((row["unique_id_l"], row["unique_id_r"])),
        ): row["wrong_in_entity"]
        for row in rows
    }
    assert len(found) == len(rows)
    return found


@seeded(30)
def test_the_pairs_equal_brute_force(seed, tmp_path, recwarn):
    prior, newer = random_sides(Random(seed))
    sides, path = (entity_map(prior), entity_map(newer)), tmp_path / "wrong.csv"
    sample = "entities" if seed % 3 == 0 else None
    expected = brute_force(prior, newer, strangers=bool(sample))
    counts = Counter(pair[:2] for pair in expected)
    compare(*sides, sample=sample, wrong_pairs=path)
    assert written(path) == {pair: counts[pair[:2]] for pair in expected}
    assert not recwarn

    compare(*sides, sample=sample, wrong_pairs=path, pairs_per_entity=5)
    some = written(path)
    assert some.keys() <= expected
    assert Counter(pair[:2] for pair in some) == {key: min(n, 5) for key, n in counts.items()}
    left_out = len(expected) - len(some)
    assert [f"leaves out {left_out} wrong" in str(w.message) for w in recwarn] == [True][:left_out]


def test_a_giant_entity_gives_pairs_of_many_records(tmp_path):
    truth = pl.select(id=pl.int_range(200_000)).with_columns(cluster=pl.col("id") // 2)
    giant, path = truth.with_columns(cluster=1), tmp_path / "wrong.parquet"
    with pytest.warns(InputWarning, match="leaves out 19,999,799,000 wrong pairs of 1 large"):
        compare(truth, giant, wrong_pairs=path)
    rows = pl.read_parquet(path)
    assert len(rows) == 1000 and (rows["prior_entity_l"] != rows["prior_entity_r"]).all()
    assert pl.concat([rows["unique_id_l"], rows["unique_id_r"]]).n_unique() > 1900
    with pytest.raises(TooLarge, match=f"over {limits.WRONG_PAIRS:,} wrong pairs"):
        compare(truth, giant, wrong_pairs=path, pairs_per_entity=10**30)


FILES = {
    "truth.csv": "cluster_id,data_source,record_id\n1,crm,=1+1\n2,web,@b\n",
    "run.csv": "cluster_id,data_source,record_id,match_key\n-x,crm,=1+1,\n-x,web,@b,+NAME\n",
}


def test_the_file_is_safe_in_a_spreadsheet_and_is_no_match_list(command):
    assert command("compare -p truth.csv -n run.csv --wrong-pairs w.csv", FILES).code == 0
    header, row = Path("w.csv").read_text().splitlines()
    assert row == "join,CRM,'=1+1 ,WEB,'@b ,1,2,'-x ,'-x ,,NAME,1"
    assert "may say that some are no match" in command("compare -p w.csv -n run.csv").refusal
    judged = {"w.csv": f"{header},label\n{row},0\n"}
    figures = command("compare --labels w.csv -n run.csv --json", judged).figures
    assert figures["scores"]["labelled"]["false_positive"] == 1


def test_each_run_has_its_own_file_and_no_input_is_replaced(command):
    assert command("compare -p truth.csv -n run.csv truth.csv --wrong-pairs w.csv", FILES).code == 0
    assert [len(written(Path(f"w-{n}.csv"))) for n in (1, 2)] == [1, 0]
    for flags in ("--wrong-pairs run.csv", "--wrong-pairs out.csv -o out"):
        assert "choose another name" in command(f"compare -p truth.csv -n run.csv {flags}").refusal
    assert Path("run.csv").read_text() == FILES["run.csv"]


@seeded(6)
def test_a_stored_audit_gives_the_file_that_compare_does(seed, audit, tmp_path, recwarn):
    sides = list(map(entity_map, random_sides(Random(seed))))
    sample = "entities" if seed % 2 else None
    audit.load("newer", sides[1].with_columns(match_key="record_id"))
    audit.load("prior", sides[0], sample=sample)
    done = audit.export.wrong_pairs(tmp_path / "stored.csv", 7)
    keyed = sides[1].with_columns(match_key="record_id")
    compare(sides[0], keyed, sample=sample, wrong_pairs=tmp_path / "own.csv", pairs_per_entity=7)
    assert (tmp_path / "stored.csv").read_text() == (tmp_path / "own.csv").read_text()
    every = brute_force(*random_sides(Random(seed)), strangers=bool(sample))
    assert (done.pairs, done.pairs + done.left_out) == (
        len(written(tmp_path / "own.csv")),
        len(every),
    )


def test_export_leaves_out_those_who_came_after_a_sample(command, audit):
    assert "on both sides" in command("export --wrong-pairs -o w.csv").refusal
    audit.load("newer", entity_map({"a": 1, "b": 1}))
    audit.load("prior", entity_map({"a": 1}), sample="entities", labelled_at="1h")
    audit.send([{"record_id": "late", "entity_id": "e1"}])
    assert "Wrote 1 wrong pairs" in command("export --wrong-pairs -o w.csv").out
    assert written(Path("w.csv")) == {("join", "e1", "a", "b"): 1}
    assert "--force" in command("export --wrong-pairs -o w.csv").refusal


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--wrong-pairs out.csv", "out.csv"),
        ("--wrong-pairs out.parquet", "out.parquet"),
        ("--wrong-pairs out.csv -n run.csv", "out-2.csv"),
        ("--before truth.csv --broken out.csv", "out.csv"),
        ("--before truth.csv --id-map out.csv", "out.csv"),
        ("-o out", "out.csv"),
        ("-o out", "out.json"),
    ],
)
def test_a_file_that_was_added_to_is_not_replaced(g2audit, flags, name):
    frame("AB CD").write_csv("truth.csv")
    frame("ABC D").write_csv("run.csv")
    command, path = f"compare -p truth.csv -n run.csv {flags}", Path(name)
    assert g2audit(command)[0] == g2audit(command)[0] == 0
    if path.suffix == ".parquet":
        pl.read_parquet(name).with_columns(label=1).write_parquet(name)
    elif path.suffix == ".csv":
        pl.read_csv(name).with_columns(label=1).write_csv(name)
    else:
        path.write_text('{"name": "mine"}')
    edited = path.read_bytes()
    code, _, err = g2audit(command)
    assert (code, f"{name} exists" in err, path.read_bytes()) == (2, True, edited)
