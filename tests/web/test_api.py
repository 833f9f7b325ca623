import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from g2audit_stream import limits, migration
from g2audit_stream.store.generations import staging
from tests import oracle
from tests.helpers import assert_exact, assignments, frame
from tests.servers import free_port

WHOLE = {"entity_id": "1", "records": [{"record_id": "Q"}]}


@pytest.fixture
def http(serving, audit):
    client = serving()
    client.base_url = client.base_url.join(f"/audits/{audit.store.audit}")
    return client


def lines(*events):
    return "\n".join(map(json.dumps, events))


def test_events_are_answered_once_committed(http):
    answer = http.post("/events?side=prior", json=assignments("AB CD"))
    assert answer.json() == {"events": 4, "sequence": 1}
    http.post("/events", content=lines(*assignments("ABC"))).raise_for_status()
    http.post("/events", json={"record_id": "D", "entity_id": 0}).raise_for_status()
    expected = oracle.counts(oracle.grouping("AB CD"), oracle.grouping("ABCD"))
    assert oracle.counts_of(http.get("/snapshot").json()) == expected
    assert http.get("/snapshot?swap=true").json()["entities"]["split"] == 1


@pytest.mark.parametrize("path", ["/snapshot", "/findings"])
def test_an_audit_that_is_slow_to_open_holds_up_no_probe(http, audit, monkeypatch, path):
    audit.send(assignments("A"))
    opening, opened = threading.Event(), threading.Event()
    monkeypatch.setattr(migration, "migrate", lambda *_: opening.set() or opened.wait(25))
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(http.get, path)
        try:
            assert opening.wait(10)
            probe = http.get(http.base_url.join("/healthz"), timeout=10)
        finally:
            opened.set()
    assert (probe.status_code, asked.result().status_code) == (200, 200)


def test_requests_at_once_each_get_their_own_outcome(http, audit):
    audit.send(assignments("A"))
    bodies = [WHOLE if n % 5 == 0 else {"record_id": n, "entity_id": n % 3} for n in range(60)]
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda body: http.post("/events", json=body), bodies))
    assert [a.status_code for a in answers] == [400 if body is WHOLE else 200 for body in bodies]
    newer = {("", str(n)): str(n % 3) for n in range(60) if n % 5} | {("", "A"): "0"}
    assert_exact(audit, {}, newer)


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        (lines(*assignments("BC"), {"record_id": "D"}), 400, "line 3: "),
        (lines(*assignments("BC")) + "\n\n{", 400, "line 4: "),
        ("\n" + lines(WHOLE), 400, "line 2: the newer side takes only per-record events"),
        (lines({"record_id": "x" * 2000, "entity_id": 1}), 413, "line 1: "),
        ("[" * 100_000, 413, "line 1: "),
        (b"\xff\xfe", 400, "line 1: "),
    ],
    ids=["no entity", "cut short", "other form", "long id", "deep", "not text"],
)
def test_a_bad_request_is_refused_whole(http, audit, body, status, detail):
    audit.send(assignments("A"))
    answer = http.post("/events", content=body)
    assert (answer.status_code, answer.json()["detail"][: len(detail)]) == (status, detail)
    assert audit.snapshot().records.only_newer == 1


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_request_is_refused_and_frees_its_room(http, monkeypatch, chunked):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 2**20)
    monkeypatch.setattr(limits, "PENDING_BYTES", 2**21)
    for _ in range(3):
        body = (b" " * 2**16 for _ in range(17))
        assert http.post("/events", content=body if chunked else b"".join(body)).status_code == 413
    assert http.post("/events", json=assignments("A")).status_code == 200


def test_only_writes_that_a_load_would_lose_get_503(http, audit):
    with staging(audit.store, "newer"):
        assert http.post("/events?side=prior", json=assignments("A")).status_code == 200
        answer = http.post("/events", json={"entity_id": 1, "records": [{"record_id": "A"}]})
        assert http.get("/snapshot").json()["status"] == "loading"
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")


