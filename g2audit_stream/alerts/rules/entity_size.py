"""An entity that is far larger than it should be."""

from math import comb

from pydantic import Field

from g2audit_stream.alerts import evidence
from g2audit_stream.alerts.activity import groups_in
from g2audit_stream.alerts.incidents import EntityEvidence, Evidence, FigureChange
from g2audit_stream.alerts.rules.base import Rule
from g2audit_stream.alerts.state import Blame, Breach, RuleState, Suspect
from g2audit_stream.alerts.view import WINDOWS_MS, EntityCounts, RuleInput
from g2audit_stream.store.writes import LARGE


class EntitySize(Rule):
    above: int | None = Field(None, ge=LARGE)

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        records, held = view.snapshot.records, state.breach
        limit = self.above or min(max((records.shared + records.only_newer) // 20, 100), 1000)
        # With no limit of the user's, an entity may be as large as the baseline says it is.
        large = view.entities.larger_than(limit, unexplained=not self.above)[: evidence.SHOWN]
        if not large or not (self.above or records.shared):
            return None
        total = sum(each.size for each in large)
        blame = held.blame if held else Blame()
        if not held or total > held.peak:
            blame = evidence.merged(blame, _blame(view, large), evidence.greater)
        keys = {suspect.entity: suspect.match_key for suspect in blame.suspects}
        strays = view.entities.strays("newer", large)
        entities = [
            EntityEvidence(
                "newer",
                each.id,
                each.size,
                each.size - each.shared + strays[each.id],
                comb(each.size, 2) - comb(each.shared, 2) + each.damage,
                keys.get(each.id),
            )
            for each in large
        ]
        figures = [FigureChange("records in the largest entity", None, large[0].size)]
        shown = evidence.readable(
            Evidence(figures, entities, blame.match_keys, blame.data_sources, "matches")
        )
        summary = f"An entity has {large[0].size:,} records, more than {limit:,}."
        peak = max(total, held.peak if held else 0)
        return Breach(summary + evidence.pointer(shown), shown, peak, blame=blame)


def _blame(view: RuleInput, large: list[EntityCounts]) -> Blame:
    """The key under which each last gained records, and the recent matches under the first's."""
    keys = {
        gain.entity: gain.match_key
        for each in view.slices
        for gain in (*each.activity.gains["newer"], *each.activity.gains["unjudged"])
    }
    recent = groups_in(each.activity for each in view.since(view.now - WINDOWS_MS[-1]))
    groups = [group for group in recent if group.match_key == keys.get(large[0].id)]
    found = (
        evidence.counts(groups, label, lambda p: p.newer + p.onto_baseline + p.onto_new)
        for label in evidence.LABELS
    )
    suspects = [Suspect("newer", each.id, keys[each.id]) for each in large if keys.get(each.id)]
    return Blame(suspects, *(evidence.causes(each, {}) for each in found))
