import json

import pytest

from g2audit_stream.core.events import EVENTS
from g2audit_stream.errors import BadInput, TooLarge
from g2audit_stream.formats.events import body
from g2audit_stream.formats.events.decode import decode_request
from g2audit_stream.formats.events.source import Source
from tests.formats.events.rows import rows

A = {"record_id": 'a,"]\\', "entity_id": 1}
B = {"record_id": "b", "entity_id": 2, "x": [{}, {}]}
a, b = json.dumps(A), json.dumps(B)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"{a}\n{b}", [1, 2]),
        (f"\ufeff\r\n{a}\r\n  \r\n {b}\r\n\r\n", [2, 4]),
        (f"[{a},{b}]\n", [1, 1]),
        (f"[{a}]\n[]\n[{b}]", [1, 3]),
        (f"[{a},\n{b}]", [1, 2]),
        (f"[{a}\n,{b}]", [1, 2]),
        (f"\n[\n{a},\n\n{b}\n]", [3, 5]),
        (json.dumps([A, B], indent=2), [2, 6]),
    ],
)
def test_json_and_json_lines(text, lines):
    request = decode_request(text.encode(), 55)
    assert rows(request, "time") == [('/a,"]\\', "1", 55), ("/b", "2", 55)]
    assert [request.line(message) for message in request.events["message"]] == lines


def test_one_pretty_printed_event():
    assert rows(decode_request(json.dumps(B, indent=0).encode(), 0)) == [("/b", "2")]


@pytest.mark.parametrize("text", [b"", b" \n", b"[]", b"[\n]"])
def test_no_events(text):
    assert decode_request(text, 0).events.equals(EVENTS.to_frame())


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (f'{a}\n\n{{"record_id": 1}}\n{{', "line 3: entity_id is missing"),
        (f"{a[:-1]}\n{b}", "line 1: not JSON"),
        (f"{a}\noops\n{b}", "line 2: not JSON"),
        (f"{a}\n{b}\n{a}{b}", "line 3: not JSON"),
        (f"[\n{a},\n7\n]", "line 3: an event must be a JSON object"),
        (f"[\n{a},\n]", "line 3: not JSON"),
        (f"[\n{a},\n{b}", "line 3: not JSON"),
        (f"[{a}],[{b}]", "line 1: not JSON"),
        (f'[{a},\n{{"record_id": 1,\n"entity_id": oops}}]', "line 3: not JSON"),
        (f'{a}\n{{"entity_id": 1, "records": []}}', "line 2: per-record and whole-entity"),
    ],
)
def test_a_refusal_names_the_first_bad_line(text, error):
    with pytest.raises(BadInput, match=f"^{error}") as caught:
        decode_request(text.encode(), 0)
    assert not isinstance(caught.value, TooLarge)


def test_limits_are_too_large():
    with pytest.raises(TooLarge, match=r"^line 2: record_id is longer"):
        decode_request(f"{a}\n{json.dumps(A | {'record_id': 'x' * 2000})}".encode(), 0)
    padded = a.encode().ljust(33 * 2**20)
    with pytest.raises(TooLarge, match="request is larger than 32 MiB"):
        decode_request(padded, 0)
    assert len(decode_request(padded, 0, limit=None).events) == 1


def test_numbering_runs_on_across_batches(monkeypatch):
    monkeypatch.setattr(body, "_BATCH", 2)
    text = f"[{a},{b}]\n{a}\n[]\n[]\n{b}\n"
    events = decode_request(text.encode(), 0).events
    assert events.schema == EVENTS
    assert events.select("message", "event").rows() == [(0, 0), (0, 1), (1, 2), (4, 3)]
    with pytest.raises(BadInput, match=r"^line 6"):
        decode_request(f"{text}{{}}".encode(), 0)


def test_info_messages_cannot_be_posted():
    with pytest.raises(BadInput, match="need an engine"):
        decode_request(b'{"AFFECTED_ENTITIES": []}', 0, Source("senzing-info"))
