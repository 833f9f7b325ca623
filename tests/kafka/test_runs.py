"""Runs that come through a topic, read by real workers."""

import random
import time

import orjson
import pytest

from g2audit_stream.kafka import producer
from g2audit_stream.kafka.marks import Begin, End
from g2audit_stream.kafka.publishing import publish
from g2audit_stream.settings import Settings
from tests import oracle
from tests.failures.rig import Rig
from tests.helpers import assert_exact, assignments, frame
from tests.servers import topics, wait_until


def grouping(seed, records=600):
    chance = random.Random(seed)
    kept = chance.sample(range(700), records)
    return {("S", str(record)): f"{seed}-{chance.randrange(200)}" for record in kept}


@pytest.fixture
def rig(kafka, redis_url, spawn):
    made = Rig(kafka, redis_url, spawn, records=10)
    made.prior = grouping(0, 700)
    made.audit.load("prior", frame(made.prior))
    made.publish = lambda entities, run: publish(
        Settings(kafka=kafka.address), made.topic, frame(entities), run=run
    )
    yield made
    made.client.close()


def ended(rig, count):
    """The runs, oldest first, once so many have ended."""

    def found():
        runs = rig.audit.runs.list()
        return len(runs) == count and runs[0].ended and runs[::-1]

    return wait_until(found, 40)


def messages(entities, *marks):
    """The first has the marks."""
    each = [
        {"key": e["record_id"].encode(), "value": orjson.dumps(e)} for e in assignments(entities)
    ]
    each[0]["headers"] = [mark if isinstance(mark, tuple) else mark.header() for mark in marks]
    return each


def test_two_workers_take_a_backlog_one_run_at_a_time(rig, monkeypatch):
    """The tiny runs leave partitions out, and the third is killed half way."""
    nights = [grouping(1), grouping(2, 1), grouping(3), grouping(4), grouping(5, 2), grouping(6)]
    monkeypatch.setattr(producer, "_MESSAGES_AT_ONCE", 200)

    def killed(step):
        if step.startswith("Sent"):
            raise KeyboardInterrupt

    for number, night in enumerate(nights):
        if number == 2:
            with pytest.raises(KeyboardInterrupt):
                settings = Settings(kafka=rig.kafka.address)
                publish(settings, rig.topic, frame(night), run="3", progress=killed)
        else:
            rig.publish(night, str(number))
    rig.launch(), rig.launch()
    runs = ended(rig, 6)
    assert [run.state for run in runs] == ["whole"] * 2 + ["unfinished"] + ["whole"] * 3
    for run, night in zip(runs, nights, strict=True):
        if run.state == "whole":
            assert oracle.counts_of(run.snapshot) == oracle.counts(rig.prior, night)
    rig.audit.wait(20)
    assert_exact(rig.audit, rig.prior, nights[-1])
    assert {past.records.shared for past in rig.audit.history()} <= {0, 1, 2, 600}

    # A plain publish removes nothing. A load reads the runs after its export again, as runs.
    rig.publish(grouping(7, 5), None)
    rig.audit.wait(20)
    assert_exact(rig.audit, rig.prior, nights[-1] | grouping(7, 5))
    rig.audit.load("newer", frame(grouping(8)), as_of="1h")
    assert [run.state for run in ended(rig, 15)[8:]] == [run.state for run in runs] + ["whole"]
    assert_exact(rig.audit, rig.prior, nights[-1] | grouping(7, 5))
    assert rig.audit.runs.get("4").number == runs[4].number
    assert rig.audit.runs.get("4 (read again)").number == runs[4].number + 8


def test_marks_of_other_producers_neither_stop_the_stream_nor_lose_a_record(rig):
    rig.worker()
    rig.publish(grouping(1), "whole")
    state, beyond = grouping(1), {0: 10**9, 99: 5}
    marks = [
        [(Begin.HEADER, b"{"), (End.HEADER, None), ("trace", b"1")],
        [Begin(id="copied", name="x", removes=True, topic_id="another")],
        [End(id="unknown", records=1)],
        [Begin(id="short", name="short", removes=True, offsets=beyond), End(id="short", records=2)],
    ]
    for seed, own in enumerate(marks, 2):
        topics.produce(rig.kafka, rig.topic, messages(grouping(seed, 1), *own))
        state |= grouping(seed, 1)
        rig.audit.wait(20)
    assert_exact(rig.audit, rig.prior, state)
    assert [run.problem for run in ended(rig, 2)] == [None, "only 1 of its 2 records came"]


def test_a_gap_ends_a_run_that_has_no_marks(rig, tmp_path):
    config = tmp_path / "g2audit.toml"
    config.write_text(f'[[audits.{rig.name}.topics]]\nname = "{rig.topic}"\nrun_gap = "2s"\n')
    rig.worker("--config", config)
    nights = [grouping(1, 700), grouping(2, 700)]
    for number, night in enumerate(nights, 1):
        each = messages(night)
        topics.produce(rig.kafka, rig.topic, each[:300])
        rig.until(lambda snapshot: snapshot.status == "updating")
        time.sleep(0.3)
        topics.produce(rig.kafka, rig.topic, each[300:])
        rig.audit.wait(20)
        run = ended(rig, number)[-1]
        assert (run.source, run.records) == ("gap", 700)
        assert oracle.counts_of(run.snapshot) == oracle.counts(rig.prior, night)


def test_a_run_of_whole_entities_is_refused_before_anything_is_sent(
    g2audit, kafka, topic, tmp_path
):
    (tmp_path / "file").write_text('{"entity_id": 1, "records": [{"record_id": "A"}]}')
    code, _, error = g2audit(f"publish file --kafka {kafka.address} --topic {topic} --run x")
    assert (code, "without --run" in error, topics.read(kafka, topic)) == (2, True, [])
