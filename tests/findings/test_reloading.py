"""An exported baseline loads again as it was, with no flag that says how to read it."""

import pytest

from g2audit_stream import Columns
from tests.helpers import frame


@pytest.fixture(params=["csv", "parquet", "download"])
def exported(request, audit, tmp_path):
    def export():
        path = tmp_path / f"baseline.{request.param}"
        if request.param == "download":
            path.write_bytes(b"".join(audit.export.csv_parts("prior")))
        else:
            audit.export.entity_map("prior", path)
        return path

    return export


def test_an_accepted_entity_among_numbered_ones_is_no_marker(audit, exported):
    audit.load("prior", frame("ABCD E F"))
    audit.load("newer", frame("AB CD E F"))
    audit.reviews.accept("split-0", audit.findings.get("split-0").fingerprint)
    pairs = audit.load("prior", exported()).pairs
    assert (pairs.prior, pairs.common) == (2, 2)


def test_a_samples_records_that_stand_alone_stay_labelled(audit, exported):
    labels = {("", "A"): "1", ("", "B"): "1", ("", "C"): None, ("", "D"): None}
    audit.load("prior", frame(labels), sample="entities", columns=Columns(alone=[""]))
    before = audit.load("newer", frame("AB CDX"))
    after = audit.load("prior", exported(), sample="entities")
    assert (after.records, after.scores) == (before.records, before.scores)
