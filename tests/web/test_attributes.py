"""Attributes and segments in the dashboard."""

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.helpers import frame

MARKUP = '<img src=x onerror="alert(1)"> & [red]\x1b[2J'


@pytest.fixture
def towns(audit):
    town = pl.Series(["Bath", "bath", MARKUP, "York", "York", "York"])
    audit.load("prior", frame("AB C DEF").with_columns(town=town), show="town")
    audit.load("newer", frame("ABC DE F"))
    audit.attributes.link("https://crm.example/find?id={record_id}")


def test_values_are_marked_and_stay_text(tab, serving, towns, home, g2audit):
    tab.open(serving().base_url, f"{home}/findings/merged-0")
    expect(tab.page.locator("td .attribute.common")).to_have_text(["Bath", "bath"])
    expect(tab.page.locator("td .attribute.unique")).to_have_text(MARKUP)
    own = tab.link("Open C in your own system")
    expect(own).to_have_attribute("href", "https://crm.example/find?id=C")
    for command in ("findings merged-0", "lookup C", "breakdown --by town"):
        assert MARKUP.replace("\x1b", r"\x1b") in g2audit(command)[1]


def test_segments_sort_and_lead_to_their_findings(tab, serving, towns, home):
    tab.page.set_viewport_size({"width": 360, "height": 700})
    tab.open(serving().base_url, f"{home}/breakdown")
    card = tab.card("Scores by segment")
    card.get_by_role("combobox").select_option("town")
    names, charted = card.locator("tbody td:first-child"), card.locator(".dots .name")
    expect(names).to_have_text(["York", MARKUP, "Bath", "bath"])
    expect(card.get_by_role("img").first).to_have_accessible_name("Precision 1.0000, recall 0.3333")
    # The prior gives the second no pair, so it has no recall to draw.
    assert [card.get_by_role("img").nth(n).locator("circle").count() for n in (0, 1)] == [2, 1]
    assert (tab.asked("breakdown"), tab.overflow()) == (1, 0)

    card.get_by_role("button", name="Precision").focus()
    tab.page.keyboard.press("Enter")
    for own in (names, charted):
        expect(own).to_have_text([MARKUP, "Bath", "bath", "York"])
    tab.page.keyboard.press("Enter")
    expect(names).to_have_text(["York", "Bath", "bath", MARKUP])
    expect(card.locator("[aria-sort=descending]")).to_have_text("Precision")

    tab.page.reload()
    names.get_by_role("link", name="York").click()
    tab.shows("town=York")
    expect(tab.page.locator("tbody tr")).to_have_count(1)
    expect(tab.page.locator("tbody tr")).to_contain_text("Split")
    tab.link("Drop this filter").click()
    expect(tab.page.locator("tbody tr")).to_have_count(2)


def test_a_segment_that_cannot_be_counted_leaves_the_rest_of_the_view(tab, serving, towns, home):
    tab.tolerated = ["404"]
    tab.open(serving().base_url, f"{home}/breakdown?by=city")
    tab.shows("no attribute 'city': it keeps town", "Entity sizes")
    tab.card("Scores by segment").get_by_role("combobox").select_option("data-source")
    tab.shows("0.5000")


def test_a_tables_order_and_page_are_in_the_address(tab, serving, audit, home):
    records = frame({("", str(n)): str(n // 2) for n in range(60)})
    audit.load("prior", records.with_columns(town="t" + pl.col("CLUSTER_ID")), show="town")
    audit.load("newer", records)
    tab.open(serving().base_url, f"{home}/breakdown?by=town")
    card = tab.card("Scores by segment")
    for name in ("Segment", "Segment", "Next"):
        card.get_by_role("button", name=name).click()
    tab.shows("26 to 30")
    tab.page.reload()
    expect(card.locator("tbody td:first-child")).to_have_text(["t4", "t3", "t2", "t1", "t0"])
    expect(card.locator("[aria-sort=descending]")).to_have_text("Segment")
    card.get_by_role("combobox").select_option("data-source")
    expect(card.locator("tbody td:first-child")).to_have_text(["(none)"])
