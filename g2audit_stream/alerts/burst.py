"""A burst: more errors lately than the audit's own history explains.

In a healthy audit, errors are made for two reasons. Arrivals bring them at a steady rate, and
churn makes about as many as it fixes. What is left is compared with its noise, for all match keys
together and for each alone.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import sqrt
from operator import add, attrgetter
from typing import Literal

from pydantic import Field

from g2audit_stream.alerts import evidence
from g2audit_stream.alerts.evidence import Label, counts
from g2audit_stream.alerts.incidents import Cause, Evidence
from g2audit_stream.alerts.rule import Rule, dispersion, least_count
from g2audit_stream.alerts.view import WINDOWS_MS, Breach, Course, Slice, Track, View, Window
from g2audit_stream.audit.activity import Errors, errors_in, groups_in
from g2audit_stream.audit.scores import ratio
from g2audit_stream.audit.sides import Side

# The errors allowed for each arrival from a source that history knows too little of.
_UNFAMILIAR_RATE = 0.15
# A longer window has more healthy errors in its evidence, so it must show this much more damage.
_CLEARLY_MORE = 1.3
_REPAIR_SIGMAS = 5
_REPAIR_ERRORS = 30  # more than this, fixed at once, are a repair and not churn
# Over a long time a small error in the rate would pass for a repair, or for more damage.
_RATE_BOUNDS = (0.85, 1.5)


class Burst(Rule):
    of: Literal["new_positives", "new_negatives"] = "new_positives"
    at_least: int | None = Field(None, ge=1)
    sigmas: float = Field(6, gt=0)

    @property
    def side(self) -> Side:
        return "newer" if self.of == "new_positives" else "prior"

    def check(self, view: View, track: Track) -> Breach | None:
        held = track.breach
        known = (*track.faults, *(held.course.past if held and held.course else ()))
        found = None
        for burst in self._bursts(view.without(known)):
            if found is None or burst.peak > _CLEARLY_MORE * found.peak:
                found = burst
        return self._follow(view, held, found) if held else found

    def _bursts(self, view: View) -> Iterator[Breach]:
        """From the shortest window to the longest."""
        shared = view.snapshot.records.shared
        least = self.at_least or least_count(shared)
        lengths = {len(view.since(view.now - span)) for span in WINDOWS_MS}
        for length in sorted({*lengths, min(1, *lengths)} - {0}):
            window = view.window(length)
            errors = _errors(window.recent, self.side)
            if errors.made < least or shared > 2 * window.recent[0].activity.before.shared:
                continue
            judged = _Judgement(view, window, self.side)
            if (excess := judged.excess(self.sigmas)) >= least:
                yield judged.breach(excess)

    def _follow(self, view: View, held: Breach, found: Breach | None) -> Breach | None:
        """The breach stands until half of its errors are undone, however long ago it began."""
        course, wrong = held.course, view.wrong_pairs(self.side)
        assert course and held.start is not None
        # Without the commits that were dropped, only the totals can tell.
        if wrong == 0 or (view.overflowed and wrong <= sum(course.pairs) / 2):
            return None
        if view.latest:
            course = replace(
                course,
                pairs=(course.pairs[0], max(course.pairs[1], wrong)),
                errors=Errors(*map(add, course.errors, view.latest.errors[self.side])),
                arrived=course.arrived + Slice(0, 0, view.latest).arrived,
            )
        low, high = (course.rate * bound * course.arrived for bound in _RATE_BOUNDS)
        worse, noise = _change(course.errors, high, course.dispersion)
        peak = max(held.peak, found.peak if found else 0, course.initial + worse - noise)
        if course.initial + sum(_change(course.errors, low, course.dispersion)) <= peak / 2:
            return None
        latest = [Slice(0, 0, view.latest)] if view.latest else []
        for recent in (latest, *(view.since(view.now - span) for span in WINDOWS_MS[:2])):
            brought = course.rate * sum(each.arrived for each in recent)
            change, noise = _change(_errors(recent, self.side), brought, course.dispersion)
            if -change >= max(peak / 2, noise):
                return None
        further = found is not None and course.calm
        if found is None and not course.calm:
            course = replace(course, past=((held.start, view.now),))
        shown = held
        if found and (further or found.peak > _CLEARLY_MORE * course.shown):
            shown, course = found, replace(course, shown=found.peak)
        return replace(
            shown,
            peak=peak,
            start=held.start,
            renewed=view.now if further else held.renewed,
            course=replace(course, calm=found is None),
        )


class _Judgement:
    """One window's errors, beside those that its history explains."""

    def __init__(self, view: View, window: Window, side: Side) -> None:
        self._view, self._window, self._side = view, window, side
        self._recent, self._past = (groups_in(s.activity for s in part) for part in window)
        self._errors, past = (_errors(part, side) for part in window)
        self._fixed = _undone(self._errors)

        # What arrivals bring, source by source, and the share of it that is not soon fixed.
        arrived, known = (
            counts(groups, "data_source", attrgetter("arrived"))
            for groups in (self._recent, self._past)
        )
        made = counts(self._past, "data_source", attrgetter(side))
        familiar = {source: min(count, 2 * known[source]) for source, count in arrived.items()}
        brought = sum(count * ratio(made[s], known[s]) for s, count in familiar.items())
        lasting = ratio(max(0, past.made - past.fixed), past.made)
        self._rate = ratio(past.made * lasting, known.total())
        self._doubt = ratio(sum(familiar.values()), known.total())  # history has noise too

        # A repair in the history makes errors seem not to last, so their old pace is allowed too.
        pace = past.made * ratio(len(window.recent), len(window.history))
        self._usual = max(min(brought, pace), brought * lasting + self._fixed)
        self._churn = pace * (1 - lasting)
        self._dispersion = _dispersion(view.slices[: -len(window.recent)], side, self._rate)

        # An error takes two records, so its rate can rise in step with the audit's size.
        shared = view.snapshot.records.shared
        self._drift = brought * lasting * (window.growth(attrgetter("shared"), shared) - 1)
        before = window.recent[0].activity.before.shared
        standing = ratio(view.misplaced(side) - 2 * (self._errors.made - self._fixed), before)
        strangers = arrived.total() - sum(familiar.values())
        self._unfamiliar = strangers * max(_UNFAMILIAR_RATE, 2 * standing)
        self._expected = self._usual + self._drift + self._unfamiliar

    def excess(self, sigmas: float) -> float:
        """The errors beyond those expected, or 0 if noise could explain them."""
        excess = self._errors.made - self._expected
        noise = self._noise(max(self._expected, self._churn), max(self._fixed, self._churn))
        if excess >= sigmas * noise:
            return excess
        for count, share in self._by_match_key():
            due = max(self._usual + self._drift, self._churn) * share + self._unfamiliar
            # Errors that only moved here from other keys are no fault.
            others = self._usual * (1 - share)
            moved = self._errors.made - count < others - 2 * self._noise(others, self._fixed)
            if not moved and count - due >= sigmas * self._noise(due, 0):
                return count - due
        return 0

    def breach(self, excess: float) -> Breach:
        view, side, recent = self._view, self._side, self._window.recent
        before = recent[0].activity.before
        keys = self._causes("match_key")
        shown = Evidence(
            evidence.pair_figures(view, side, before),
            evidence.entities(recent, side, keys),
            keys,
            self._causes("data_source"),
        )
        summary = (
            f"{self._errors.made:,} wrong {'joins' if side == 'newer' else 'splits'} in "
            f"{max(1, (view.now - recent[0].start) // 1000):,} s, where history explains "
            f"{self._expected:,.0f}.{evidence.pointer(shown)}"
        )
        pairs = (getattr(before, side) - before.common, view.wrong_pairs(side))
        course = Course(excess, excess, self._rate, self._dispersion, pairs, Errors())
        return Breach(summary, shown, excess, recent[0].start, course=course)

    def _noise(self, made: float, fixed: float) -> float:
        return sqrt(self._dispersion * (made * (1 + self._doubt) + fixed) + 1)

    def _by_match_key(self) -> Iterator[tuple[int, float]]:
        """Each key's errors, and its due share: as in the past, or as of the right matches."""
        found, past = self._counts("match_key")
        placed = counts(self._recent, "match_key", attrgetter("judged"))
        errors, placements = past.total() + 1, placed.total()
        for key, count in found.most_common():
            yield count, max((past[key] + 1) / errors, ratio(placed[key] - count, placements))

    def _counts(self, label: Label) -> tuple[Counter[str], Counter[str]]:
        errors = attrgetter(self._side)
        return counts(self._recent, label, errors), counts(self._past, label, errors)

    def _causes(self, label: Label) -> list[Cause]:
        found, past = self._counts(label)
        usual = {name: self._usual * ratio(count, past.total()) for name, count in past.items()}
        return evidence.causes(found, usual)


def _errors(slices: list[Slice], side: Side) -> Errors:
    return errors_in((each.activity for each in slices), side)


def _undone(errors: Errors) -> int:
    """A correction of the baseline can excuse errors, but never adds to the engine's."""
    return errors.fixed + max(0, -errors.revised)


def _change(errors: Errors, brought: float, dispersion: float) -> tuple[float, float]:
    """The rise in errors beyond those that arrivals `brought`, and how far churn may blur it."""
    made, fixed = max(0, errors.made - brought), _undone(errors)
    return made - fixed, _REPAIR_SIGMAS * sqrt(2 * dispersion * min(made, fixed))


def _dispersion(history: list[Slice], side: Side, rate: float) -> float:
    residuals, chance = [], 0
    for each in history:
        made, fixed, _ = each.activity.errors[side]
        if fixed <= 2 * made + _REPAIR_ERRORS:
            residuals.append(made - fixed - rate * each.arrived)
            chance += made + fixed
    return dispersion(residuals, chance)
