"""Rules on where a figure stands: a floor, a fall from its best, and the size of an entity."""

from dataclasses import replace
from math import comb, sqrt
from operator import attrgetter
from typing import Annotated

from pydantic import AfterValidator, Field

from g2audit_stream.alerts import evidence
from g2audit_stream.alerts.incidents import Change, Entity, Evidence
from g2audit_stream.alerts.messages import number
from g2audit_stream.alerts.rule import Rule
from g2audit_stream.alerts.view import WINDOWS_MS, Breach, Mark, Track, View
from g2audit_stream.audit.activity import groups_in
from g2audit_stream.audit.gates import FIGURES
from g2audit_stream.audit.sides import Side
from g2audit_stream.store.derived import LARGE

_PAIRS_NEVER_ORDINARY = 20_000


def _known(score: str) -> str:
    if score not in FIGURES:
        raise ValueError(f"name one of {', '.join(FIGURES)}")
    return score


class _OnScore(Rule):
    score: Annotated[str, AfterValidator(_known)]

    def value(self, view: View) -> float | None:
        value: float | None = attrgetter(FIGURES[self.score])(view.snapshot)
        return value

    def is_estimate(self, view: View) -> bool:
        return "headline" in FIGURES[self.score] and view.snapshot.scores.estimated is not None

    def sides(self) -> tuple[Side, ...]:
        """Those whose errors lower this score."""
        by_part: dict[str, tuple[Side, ...]] = {
            "precision": ("newer",),
            "recall": ("prior",),
            "coverage": (),
        }
        return by_part.get(self.score.rpartition(".")[2], ("newer", "prior"))

    def breach(
        self, view: View, words: str, before: float | None, since: int, peak: float
    ) -> Breach:
        name = f"estimated {self.score}" if self.is_estimate(view) else self.score
        shown = Evidence([Change(name, before, self.value(view))])
        recent = view.since(since) or view.slices
        if recent and self.sides():
            side = max(self.sides(), key=view.wrong_pairs)
            groups = groups_in(each.activity for each in recent)
            strangers = side == "newer" and self.is_estimate(view)
            keys, sources = (
                evidence.counts(groups, label, attrgetter(side))
                + evidence.counts(groups if strangers else (), label, attrgetter("onto_baseline"))
                for label in evidence.LABELS
            )
            entities = evidence.entities(recent, side)
            if strangers:
                entities += evidence.entities(recent, "unjudged")
            shown = Evidence(
                shown.figures + evidence.pair_figures(view, side, recent[0].activity.before)[1:],
                sorted(entities, key=attrgetter("pairs"), reverse=True)[: evidence.SHOWN],
                evidence.causes(keys, {}),
                evidence.causes(sources, {}),
            )
        summary = f"The {name} is {number(self.value(view))}, {words}.{evidence.pointer(shown)}"
        return Breach(summary, shown, peak)


class Floor(_OnScore):
    below: float = Field(gt=0, le=1)

    def mark(self, view: View, track: Track) -> Mark | None:
        """The last value that passed."""
        value = self.value(view)
        return track.mark if value is None or value < self.below else Mark(value)

    def check(self, view: View, track: Track) -> Breach | None:
        value = self.value(view)
        if value is None or value >= self.below:
            return None
        if track.breach and self.below - value <= track.breach.peak:
            return track.breach
        before = track.mark.value if track.mark else None
        words, since = f"below its floor of {self.below:g}", view.now - WINDOWS_MS[-1]
        return self.breach(view, words, before, since, self.below - value)


class Fall(_OnScore):
    by: float = Field(0.02, gt=0, lt=1)
    at_least: int = Field(20, ge=0)

    def mark(self, view: View, track: Track) -> Mark | None:
        """The best value. It starts afresh while the audit grows, since scores drift in a load."""
        value, best, shared = self.value(view), track.mark, view.snapshot.records.shared
        if value is None:
            return best
        if best and (value, shared) == (best.last, best.shared):
            return best
        present = Mark(value, view.now, value, shared, self._lost(view), self._misplaced(view))
        if best is None or value >= best.value:
            return present
        recent = view.since(view.now - WINDOWS_MS[-1])
        growing = bool(recent) and shared > 1.01 * recent[0].activity.before.shared
        if not track.breach and (growing or shared > 1.1 * best.shared):
            return present
        excused = max(0, best.last - value) if view.baseline_settling else 0
        return replace(best, value=best.value - excused, last=value)

    def check(self, view: View, track: Track) -> Breach | None:
        value, best, held = self.value(view), track.mark, track.breach
        if value is None or best is None:
            return None
        # Weighed by the audit's size, so that growth does not wash the damage out.
        fall = best.value - value
        damage = fall * max(view.snapshot.records.shared, best.shared)
        deep = damage > held.peak / 2 if held else fall >= self.by
        if not deep or not self._is_broad(view, best, 0.5 if held else 1):
            return None
        if held and damage <= held.peak:
            return held
        return self.breach(view, f"down from {number(best.value)}", best.value, best.time, damage)

    def _is_broad(self, view: View, best: Mark, part: float) -> bool:
        """In a small audit, one ordinary error in a large entity moves a pair score a long way."""
        if not self.at_least:
            return True
        lost = self._lost(view) - best.lost
        exempt = self.is_estimate(view) or not self.sides() or lost >= part * _PAIRS_NEVER_ORDINARY
        noise = self.at_least + 10 * sqrt(best.misplaced)
        spread = exempt or self._misplaced(view) - best.misplaced >= part * noise
        return spread and lost >= part * self.at_least

    def _lost(self, view: View) -> int:
        """Records for coverage, and pairs for a score."""
        snapshot = view.snapshot
        if not self.sides():
            return snapshot.records.only_prior
        outside = snapshot.pairs.outside if self.is_estimate(view) else 0
        return sum(map(view.wrong_pairs, self.sides())) + outside

    def _misplaced(self, view: View) -> float:
        return sum(map(view.misplaced, self.sides()))


class EntitySize(Rule):
    above: int | None = Field(None, ge=LARGE)

    def limit(self, records: int) -> int:
        return self.above or min(max(records // 20, 100), 1000)

    def check(self, view: View, track: Track) -> Breach | None:
        records = view.snapshot.records
        limit = self.limit(records.shared + records.only_newer)
        large = [
            each
            for each in view.large
            if each.size > limit
            # With no limit of the user's, an entity may be as large as the baseline says it is.
            and (self.above or (records.shared and each.size > 2 * each.explained))
        ][: evidence.SHOWN]
        if not large:
            return None
        peak = sum(each.size for each in large)
        if track.breach and peak <= track.breach.peak:
            return track.breach
        keys = evidence.keys_of(view.slices)
        texts = evidence.plain([t for e in large for t in (e.entity, keys.get(e.entity, ""))])
        entities = [
            Entity("newer", name, size, size - known, comb(size, 2) - comb(known, 2), key or None)
            for (_, size, known), name, key in zip(large, texts[::2], texts[1::2], strict=True)
        ]
        recent = view.since(view.now - WINDOWS_MS[-1])
        groups = [
            group
            for group in groups_in(each.activity for each in recent)
            if group.match_key == keys.get(large[0].entity)
        ]
        found = (
            evidence.counts(groups, label, lambda p: p.newer + p.onto_baseline + p.onto_new)
            for label in evidence.LABELS
        )
        shown = Evidence(
            [Change("records in the largest entity", None, large[0].size)],
            entities,
            *(evidence.causes(each, {}) for each in found),
        )
        summary = f"An entity has {large[0].size:,} records, more than {limit:,}."
        return Breach(summary + evidence.pointer(shown), shown, peak)
