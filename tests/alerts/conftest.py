from dataclasses import replace

import pytest

from g2audit_stream.alerts import evaluator
from g2audit_stream.queries.snapshot import read_snapshot
from tests.alerts.rig import Rig, load_both, pairs_of
from tests.alerts.servers import Webhook


@pytest.fixture
def rig(audit):
    """4,000 records that the engine has right. Ten wrong merges cost just under 0.02."""
    load_both(audit, pairs_of(2000))
    made = Rig(audit)
    made.wait(1)
    return made


@pytest.fixture
def stream(monkeypatch):
    """Sets the status and the stream's fields in the snapshots that the rules are shown."""

    def show(status, **fields):
        def read(store):
            real = read_snapshot(store)
            return replace(real, status=status, stream=replace(real.stream, **fields))

        monkeypatch.setattr(evaluator, "read_snapshot", read)

    return show


@pytest.fixture
def webhook():
    with Webhook() as receiver:
        yield receiver
