"""The review queue, by keyboard, in Chromium."""

import re
import shlex

import polars as pl
import pytest
from playwright.sync_api import expect

from g2audit_stream.queries.findings import lookups
from tests.findings.test_marks import judged
from tests.helpers import assignments, frame


@pytest.fixture
def example(audit):
    """Its wrong joins, the worst first, are of the newer entities 0, 1, 2 and 3."""
    audit.load("prior", frame("A B C D E F G H I J K L M N OPQ"))
    audit.load("newer", frame("ABCDE FGHI JKL MN OP Q"))
    return audit


def at(tab, entity):
    """Wait until that finding is on show, with what accepting it would do."""
    expect(tab.page.locator("h1")).to_contain_text(f"entity {entity}")
    tab.shows("the baseline changes like this")


def test_single_keys_go_through_what_is_left_under_the_filters(tab, serving, example, home):
    page, keys = tab.page, tab.page.keyboard
    tab.open(serving().base_url, f"{home}/findings?error=joins")
    expect(tab.link("To review")).to_have_text("To review4")
    tab.shows("Start reviewing")
    keys.press("j")
    at(tab, 0)
    tab.shows("4 left to review")
    tab.field("Your name").fill("Ana")
    keys.press("Enter")
    keys.press("n")
    keys.type("be just")  # each letter but two is a key
    keys.press("Enter")
    keys.press("b")
    at(tab, 1)
    tab.shows("3 left to review", "the baseline is right", "be just")
    keys.press("j")
    at(tab, 2)
    expect(page.get_by_text("be just")).to_be_hidden()
    page.reload()
    at(tab, 2)
    keys.press("e")
    at(tab, 3)
    keys.press("z")
    at(tab, 2)
    keys.press("e")
    at(tab, 3)
    keys.press("u")
    at(tab, 1)  # the one that was skipped
    tab.shows("1 left to review")
    keys.press("b")
    tab.shows("Nothing is left to review")
    assert page.url.endswith("findings?error=joins")
    expect(tab.link("Confirmed")).to_have_text("Confirmed2")
    log = example.reviews.log().reviews[::-1]
    assert [(each.action, each.finding) for each in log] == [
        ("confirm", "merged-0"),
        ("accept", "merged-2"),
        ("undo", "merged-2"),
        ("accept", "merged-2"),
        ("unsure", "merged-3"),
        ("confirm", "merged-1"),
    ]
    assert ({each.reviewer for each in log}, log[0].note, log[1].note) == ({"Ana"}, "be just", "")

    tab.link(re.compile("^Unsure")).click()
    tab.link("Merged 3").click()
    tab.shows("Set aside at", "1 unsure")


def test_a_key_that_is_held_down_or_prose_gives_no_verdict(tab, serving, example, home):
    tab.open(serving().base_url, f"{home}/findings")
    tab.link("Merged 0").click()
    at(tab, 0)
    tab.page.keyboard.down("b")
    at(tab, 1)
    tab.page.keyboard.down("b")
    tab.page.keyboard.up("b")
    tab.page.keyboard.press("Control+e")
    tab.page.keyboard.type("double")
    tab.button(re.compile("^Skip$")).click()
    at(tab, 2)
    assert len(example.reviews.log().reviews) == 1


