"""A shift in how records that the baseline lacks are matched. No score can show one.

The rule compares how often such arrivals join a baseline entity, and how often they join each
other, with earlier arrivals from the same data source, in all and by match key. It holds when

    |matched - expected| >= max(at_least, by * arrivals, sigmas * noise)

A merge of such records counts as one more arrival that matched, and a split as one that did not.
The noise is that of a difference between two shares. The rule waits for 50 earlier arrivals, and
while the baseline's own records are still arriving.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import sqrt
from operator import attrgetter

from pydantic import Field

from g2audit_stream.alerts import evidence
from g2audit_stream.alerts.activity import Placements, groups_in, total
from g2audit_stream.alerts.evidence import Label, Measure, counts
from g2audit_stream.alerts.incidents import Evidence, FigureChange, Severity
from g2audit_stream.alerts.rules.base import Rule, dispersion, least_count
from g2audit_stream.alerts.state import Blame, Breach, RuleState
from g2audit_stream.alerts.view import SLICE_MS, WINDOWS_MS, RuleInput, Slice, Window
from g2audit_stream.core.scores import ratio

_LEAST_HISTORY = 50
_HOLD_MS = 60_000
_PLACED = attrgetter("unjudged")


class UnjudgedShift(Rule):
    severity: Severity = "warning"
    by: float = Field(0.01, gt=0, lt=1)
    at_least: int | None = Field(None, ge=1)
    sigmas: float = Field(6, gt=0)

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        found = max(self._shifts(view.without(state.faults)), key=attrgetter("peak"), default=None)
        held = state.breach
        if held is None or (found is None and view.now - held.seen > _HOLD_MS):
            return found
        found = found or held
        blame = found.blame if found.peak > held.peak else replace(found.blame, suspects=[])
        blame = evidence.merged(held.blame, blame, evidence.greater)
        peak = max(held.peak, found.peak)
        return _told(view, replace(found, peak=peak, began=held.began, blame=blame))

    def _shifts(self, view: RuleInput) -> Iterator[Breach]:
        records = view.snapshot.records
        if not records.shared or not records.only_newer:
            return
        least = self.at_least or least_count(records.shared + records.only_newer)
        # Counted in slices, so that slow arrivals are compared over a longer time.
        for length in (span // SLICE_MS + 1 for span in WINDOWS_MS):
            window = view.window(length)
            if window.history and not _is_a_first_load(view, window):
                arrivals = _Arrivals(window)
                if arrivals.placed >= least and arrivals.has_history():
                    yield from self._judge(view, arrivals, least)

    def _judge(self, view: RuleInput, arrivals: "_Arrivals", least: int) -> Iterator[Breach]:
        least = max(least, round(self.by * arrivals.placed))
        # The more new records there are, the likelier the next is to match one.
        growth = arrivals.window.growth(attrgetter("only_newer"), view.snapshot.records.only_newer)
        for name, drift in (("onto_baseline", 1), ("onto_new", growth)):
            measure = attrgetter(name)
            found, expected = arrivals.by("match_key", measure)
            spread = arrivals.dispersion(measure)
            tests = [(found.total(), sum(expected.values()))]
            tests += [(found[key], expected.get(key, 0)) for key in sorted({*found, *expected})]
            for count, usual in tests:
                shift = count - min(max(count, usual), usual * drift)
                noise = arrivals.noise(count, count - shift) * sqrt(spread)
                if abs(shift) >= max(least, self.sigmas * noise):
                    yield _told(view, arrivals.breach(view, measure, shift))
                    return


def _is_a_first_load(view: RuleInput, window: Window) -> bool:
    """The baseline's own records are still arriving."""
    return view.snapshot.records.shared > 1.25 * window.history[0].activity.before.shared


