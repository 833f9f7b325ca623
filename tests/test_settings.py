import pytest

from g2audit_stream.errors import BadInput
from g2audit_stream.settings import load_settings
from g2audit_stream.worker.service import serving
from tests.servers import free_port

FILE = """
port = 1
host = "::1"
kafka = "file:9092"
redis = "redis://:hunter2@localhost"

[[audits.default.topics]]
name = "rows"
format = "debezium"
fields = { record_id = "rid" }

[[audits.default.topics]]
name = "labels"
side = "prior"
"""


@pytest.fixture
def config(tmp_path):
    def write(text=FILE):
        (tmp_path / "g2audit.toml").write_text(text)
        return tmp_path / "g2audit.toml"

    return write


def test_flags_beat_variables_which_beat_the_file(config, monkeypatch):
    monkeypatch.setenv("G2AUDIT_PORT", "2")
    monkeypatch.setenv("G2AUDIT_KAFKA", "variable:9092")
    monkeypatch.setenv("G2AUDIT_HOST", "")
    settings = load_settings(config(), port=3, kafka=None)
    assert (settings.url, settings.kafka) == ("http://[::1]:3", "variable:9092")
    assert "hunter2" not in repr(settings)
    assert load_settings(config(), data_dir="here").redis is None


def test_a_named_topic_replaces_only_its_sides_topics(config):
    def topics(**flags):
        return {t.name: (t.side, t.format) for t in load_settings(config(), **flags).topics}

    labels = {"labels": ("prior", "native")}
    assert topics() == topics(topic="rows") == {"rows": ("newer", "debezium"), **labels}
    assert topics(topic="other") == {"other": ("newer", "native"), **labels}
    assert topics(audit="second") == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('kafak = "x"', "setting kafak: there is no such key"),
        ("port = 0", "setting port: Input should be greater"),
        ("token = ['hunter2']", "setting token: Input should be a valid string$"),
        ('public_url = "http://[x"', "setting public_url"),
        ('public_url = "audit.example"', "setting public_url: write it as https://HOST"),
        ("port = ", "not valid TOML"),
        (FILE.replace("record_id", "record"), "topics.0.fields.record: there is no such key"),
    ],
)
def test_a_mistake_is_named(config, text, cause):
    with pytest.raises(BadInput, match=cause):
        load_settings(config(text))


def test_a_gate_waits_for_a_plain_topic_unless_it_may_be_another_audits():
    assert load_settings(topic="events").awaited("default") == ["events"]
    assert load_settings(topic="events").awaited("nightly") == []
    assert load_settings(topic="events", audit="nightly").awaited("nightly") == []


async def test_a_worker_names_variables_that_are_no_setting(redis_url, config, monkeypatch, caplog):
    monkeypatch.setenv("G2AUDIT_CONFIG", str(config("")))
    monkeypatch.setenv("G2AUDIT_LOG_LEVEL", "info")
    monkeypatch.setenv("G2AUDIT_WEBHOOK_URL", "hunter2")
    monkeypatch.setenv("G2AUDIT_token", "hunter2")
    async with serving(redis=redis_url, port=free_port()):
        pass
    assert [message for message in caplog.messages if "G2AUDIT" in message] == [
        "The variable G2AUDIT_WEBHOOK_URL is not a setting, and is ignored",
        "The variable G2AUDIT_token is not a setting, and is ignored",
    ]
