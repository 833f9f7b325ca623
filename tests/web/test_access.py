import pytest

from g2audit_stream.errors import BadInput
from g2audit_stream.settings import load_settings
from g2audit_stream.worker.web.access import check_access
from tests.helpers import assignments

TOKEN, READ_TOKEN = "w" * 20, "r" * 20


def statuses(http, audit, **headers):
    path = f"/audits/{audit.store.audit}"
    read = http.get(f"{path}/snapshot", headers=headers)
    written = http.post(f"{path}/events", json=assignments("A"), headers=headers)
    return read.status_code, written.status_code


def test_another_page_can_neither_read_nor_write(serving, audit):
    http = serving()
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        assert statuses(http, audit, origin=origin) == (403, 403)
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80"):
        assert statuses(http, audit, host=host, origin=f"http://{host}") == (403, 403)
    assert audit.snapshot().sequence == 0
    for host in ("localhost:9", "[::1]:9", "127.0.0.1"):
        assert statuses(http, audit, host=host, origin=f"http://{host}") == (200, 200)


def test_tokens(serving, audit):
    http = serving(token=TOKEN, read_token=READ_TOKEN, public_url="https://audit.example")
    assert statuses(http, audit) == (401, 401)
    assert statuses(http, audit, authorization=f"Bearer {TOKEN}x") == (401, 401)
    assert statuses(http, audit, authorization=f"Bearer {READ_TOKEN}") == (200, 403)
    assert audit.snapshot().sequence == 0
    assert statuses(http, audit, authorization=f"bearer {TOKEN}", host="any.example") == (200, 200)
    for origin, status in (("https://audit.example", 200), ("https://other.example", 403)):
        assert statuses(http, audit, authorization=f"Bearer {TOKEN}", origin=origin)[1] == status
    assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [
        200,
        200,
        401,
    ]


def test_a_token_from_a_file_works_without_its_line_end(serving, audit, monkeypatch):
    monkeypatch.setenv("G2AUDIT_TOKEN", f"{TOKEN}\n")
    monkeypatch.setenv("G2AUDIT_READ_TOKEN", f"{READ_TOKEN}\r\n")
    http = serving()
    assert statuses(http, audit, authorization=f"Bearer {READ_TOKEN}") == (200, 403)
    assert statuses(http, audit, authorization=f"Bearer {TOKEN}") == (200, 200)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs a bearer token"),
        ({"host": "::", "read_token": READ_TOKEN}, "needs a bearer token"),
        ({"token": TOKEN, "read_token": TOKEN}, "a different"),
        ({"public_url": "https://audit.example"}, "needs a bearer token"),
        ({"token": "short"}, "16 characters"),
        ({"token": f"{TOKEN} "}, "white space"),
        ({"token": TOKEN, "read_token": f"{READ_TOKEN}\n"}, "white space"),
    ],
)
def test_unsafe_settings_are_refused(flags, cause):
    with pytest.raises(BadInput, match=cause):
        check_access(load_settings(**flags))
