import pytest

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
def webhook():
    with Webhook() as receiver:
        yield receiver
