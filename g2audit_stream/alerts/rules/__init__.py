"""The kinds of rule, the defaults, and reading both from the settings."""

import re
from collections.abc import Mapping

from pydantic import ValidationError

from g2audit_stream.alerts.rules.base import Rule
from g2audit_stream.alerts.rules.burst import Burst
from g2audit_stream.alerts.rules.entity_size import EntitySize
from g2audit_stream.alerts.rules.fall import Fall
from g2audit_stream.alerts.rules.label_burst import LabelBurst
from g2audit_stream.alerts.rules.score import Floor
from g2audit_stream.alerts.rules.stream import (
    BaselineLost,
    Incomplete,
    Lag,
    RejectedMessages,
    Silent,
    Stalled,
    UnfinishedRun,
)
from g2audit_stream.alerts.rules.unjudged import UnjudgedShift
from g2audit_stream.errors import BadInput
from g2audit_stream.settings import Settings, first_problem

RuleTable = Mapping[str, object]

KINDS: dict[str, type[Rule]] = {
    "floor": Floor,
    "fall": Fall,
    "burst": Burst,
    "label_burst": LabelBurst,
    "unjudged_shift": UnjudgedShift,
    "entity_size": EntitySize,
    "lag": Lag,
    "stalled": Stalled,
    "silent": Silent,
    "rejected": RejectedMessages,
    "incomplete": Incomplete,
    "unfinished_run": UnfinishedRun,
    "baseline_lost": BaselineLost,
}
DEFAULTS: dict[str, RuleTable] = {
    "precision_burst": {"kind": "burst", "of": "new_positives"},
    "recall_burst": {"kind": "burst", "of": "new_negatives"},
    "labelled_precision_burst": {"kind": "label_burst", "of": "false_positives"},
    "labelled_recall_burst": {"kind": "label_burst", "of": "false_negatives"},
    "precision_fall": {"kind": "fall", "score": "precision"},
    "recall_fall": {"kind": "fall", "score": "recall"},
    "coverage_fall": {"kind": "fall", "score": "coverage", "by": 0.05, "severity": "warning"},
    "unjudged_shift": {"kind": "unjudged_shift"},
    "entity_size": {"kind": "entity_size", "severity": "warning"},
    "lag": {"kind": "lag", "for": "10m"},
    "stalled": {"kind": "stalled"},
    "rejected": {"kind": "rejected"},
    "incomplete": {"kind": "incomplete"},
    "unfinished_run": {"kind": "unfinished_run"},
    "baseline_lost": {"kind": "baseline_lost"},
}
# Without a prior, labels are the headline, which the rules above follow.
DEFAULTS |= {
    f"labelled_{part}_fall": {
        **DEFAULTS[f"{part}_fall"],
        "score": f"labelled.{part}",
        "with_prior": True,
    }
    for part in ("precision", "recall", "coverage")
}


def rules_of(settings: Settings, audit: str) -> dict[str, Rule]:
    """The audit's rules in force. A mistake in any audit of the file is refused."""
    parsed = {name: parse(own.rules, name) for name, own in settings.audits.items()}
    return parsed[audit] if audit in parsed else parse({}, audit)


def parse(tables: Mapping[str, RuleTable], audit: str) -> dict[str, Rule]:
    rules = {}
    for name, own in {**DEFAULTS, **tables}.items():
        default = DEFAULTS.get(name, {})
        same_kind = own.get("kind", default.get("kind")) == default.get("kind")
        try:
            rules[name] = _rule(name, {**default, **own} if same_kind else own)
        except BadInput as error:
            raise BadInput(f"rule {name[:80]} of audit {audit}: {error}") from None
    return {name: rule for name, rule in rules.items() if rule.enabled}


def _rule(name: str, table: RuleTable) -> Rule:
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise BadInput("a name has up to 64 letters, digits, underscores and hyphens")
    kind = KINDS.get(str(table.get("kind")))
    if kind is None:
        raise BadInput(
            f"give it a kind ({', '.join(KINDS)}), or name a default ({', '.join(DEFAULTS)})"
        )
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        raise BadInput(first_problem(error).replace("Value error, ", "")) from None