def test_single_records_are_regrouped_with_their_names_in_sight(tab, serving, audit, home):
    page, keys = tab.page, tab.page.keyboard
    names = pl.Series("name", ["Ann", "Ann", "Ann", "Bob", "Bob", "Bob"])
    audit.load("prior", frame("AB C DEF").with_columns(names), show="name")
    audit.load("newer", frame("ABCD EF"))
    tab.open(serving().base_url, f"{home}/findings/merged-0")
    at(tab, 0)
    expect(page.locator("tbody.outside")).to_contain_text(re.compile("Bob.*E.*Bob.*F"))
    expect(tab.button("The engine is right")).to_contain_text("1 out of an entity of 3")
    expect(tab.card("If the engine is right")).to_contain_text("3 → 2")

    keys.press("r")
    keys.press("2")  # for the whole first block, and then on to the next
    expect(tab.field("Group of B")).to_have_value("2")
    keys.press("ArrowLeft")
    keys.press("1")
    expect(tab.field("Group of C")).to_be_focused()
    keys.press("1")
    expect(tab.card("With these groups")).to_contain_text("2 → 3")
    keys.press("Enter")
    tab.shows("each is partly right", "1 record moved")
    assert judged(audit.reviews.get(1)) == ["ABC", "D"]
    tab.link("Review 1").click()
    expect(tab.card("As it was seen")).to_contain_text(re.compile("C10Group 1"))


def test_long_blocks_are_folded_and_move_whole(tab, serving, audit, home):
    page, keys = tab.page, tab.page.keyboard
    names = pl.Series("name", ["Ann"] * 18 + ["Bob"])
    audit.load("prior", frame("ABCDEFGHIJ KLMNOPQR S").with_columns(names), show="name")
    audit.load("newer", frame("ABCDEFGHIJKLMNOPQRS"))
    tab.open(serving().base_url, f"{home}/findings/merged-0")
    tab.shows("and 7 more", "and 5 more")
    keys.press("a")
    expect(page.locator(".blocks .record")).to_have_count(19)
    for key in ("a", "r", "ArrowRight", "1", "Enter"):
        keys.press(key)
    tab.shows("8 records moved", "Nothing is left to review")
    assert judged(audit.reviews.get(1)) == ["ABCDEFGHIJKLMNOPQR", "S"]


def test_the_page_of_a_list_is_in_its_address(tab, serving, audit, home):
    records = [("", str(number)) for number in range(240)]
    audit.load("prior", frame({record: record[1] for record in records}))
    audit.load("newer", frame({record: f"n{int(record[1]) // 2:03}" for record in records}))
    tab.open(serving().base_url, f"{home}/findings?category=merged")
    tab.button("Next").click()
    tab.shows("51 to 100")
    tab.page.reload()
    tab.link("Merged n060").click()
    at(tab, "n060")
    tab.page.keyboard.press("b")
    at(tab, "n059")
    tab.link("in merged").click()
    tab.shows("51 to 100")
    expect(tab.link("Merged n060")).to_be_hidden()
    tab.button("First page").click()
    tab.shows("1 to 50")


def test_a_large_finding_opens_on_its_parts_and_its_strays(tab, serving, audit, home):
    records = [("", str(number)) for number in range(3000)]
    odd = {records[number]: f"stray{number}" for number in (17, 1500, 2999)}
    audit.load("prior", frame(dict.fromkeys(records, "p")))
    audit.load("newer", frame(dict.fromkeys(records, "n") | odd))
    tab.open(serving().base_url, f"{home}/findings/split-p")
    expect(tab.card("Its parts").locator("li")).to_contain_text(["2,997", *["stray"] * 3])
    shown = tab.page.locator(".chip .record").all_text_contents()
    assert sorted(shown[:3]) == ["1500", "17", "2999"]


def test_a_large_finding_counts_its_lone_records_together(tab, serving, audit, home):
    records = [("", str(number)) for number in range(500)]
    audit.load("prior", frame(dict.fromkeys(records) | dict.fromkeys(records[:20], "p")))
    audit.load("newer", frame(dict.fromkeys(records, "n")))
    tab.open(serving().base_url, f"{home}/findings/merged-n")
    expect(tab.card("Its parts").locator("li")).to_have_text(["20 in p", "480 in 480 more parts"])


