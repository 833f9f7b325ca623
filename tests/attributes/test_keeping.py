"""Attributes come from files, show beside their records, and leave with them."""

from collections import Counter

import polars as pl
import pytest

from g2audit_stream.errors import BadInput, InputWarning, NotFound, TooLarge
from g2audit_stream.pipeline import housekeeping
from tests.attributes.conftest import NAMES, people, stored
from tests.findings.cases import records_of
from tests.helpers import assignments, frame
from tests.oracle import grouping

[(SOURCE, _)] = grouping("A")


def test_a_finding_shows_only_the_named_columns_and_which_values_agree(named):
    [finding] = named.findings.page().findings
    rows = named.findings.get(finding.id).records
    assert {row.record_id: (row.attributes, row.agreement) for row in rows} == {
        "A": ({"name": "Ada Byron"}, {"name": "common"}),
        "B": ({"name": "ADA  byron"}, {"name": "common"}),
        "C": ({"name": "Cy Young"}, {"name": "unique"}),
    }
    assert stored(named) == {record: [name] for record, name in NAMES.items()}


def test_a_file_sets_its_own_columns_and_records_and_leaves_the_rest(named):
    towns = pl.DataFrame({"DATA_SOURCE": SOURCE, "RECORD_ID": list("ACZ"), "Town": list("xyz")})
    with pytest.warns(InputWarning, match="1 record is on neither side"):
        assert named.attributes.load(towns, "town") == 2
    named.attributes.load(towns[:1].with_columns(NAME=None), ["NAME"])
    named.load("newer", people("ABCE", TOWN=pl.lit("w"))[2:], show="TOWN")
    assert named.attributes.names == ["name", "town"]
    assert stored(named) == {
        "A": ["", "x"],
        "B": ["ADA  byron"],
        "C": ["Cy Young", "w"],
        "D": ["Di Prince"],
        "E": ["Ed Hall", "w"],
    }
    assert named.findings.record(SOURCE, "A").record.attributes == {"name": None, "town": "x"}
    named.attributes.drop("Name")
    assert stored(named) == {"A": ["x"], "C": ["w"], "E": ["w"]}
    with pytest.raises(NotFound, match="it keeps town"):
        named.attributes.drop("name")


def delete(audit, record, side="newer"):
    audit.send([{"data_source": SOURCE, "record_id": record, "deleted": True}], side)


def whole(audit, entity, records):
    members = [{"data_source": SOURCE, "record_id": record} for record in records]
    audit.send([{"entity_id": entity, "records": members}])


def home(audit, record):
    return audit.findings.record(SOURCE, record).newer.entity_id


WAYS = {
    "a delete": (lambda audit: delete(audit, "E"), "ABCD"),
    "a delete on one of two sides": (lambda audit: delete(audit, "A"), "ABCDE"),
    "deletes on both": (lambda audit: [delete(audit, "A"), delete(audit, "A", "prior")], "BCDE"),
    "an emptied entity": (lambda audit: whole(audit, home(audit, "E"), ""), "ABCD"),
    "an entity without it": (lambda audit: whole(audit, home(audit, "E"), "F"), "ABCD"),
    "a load of the newer side": (lambda audit: audit.load("newer", frame("AB")), "ABCD"),
    "a load of the prior side": (lambda audit: audit.load("prior", frame("AB")), "ABCE"),
    "a freeze": (lambda audit: audit.freeze(), "ABCE"),
    "a repair": (lambda audit: audit.repair(), "ABCDE"),
    "a move": (lambda audit: audit.send(assignments("AE")), "ABCDE"),
}


@pytest.mark.parametrize("way", WAYS)
def test_they_leave_with_their_record(named, way, monkeypatch):
    act, left = WAYS[way]
    act(named)
    if "entity" in way:
        monkeypatch.setattr(housekeeping, "RELEASED_MINUTES", 0)
        housekeeping.tidy(named.store)
    assert stored(named) == {record: [NAMES[record]] for record in left}
    assert len(named.store.call("KEYS", "*:attributes")) == 1


def test_they_leave_although_a_matches_only_side_implied_the_record(named):
    named.load("prior", frame("AB"), matches_only=True)
    delete(named, "E")
    assert sorted(stored(named)) == list("ABC")


