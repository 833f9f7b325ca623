"""Work that no file or topic has, when a side is loaded."""

import time

import polars as pl
import pytest

from g2audit_stream import compare, times
from g2audit_stream.errors import Conflict
from tests import oracle
from tests.helpers import assert_exact, assignments, frame

PRIOR = "AB CD EF"


def moment():
    time.sleep(0.002)
    now = times.iso(times.now())
    time.sleep(0.002)
    return now


def accept(audit, finding):
    return audit.reviews.accept(finding, audit.findings.get(finding).fingerprint)


@pytest.mark.parametrize(("newer", "finding"), [("ABCD EF", "merged-0"), ("A B CD EF", "split-0")])
def test_a_baseline_without_the_accepted_corrections_is_refused(audit, g2audit, newer, finding):
    audit.load("prior", frame(PRIOR))
    audit.load("newer", frame(newer))
    audit.reviews.undo(accept(audit, finding).id)
    audit.load("prior", frame(PRIOR))

    review = accept(audit, finding)
    frame(PRIOR).write_csv("truth.csv")
    code, _, errors = g2audit("load --prior truth.csv")
    assert (code, f"from review {review.id}" in errors, "--discard" in errors) == (2, True, True)
    assert_exact(audit, oracle.grouping(newer), oracle.grouping(newer))

    assert g2audit("export --side prior -o corrected.csv")[0] == 0
    assert g2audit("load --prior truth.csv --discard")[0] == 0
    assert_exact(audit, oracle.grouping(PRIOR), oracle.grouping(newer))
    accept(audit, finding)
    for _ in range(2):
        assert g2audit("load --prior corrected.csv")[0] == 0
        assert g2audit("load --prior truth.csv")[0] == 2
    assert_exact(audit, oracle.grouping(newer), oracle.grouping(newer))


def test_a_baseline_that_has_them_under_other_ids_and_more_records_loads(audit):
    audit.load("prior", frame(PRIOR))
    audit.load("newer", frame("ABCD EF"))
    accept(audit, "merged-0")
    audit.load("prior", frame("E F X ABCDY"))
    assert_exact(audit, oracle.grouping("E F X ABCDY"), oracle.grouping("ABCD EF"))


@pytest.mark.parametrize(("discard", "expected"), [(False, "ABEX CD"), (True, "AB CD EF")])
def test_http_events_since_the_export_outrank_it(audit, discard, expected):
    audit.load("prior", frame(PRIOR))
    audit.send(assignments("ABCDEFZ"))
    as_of = moment()
    audit.send([*assignments("EX"), {"record_id": "F", "deleted": True}])
    audit.load("newer", frame("AB CD EF"), as_of=as_of, discard=discard)
    assert_exact(audit, oracle.grouping(PRIOR), oracle.grouping(expected))


def test_whole_entities_since_the_export_are_not_dropped_unasked(audit):
    def entity(records):
        return [{"entity_id": 9, "records": [{"record_id": each} for each in records]}]

    audit.load("prior", frame(PRIOR))
    audit.send(entity("ABC"))
    audit.load("newer", frame(PRIOR), as_of=moment())
    as_of = moment()
    audit.send(entity("AC"))
    with pytest.raises(Conflict, match=r"changed 2 records.*discard=True"):
        audit.load("newer", frame(PRIOR), as_of=as_of)
    assert_exact(audit, oracle.grouping(PRIOR), oracle.grouping("AC B D EF"))
    audit.load("newer", frame(PRIOR), as_of=as_of, discard=True)
    assert_exact(audit, oracle.grouping(PRIOR), oracle.grouping(PRIOR))


@pytest.mark.parametrize("draws", [[1, 0, 0, 0, 1, 0], [0, 0, 2, 0, 1, 0]])
def test_an_exported_sample_loads_back_after_a_split_is_accepted(audit, tmp_path, draws):
    sheet, path = frame("ABCD EF").with_columns(DRAWN=pl.Series(draws)), tmp_path / "export.csv"
    audit.load("newer", frame("AB CD EFX"))
    audit.load("prior", sheet, sample="records")
    accept(audit, "split-0")
    before = audit.snapshot()
    for _ in range(2):
        audit.export.entity_map("prior", path)
        after = audit.load("prior", path, sample="records")
        assert (after.scores, after.records) == (before.scores, before.records)
        with pytest.raises(Conflict, match="lacks the corrections"):
            audit.load("prior", sheet, sample="records")
    elsewhere = compare(path, frame("AB CD EFX"), sample="records")
    assert elsewhere.scores.estimated == before.scores.estimated