def test_a_filtered_list_searches_on_and_offers_what_is_known(
    tab, serving, audit, home, monkeypatch
):
    monkeypatch.setattr(lookups, "_RECORDS_PER_REQUEST", 50)
    monkeypatch.setattr(lookups, "_RECORDS_PER_STEP", 50)
    shared = {("CRM", str(number)): str(number) for number in range(2000)}
    audit.load("prior", frame(shared))
    audit.load("newer", frame(shared | {("WEB", name): name for name in "vwxyz"}))
    tab.open(serving().base_url, f"{home}/one-sided")
    expect(tab.page.locator("tbody tr")).to_have_count(5)
    assert tab.asked("one-sided?") > 25

    monkeypatch.undo()
    audit.send(assignments({("CRM", "1"): "0"}, match_key="PHONE"))
    audit.send(assignments({("CRM", "3"): "2"}, match_key="NAME"))
    tab.link("Findings").click()
    tab.field("Match key").fill("PHONE")
    offered = tab.page.locator("datalist option")
    expect(offered).to_have_count(4)
    values = offered.evaluate_all("options => options.map(option => option.value)")
    assert sorted(values) == ["CRM", "NAME", "PHONE", "WEB"]
    tab.button("Filter").click()
    expect(tab.link("Wrong joins")).to_have_text("Wrong joins1 pair")

    tab.link("Lookup").click()
    tab.field("Record id").fill("x")
    tab.page.keyboard.press("Enter")
    expect(tab.card("Record").first).to_contain_text("WEB x")


def test_notices_follow_the_finding_and_slow_work_shows(tab, serving, example, home):
    page = tab.page
    tab.tolerated = ["404"]
    page.clock.install()
    example.reviews.confirm("merged-3", example.findings.get("merged-3").fingerprint)
    tab.open(serving().base_url, f"{home}/findings/merged-3")
    tab.shows("Confirmed at")
    tab.shows("This overrules")  # The preview comes later, and `e` does nothing without it.
    example.send(assignments({("", "N"): "apart"}))
    page.clock.fast_forward("00:06")
    tab.shows("This finding has changed")
    expect(page.get_by_text("Confirmed at")).to_be_hidden()
    example.send(assignments({("", "N"): "3"}))
    page.clock.fast_forward("00:06")
    tab.shows("Confirmed at")
    expect(page.get_by_text("This finding has changed")).to_be_hidden()

    held = []
    page.route("**/accept", lambda route: held.append(route))
    page.keyboard.press("e")
    expect(tab.button("Overrule review 1")).to_be_visible()
    with page.expect_request("**/accept"):
        page.keyboard.press("y")
    expect(tab.button("The engine is right")).to_have_attribute("aria-busy", "true")
    held[0].continue_()
    tab.shows("moved in the baseline")
    example.reviews.undo(2)
    page.clock.fast_forward("00:06")
    tab.shows("Review 2 was undone")


def test_an_empty_audits_command_works_as_pasted(tab, serving, audit, home, spawn, tmp_path):
    audit.store.create()
    frame("AB C").write_csv(tmp_path / "truth.csv")
    tab.open(serving().base_url, home)
    tab.shows("No baseline yet")
    spawn(*shlex.split(tab.page.locator("pre").inner_text())[1:])
    tab.shows("No events yet")


def test_a_redis_password_is_not_in_the_commands(serving, redis_url):
    secret = redis_url.replace("://", "://default:hunter2@")
    assert "hunter2" not in serving(redis=secret).get("/command-flags").text


def test_overruling_a_review_takes_a_second_key(tab, serving, audit, home):
    keys = tab.page.keyboard
    audit.load("prior", frame("AB CD E"))
    audit.load("newer", frame("A BCDE"))
    tab.open(serving().base_url, f"{home}/findings/overlapped-0")
    at(tab, 0)
    accept = tab.button("The engine is right")
    expect(accept).to_contain_text("Joins 5 pairs and parts 1 pair: moves")
    # It is given after the page has its preview.
    audit.reviews.confirm("merged-1", audit.findings.get("merged-1").fingerprint, "twins")
    question = tab.page.locator(".verdicts [role=alert]")
    for key in "ee":
        keys.press(key)
        expect(question).to_contain_text("overrules review 1, which confirmed merged-1")
    keys.press("Escape")
    expect(question).to_be_empty()

    tab.page.reload()
    expect(accept).to_contain_text("Overrules review 1")
    keys.press("r")
    tab.field("Group of E").fill("1")
    keys.press("Enter")
    expect(question).to_contain_text("twins")
    assert len(audit.reviews.log().reviews) == 1
    keys.press("y")
    tab.shows("each is partly right", "1 record moved")