def test_history_listing_and_mistakes(serving, audit, audit_name):
    http, sent = serving(), audit.send(assignments("AB"))
    assert [each["audit"] for each in http.get("/audits").json()] == [audit_name]
    assert http.get(f"/audits/{audit_name}/history?since=1h").json()[-1]["time"] == sent.time
    assert http.get(f"/audits/{audit_name}/snapshot?at=now").json()["time"] == sent.time
    assert http.get(f"/audits/{audit_name}/history?limit=0").json()["detail"].startswith("limit: ")
    assert http.get("/audits/typo/snapshot").status_code == 404
    assert http.post("/audits/typo/events", json=assignments("A")).status_code == 404
    assert http.get("/audits/a%7Bb/snapshot").status_code == 400
    schema = http.get("/openapi.json").json()
    assert "pairs" in schema["components"]["schemas"]["Snapshot"]["properties"]


def test_a_write_with_a_mistake_changes_nothing(http, audit):
    audit.load("prior", frame("AB C"))
    audit.load("newer", frame("ABC"))
    before = audit.snapshot().sequence
    finding = "/findings/merged-0"
    seen = {"fingerprint": http.get(finding).json()["fingerprint"]}
    move = {"record": {"record_id": "B"}, "into": {"record_id": "C"}}
    answers = [
        http.post("/events?Side=prior", json=assignments("D")),
        http.delete("/labels?label=1"),
        http.post("/events/", json=assignments("D")),
        http.post(f"{finding}/confirm", json={**seen, "notes": "twins"}),
        http.post(f"{finding}/regroup", json={**seen, "moves": [move]}),
        http.post(f"{finding}/preview", json={"moves": [move]}),
        http.post(f"{finding}/accept", content="{,", headers={"content-type": "application/json"}),
    ]
    assert [(each.status_code, each.text and each.json()["detail"]) for each in answers] == [
        (400, "Side: there is no such parameter. This route takes side"),
        (400, "label: there is no such parameter. This route takes none"),
        (404, "Not Found"),
        (400, "notes: there is no such key"),
        (400, "into: there is no such key"),
        (400, "into: there is no such key"),
        (400, "the body is not valid JSON, at character 2"),
    ]
    assert (audit.snapshot().sequence, audit.reviews.log().reviews) == (before, [])


def test_a_finding_can_be_sent_back_as_it_was_read(http, audit):
    audit.load("prior", frame("AB C"))
    audit.load("newer", frame("ABC"))
    shown = http.get("/findings/merged-0").json()
    http.post("/findings/merged-0/confirm", json={**shown, "note": "twins"}).raise_for_status()
    assert [each.note for each in audit.reviews.log().reviews] == ["twins"]


def test_every_route_is_described(serving):
    paths = serving().get("/openapi.json").json()["paths"]
    routes = {(verb, path): route for path in paths for verb, route in paths[path].items()}
    assert ("get", "/audits/{name}/history") in routes
    assert [name for name, route in routes.items() if not route.get("description")] == []


def test_health_and_readiness(serving, audit):
    assert serving().get("/readyz").status_code == 200
    cut_off = serving(redis=f"redis://:hunter2@127.0.0.1:{free_port()}")
    assert cut_off.get("/healthz").status_code == 200
    for answer in (cut_off.get("/readyz"), cut_off.get("/audits")):
        assert (answer.status_code, "hunter2" in answer.text) == (503, False)


def test_an_audit_that_no_worker_serves_still_gets_a_history(serving, audit, audit_name):
    serving(audit="another").post(f"/audits/{audit_name}/events", json=assignments("AB"))
    assert [each.records.only_newer for each in audit.history()] == [2]


def test_a_stalled_upload_is_dropped(http, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0.1)
    url = http.base_url
    with socket.create_connection((url.host, url.port), timeout=30) as stalled:
        head = f"POST {url.path}events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n["
        stalled.sendall(head.encode())
        assert stalled.recv(12) == b"HTTP/1.1 400"