def test_limits(named):
    with pytest.warns(InputWarning, match="2 values of 'note' passed 1,000 characters"):
        named.attributes.load(people("AB", note=pl.lit("é" * 1001)), "note")
    assert stored(named)["A"][1] == "é" * 999 + "…"
    many = {f"c{n}": pl.lit("x") for n in range(19)}
    for load in (named.attributes.load, lambda rows, show: named.load("newer", rows, show=show)):
        with pytest.raises(TooLarge, match="up to 20 attributes"):
            load(people("A", **many), list(many))
        with pytest.raises(BadInput, match="no column 'nme'"):
            load(people("A"), ["nme"])
    with pytest.raises(BadInput, match="has none of its records"):
        named.attributes.load(people("Z"), "secret")
    assert named.attributes.names == ["name", "note"]
    assert named.snapshot().records.shared == 3


def test_a_link_escapes_ids_and_goes_by_data_source(audit):
    audit.load("newer", frame({("crm", "a/b?c#d é"): "1", ("web", "7"): "1", ("web", ".."): "1"}))
    audit.attributes.link("https://mdm.example/{data_source}?id={record_id}")
    audit.attributes.link("http://crm.example/people/{record_id}", " crm")

    def links():
        return [row.link for row in audit.findings.entity("newer", "1").records]

    own = "http://crm.example/people/a%2Fb%3Fc%23d%20%C3%A9"
    assert links() == [own, None, "https://mdm.example/WEB?id=7"]
    audit.attributes.link(None)
    assert links() == [own, None, None]


@pytest.mark.parametrize(
    "template",
    [
        "javascript:alert(1)//https://x/{record_id}",
        "//x.example/{record_id}",
        "https://{record_id}/",
        "https://x.example{record_id}",
        "https:///{record_id}",
        "https://x.example/",
        "https://x.example/{record_id}/{name}",
        "https://x.example/{record_id}\n",
        "https://x.example/{record_id}" + "a" * 1000,
    ],
)
def test_a_link_is_http_with_a_fixed_host(audit, template):
    with pytest.raises(BadInput, match="write a link as"):
        audit.attributes.link(template)


def test_a_stray_stands_out_on_any_page_of_a_giant(audit, monkeypatch):
    monkeypatch.setattr("g2audit_stream.queries.findings.parts.SURVEYED", 10)
    monkeypatch.setattr("g2audit_stream.queries.findings.parts._CHUNK", 10)
    names = {("", str(n)): "Ada" if n % 40 else f"stray {n}" for n in range(200)}
    audit.load("prior", frame(names).with_columns(name="CLUSTER_ID"), show="name")
    audit.load("newer", frame(dict.fromkeys(names, "all")))
    marks, cursor = [], ""
    while cursor is not None:
        page = audit.findings.get("merged-all", cursor=cursor, limit=20)
        marks += [(row.attributes["name"][:3], row.agreement.get("name")) for row in page.records]
        cursor = page.next
    assert sorted(marks) == [("Ada", "common")] * 195 + [("str", "unique")] * 5


@pytest.mark.parametrize("size", [400, 402])
def test_every_page_counts_values_over_the_whole_or_says_that_it_does_not(audit, g2audit, size):
    records = frame({("", str(n)): str(n % (size // 2)) for n in range(size)})
    audit.load("prior", records.with_columns(name="CLUSTER_ID"), show="name")
    audit.load("newer", records.with_columns(CLUSTER_ID=pl.lit("all")))
    for read in (
        lambda at: audit.findings.get("merged-all", cursor=at, limit=150),
        lambda at: audit.findings.entity("newer", "all", cursor=at, limit=150),
    ):
        rows = records_of(read)
        if size == 400:
            marks = Counter(row.agreement["name"] for row in rows)
            assert marks == {"common": 2, "shared": 398}
        assert {row.partly_compared for row in rows} == {size > 400}
    assert ("the marks count only some" in g2audit("findings merged-all")[1]) == (size > 400)


def test_one_sided_records_are_not_compared_with_each_other(audit):
    audit.load("newer", people("A B C"), show="name")
    rows = audit.findings.one_sided("newer").records
    assert [(bool(row.attributes["name"]), row.agreement) for row in rows] == [(True, {})] * 3