@pytest.mark.parametrize("detour", ["note", "more", "elsewhere"])
def test_enter_saves_the_groups_after_a_detour(tab, serving, audit, home, detour):
    keys = tab.page.keyboard
    audit.load("prior", frame("ABCDEFGHIJ KLMNOPQR S"))
    audit.load("newer", frame("ABCDEFGHIJKLMNOPQRS"))
    tab.open(serving().base_url, f"{home}/findings/merged-0")
    at(tab, 0)
    for key in ("r", "ArrowDown", "9"):
        keys.press(key)
    if detour == "note":
        keys.type("nwhy")
        keys.press("Enter")
        expect(tab.field("Group of A")).to_be_focused()
    elif detour == "more":
        tab.button("and 5 more").click()
        expect(tab.field("Group of all 8 records")).to_be_focused()
    else:
        tab.page.locator("h1").click()
    assert audit.reviews.log().reviews == []
    keys.press("Enter")
    tab.shows("1 record moved in the baseline")
    assert audit.reviews.get(1).note == "why" * (detour == "note")


@pytest.mark.parametrize("verdict", "eb")
def test_going_back_offers_to_undo_the_verdict(tab, serving, example, home, verdict):
    keys = tab.page.keyboard
    tab.open(serving().base_url, f"{home}/findings/merged-0")
    at(tab, 0)
    keys.press(verdict)
    at(tab, 1)
    keys.press("k")
    tab.shows("This is no longer a finding" if verdict == "e" else "Confirmed at")
    expect(tab.page.locator("a[href$='review=1']").first).to_be_visible()
    keys.press("z")
    tab.shows("5 left to review")
    at(tab, 0)
    assert example.reviews.get(1).undone_by == 2


def test_a_finding_that_a_neighbours_review_settled_leads_to_that(tab, serving, audit, home):
    audit.load("prior", frame("AB C"))
    audit.load("newer", frame("A BC"))
    audit.reviews.accept("merged-1", audit.findings.get("merged-1").fingerprint)
    tab.open(serving().base_url, f"{home}/findings/overlapped-0")
    tab.shows("This is no longer a finding", "Review 1")


def test_the_count_follows_an_undo_elsewhere(tab, serving, example, home):
    example.reviews.confirm("merged-3", example.findings.get("merged-3").fingerprint)
    tab.page.clock.install()
    tab.open(serving().base_url, f"{home}/findings/merged-0")
    tab.shows("4 left to review")
    example.reviews.undo(1)
    tab.page.clock.fast_forward("00:06")
    tab.shows("5 left to review")


def test_the_page_of_a_large_finding_is_in_its_address(tab, serving, audit, home):
    records = [("", str(number)) for number in range(900)]
    prior = frame({record: f"p{int(record[1]) % 2}" for record in records})
    audit.load("prior", prior.with_columns(name="RECORD_ID"), show="name")
    audit.load("newer", frame(dict.fromkeys(records, "n")))
    tab.open(serving().base_url, f"{home}/findings/merged-n?error=joins")
    tab.shows("too many records to compare them all", "once among those compared")
    expect(tab.page.get_by_text("in one record only")).to_be_hidden()
    tab.button("Next").click()
    tab.shows("401 to 800")
    tab.page.reload()
    tab.shows("401 to 800", "Its parts", "1 left to review")
    expect(tab.page.locator(".queue a")).to_have_text("in wrong joins")
    expect(tab.page.locator(".queue a")).to_have_attribute("href", f"{home}/findings?error=joins")
    tab.button("Previous").click()
    tab.shows("1 to 400")
