"""What the dashboard says of an audit that is stalled, or cannot be read."""

from playwright.sync_api import expect

from g2audit_stream.store.schema import Topic
from tests.helpers import edit_head, frame


def test_a_stall_has_its_cause_and_an_unreadable_audit_hides_no_other(
    tab, serving, audit, audit_name, client
):
    audit.load("prior", frame("AB C"))
    edit_head(audit, lambda head: head.topics.update(moves=Topic(side="newer")))
    redis = client.server.node("any")
    redis.pipeline().sadd("g2audit:audits", "later").set(
        "g2audit:{later}:head", '{"format": 99}'
    ).execute()

    http = serving()
    assert [each["audit"] for each in http.get("/audits").json()] == [audit_name]
    tab.open(str(http.base_url))
    expect(tab.page.locator("main")).to_contain_text("later cannot be read: audit later is stored")
    tab.page.get_by_role("link", name=audit_name).click()
    expect(tab.page.locator("#standing")).to_contain_text("Stalled.")
    expect(tab.page.locator("#standing")).to_contain_text("No worker has read topic moves")
