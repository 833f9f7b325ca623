"""A click in the dashboard reviews what the reviewer saw, and nothing else."""

import pytest
from playwright.sync_api import expect

from tests.helpers import assignments, frame


@pytest.fixture
def long_merge(tab, serving, audit, home):
    """The second page of a finding of 410 records."""
    records = [("", f"r{n:02}") for n in range(410)]
    audit.load("prior", frame(dict.fromkeys([*records, ("", "z")])))
    audit.load("newer", frame({**dict.fromkeys(records, "big"), ("", "z"): None}))
    tab.tolerated = ["409"]
    tab.open(serving().base_url, f"{home}/findings/merged-big")
    tab.button("Next").click()
    tab.shows("401 to 410")


def test_turning_back_does_not_vouch_for_a_change_on_another_page(tab, audit, long_merge):
    audit.send(assignments({("", "z"): "big"}))
    tab.button("Previous").click()
    tab.shows("1 to 400")
    expect(tab.button("The engine is right")).to_be_hidden(timeout=1000)
    tab.shows("This finding has changed")
    tab.button("The baseline is right").click()
    tab.shows("Nothing was changed")
    assert audit.reviews.log().reviews == []

    tab.button("Reload the finding").click()
    tab.button("The engine is right").click()
    tab.shows("411 records moved")


def test_accept_shows_a_colleagues_confirmation_first(tab, audit, long_merge):
    audit.reviews.confirm("merged-big", audit.findings.get("merged-big").fingerprint, "a junk key")
    tab.button("The engine is right").click()
    tab.shows("was confirmed by review 1")
    assert len(audit.reviews.log().reviews) == 1

    tab.button("Reload the finding").click()
    tab.shows("a junk key")
    tab.button("The engine is right").click()
    tab.button("Overrule review 1").click()
    tab.shows("moved in the baseline")


def test_a_double_click_undoes_one_review(tab, serving, audit, home):
    audit.load("prior", frame("A B C D"))
    audit.load("newer", frame("AB CD"))
    for finding in ("merged-0", "merged-1"):
        audit.reviews.accept(finding, audit.findings.get(finding).fingerprint)
    tab.open(serving().base_url, f"{home}/reviews")
    tab.button("Undo review 1").click()
    tab.shows("Review 1 was undone")
    # The log has grown by a row, so the second click of the two lands on another review.
    tab.button("Undo review 2").hover()
    tab.page.mouse.down(click_count=2)
    tab.page.mouse.up(click_count=2)
    tab.link("Findings").click()
    tab.shows("Damage, in pairs")
    assert tab.asked("reviews/2/undo") == 0
    assert [review.undoes for review in audit.reviews.log().reviews] == [1, None, None]
