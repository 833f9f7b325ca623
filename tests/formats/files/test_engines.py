"""Each engine's output, in the form in which it is written.

The files in written/ hold invented records. Splink 5.0, R, pandas and Spark 4.3 wrote them, Spark
with the columns of Zingg's match output. The other forms follow the engine's source, but for
AWS's, which has met no real job. Senzing's are in test_reader.py.
"""

import csv

import pytest

CLEAN = (8, 0, 2, 2, 2)
TRUTH = "../inputs/compressed/prior.csv"


def write(path, header, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])


@pytest.mark.parametrize(
    "name",
    [
        *("splink-dedupe.csv", "splink-dedupe.parquet", "zingg-match", "pd.feather"),
        *("r-write.csv", "r-write2.csv", "r-table.txt", "r-table.csv", "r-table-bare.tsv"),
    ],
)
def test_with_no_flags(compare, name):
    assert compare("written", f"-p {TRUTH} -n {name}").counts == CLEAN


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_splink_links_two_tables_whose_ids_repeat(compare, tmp_path, kind):
    rows = [(n if n < 3 else f"{s}{n}", s, n) for s in ("crm", "web") for n in range(1, 5)]
    write(tmp_path / "truth.csv", "CLUSTER_ID,DATA_SOURCE,RECORD_ID", rows)
    assert compare("written", f"-p {tmp_path}/truth.csv -n splink-link.{kind}").counts == CLEAN


def test_splinks_predictions_are_not_its_clusters(compare):
    refusal = compare("written", f"-p {TRUTH} -n splink-dedupe-predictions.csv").refusal
    assert "scored pairs" in refusal and "threshold" in refusal


def test_zinggs_link_output_lists_only_matches(compare, tmp_path):
    truth = [(min(n, 3) if n < 3 else f"{s}{n}", s, n) for s in "ab" for n in range(1, 5)]
    write(tmp_path / "truth.csv", "CLUSTER_ID,DATA_SOURCE,RECORD_ID", truth)
    links = [(f"1700000000000:{n}", 0.9, n, source) for n in (1, 2) for source in "ab"]
    write(tmp_path / "out/part-0.csv", "z_cluster,z_score,id,z_zsource", links)
    assert compare(tmp_path, "-p truth.csv -n out --newer-matches-only").counts == CLEAN


def test_dedupes_csv_example(compare, tmp_path):
    truth = [(cluster, n, "A\nB") for n, cluster in enumerate([7, 7, 8, 8, 1, 2, 3, 4])]
    write(tmp_path / "truth.csv", "True Id,Id,Site name", truth)
    found = [(cluster, 0.99, n, name) for cluster, n, name in truth]
    write(tmp_path / "out.csv", "Cluster ID,confidence_score,Id,Site name", found)
    flags = "-p truth.csv --prior-entity-column 'True Id' -n out.csv"
    assert compare(tmp_path, flags).counts == CLEAN


def test_dedupes_link_example(compare, tmp_path):
    rows = [
        (n, 0.9, source, n, "TV") if n < 2 else ("", "", source, f"{source}{n}", "TV")
        for source in (0, 1)
        for n in range(4)
    ]
    write(tmp_path / "out.csv", "Cluster ID,Link Score,source file,unique_id,title", rows)
    flags = "-p out.csv --prior-entity-column unique_id -n out.csv --row-ids"
    assert compare(tmp_path, flags).counts == CLEAN


def test_an_aws_jobs_success_folder(compare, tmp_path):
    arn = "arn:aws:glue:us-east-1:111122223333:table/db/people"
    rows = [(arn, n, f"{ord(match):032x}", "Rule 1") for n, match in enumerate("aabbcdef", 1)]
    for n in (0, 1):
        header = "InputSourceARN,RecordId,MatchID,MatchRule"
        write(tmp_path / f"success/part-{n}", header, rows[n::2])
    (tmp_path / "error").mkdir()
    flags = f"-p {TRUTH} --newer-data-source '' -n {tmp_path}"
    assert "'error', 'success'" in compare("written", flags).refusal
    assert compare("written", f"{flags}/success").counts == CLEAN