def _told(view: RuleInput, breach: Breach) -> Breach:
    matched, only_newer = breach.evidence.figures
    figures = [matched, replace(only_newer, after=view.snapshot.records.only_newer)]
    shown = evidence.present(view, breach.blame, figures, "matches")
    words = breach.summary.partition(" Look at ")[0]
    return replace(breach, summary=words + evidence.pointer(shown), evidence=shown)


class _Arrivals:
    def __init__(self, window: Window) -> None:
        self.window = window
        self._recent, self._past = (groups_in(s.activity for s in part) for part in window)
        self._placed, self._known = (
            counts(groups, "data_source", _PLACED) for groups in (self._recent, self._past)
        )
        self.placed, self.known = self._placed.total(), self._known.total()
        # Sources match at rates of their own, so each is compared with itself where it can be.
        self._familiar = {
            source: count
            for source, count in self._placed.items()
            if count and self._known[source] >= count / 2
        }

    def has_history(self) -> bool:
        arrived = self.known - sum(group.placements.regrouped for group in self._past)
        return arrived >= _LEAST_HISTORY and self.known >= self.placed / 2

    def by(self, label: Label, measure: Measure) -> tuple[Counter[str], dict[str, float]]:
        expected: dict[str, float] = {}
        for group in self._past:
            name, source = getattr(group, label), group.data_source
            weight = ratio(self._familiar.get(source, 0), self._known[source])
            expected[name] = expected.get(name, 0) + weight * measure(group.placements)
        compared = (group for group in self._recent if group.data_source in self._familiar)
        return counts(compared, label, measure), expected

    def noise(self, count: int, expected: float) -> float:
        """Of the difference between two shares, pooled as if they were the same."""
        placed = sum(self._familiar.values())
        known = sum(self._known[source] for source in self._familiar)
        share = ratio(count + expected * ratio(known, placed), placed + known)
        return sqrt(placed * max(0, share * (1 - share)) * (1 + ratio(placed, known)) + 1)

    def dispersion(self, measure: Measure) -> float:
        rates = {
            source: ratio(count, self._known[source])
            for source, count in counts(self._past, "data_source", measure).items()
        }
        residuals, chance = [], 0.0
        for each in self.window.history:
            residual = 0.0
            for _, source, placements in each.activity.groups:
                usual = placements.unjudged * rates[source]
                residual += measure(placements) - usual
                chance += usual * (1 - rates[source])
            residuals.append(residual)
        return dispersion(residuals, chance)

    def breach(self, view: RuleInput, measure: Measure, shift: float) -> Breach:
        sign, recent = 1 if shift > 0 else -1, self.window.recent
        keys = evidence.causes(*self.by("match_key", measure), sign)
        before, after = (
            ratio(_matched(sums := total(g.placements for g in groups)), sums.unjudged)
            for groups in (self._past, self._recent)
        )
        only_newer = recent[0].activity.before.only_newer, view.snapshot.records.only_newer
        figures = [
            FigureChange("arrivals matched", before, after),
            FigureChange("only newer", *only_newer),
        ]
        blame = Blame(
            evidence.suspects((each.activity for each in recent), "unjudged", keys)
            if shift > 0
            else [],
            keys,
            evidence.causes(*self.by("data_source", measure), sign),
        )
        usual = ratio(measure(total(group.placements for group in self._past)), self.known)

        def excess(each: Slice) -> float:
            sums = total(group.placements for group in each.activity.groups)
            return sign * (measure(sums) - usual * sums.unjudged)

        summary = (
            f"Matching has shifted for {abs(shift):,.0f} of the last {self.placed:,} records that "
            f"the baseline lacks: {after:.1%} matched, after {before:.1%}."
        )
        # The shift may be the new normal, so when it has passed all earlier history is set aside.
        return Breach(
            summary,
            Evidence(figures),
            abs(shift),
            began=self.window.onset(excess),
            start=0,
            seen=view.now,
            blame=blame,
        )


def _matched(placements: Placements) -> int:
    return placements.onto_baseline + placements.onto_new
