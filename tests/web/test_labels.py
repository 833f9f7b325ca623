"""The dashboard of an audit that has labels."""

from playwright.sync_api import expect

from tests.alerts.rig import Rig
from tests.helpers import assignments, frame
from tests.labels.brute import labels_frame


def test_from_an_incident_to_a_verdict_with_labels_only(tab, serving, audit, home):
    audit.send(assignments("AB C DE F", match_key="NAME"))
    audit.labels.load(labels_frame("A=B A!C D=E D=F X=Y"))
    audit.send(assignments({("", "C"): "0"}, match_key="<b>PHONE</b>"))
    rig = Rig(audit)
    rig.restart(low={"kind": "floor", "score": "precision", "below": 0.9, "for": "0s"})
    rig.wait(1)
    tab.open(serving().base_url, home)
    expect(tab.tile("Precision")).to_contain_text("labelled0.6667")
    expect(tab.tile("Recall")).to_contain_text("0.5000 at worst")
    expect(tab.card("Labels")).to_contain_text("Unjudged: 1 the same")
    expect(tab.card("History")).to_contain_text("Labelled precision")
    expect(tab.page.get_by_text("No baseline yet")).to_be_hidden()

    tab.link("low").click()
    expect(tab.card("Match keys")).to_contain_text("<b>PHONE</b>")
    tab.link("Labelled different, together in newer").click()
    tab.shows("2 left to review")
    tab.button("The engine is right").click()
    tab.shows("Labelled the same, apart in newer", "Review 1")
    expect(tab.tile("Precision")).to_contain_text("1.0000")
    tab.button("The label is right").click()
    tab.shows("Nothing is left to review")
    tab.button("Undo").click()
    tab.shows("Labelled the same, apart in newer")
    assert [each.action for each in audit.reviews.log().reviews] == ["undo", "confirm", "accept"]

    tab.link("Reviews").click()
    with tab.page.expect_download() as saved:
        tab.button("Download the verdicts").click()
    assert saved.value.path().read_text().splitlines()[1:] == ["A,C,1.0"]


def test_beside_a_prior_they_are_not_the_headline(tab, serving, audit, home):
    audit.load("prior", frame("ABC"))
    audit.load("newer", frame("ABC"))
    audit.labels.load(labels_frame("A=B A!C"))
    tab.open(serving().base_url, home)
    expect(tab.tile("Precision")).to_contain_text("1.00000.5000 on the labels")
    tab.link("false positive").click()
    tab.shows("Labelled different, together in newer", "1 in all")


def test_a_label_that_a_review_flipped_offers_its_undo(tab, serving, audit, home):
    audit.load("newer", frame("AB"))
    audit.labels.load(labels_frame("A!B"))
    [pair] = audit.labels.page().labels
    audit.reviews.accept(pair.id, pair.fingerprint)
    tab.open(serving().base_url, f"{home}/labels/{pair.id}")
    tab.shows("Labelled the same", "Review 1")
    tab.page.keyboard.press("z")
    tab.shows("The label is right", "1 left to review")
