"""An audit that is looked at on a clock of the test's own."""

from g2audit_stream import times
from g2audit_stream.alerts.evaluator import Evaluator
from g2audit_stream.alerts.incidents import Alerts
from g2audit_stream.alerts.rules import parse
from tests.helpers import assignments, frame


def pairs_of(count, source="CRM"):
    """`count` entities of two records each."""
    return {(source, f"{n}{half}"): f"e{n}" for n in range(count) for half in "ab"}


def glued(numbers):
    """The records of each of those entities, put into the next."""
    return {("CRM", f"{n}{half}"): f"e{n + 1}" for n in numbers for half in "ab"}


def merging(numbers, key="NAME"):
    return assignments(glued(numbers), match_key=key)


def restoring(numbers):
    return assignments({("CRM", f"{n}{half}"): f"e{n}" for n in numbers for half in "ab"})


def load_both(audit, entities):
    audit.load("prior", frame(entities))
    audit.load("newer", frame(entities))


class Rig:
    def __init__(self, audit, receivers=("webhook",)):
        self.audit, self.alerts, self.receivers = audit, Alerts(audit.store), receivers
        self.now = times.now()
        self.restart()

    def restart(self, **tables):
        rules = parse(tables, self.audit.store.audit)
        self.evaluator = Evaluator(self.audit.store, rules, "http://here", self.receivers)

    def wait(self, seconds, step=1, *, failing=False):
        """The (rule, event) of each notice in that time."""
        notices = []
        for _ in range(seconds // step):
            self.now += step * 1000
            notices += self.evaluator.look(self.now)
        # A rule that raises is as quiet as one that finds nothing.
        assert ("rules fail" in (self.alerts.why_unchecked() or "")) == failing
        return [(notice.incident.rule, notice.event) for notice in notices]

    def open(self):
        return {incident.rule: incident for incident in self.alerts.list(open_only=True)}
