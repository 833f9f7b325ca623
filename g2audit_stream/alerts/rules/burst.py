"""A burst: more errors lately than the audit's own history explains.

In a healthy audit, errors are made for two reasons. Arrivals bring them at a steady rate, and
churn makes about as many as it fixes. What is left is compared with its noise, for all match keys
together and for each alone.

An error is one wrong join or split: a newer entity with records of three prior ones has two. Those
made in the last 10 seconds, minute and 5 minutes are each compared with a history four times as
long, and at least 3 minutes. The rule holds when

    made - (usual + drift + unfamiliar) >= max(at_least, sigmas * noise)

`usual` is those that were fixed, and the lasting ones that each source's arrivals brought before.
`drift` allows for the audit's growth. `unfamiliar` is for arrivals from a source with no history,
and for records that return after leaving before the window.
`noise` is about sqrt(dispersion * (expected + fixed) + 1), where `dispersion` is how bursty errors
have been. One match key is judged in the same way, against its due share of the errors.

A burst resolves when it is half undone, was just repaired, or has jumped back with a load. Errors
that go with deleted records are not undone, since the records may come back.
"""

from collections import Counter
from dataclasses import replace
from math import sqrt
from operator import add, attrgetter
from typing import Literal

from pydantic import Field

from g2audit_stream.alerts import evidence
from g2audit_stream.alerts.activity import Errors, errors_in, groups_in
from g2audit_stream.alerts.evidence import Label, counts
from g2audit_stream.alerts.incidents import Cause, Evidence
from g2audit_stream.alerts.rules.base import dispersion, least_count
from g2audit_stream.alerts.rules.rollback import SparesRollbacks
from g2audit_stream.alerts.state import Blame, Breach, BurstState, RuleState
from g2audit_stream.alerts.view import WINDOWS_MS, RuleInput, Slice, Window
from g2audit_stream.core.scores import ratio
from g2audit_stream.core.sides import Side

# The errors allowed for each arrival from a source that history knows too little of.
_UNFAMILIAR_RATE = 0.15
# A longer window has more healthy errors in its evidence, so it must show this much more damage.
_CLEARLY_MORE = 1.3
_WHOLE = 0.95  # a load with a smaller share of the records may be cut short
_REPAIR_SIGMAS = 5
_REPAIR_ERRORS = 30  # more than this, fixed at once, are a repair and not churn
# Over a long time a small error in the rate would pass for a repair, or for more damage.
_LEAST_RATE, _MOST_RATE = 0.85, 1.5


class Burst(SparesRollbacks):
    of: Literal["new_positives", "new_negatives"] = "new_positives"
    at_least: int | None = Field(None, ge=1)
    sigmas: float = Field(6, gt=0)

    @property
    def side(self) -> Side:
        return "newer" if self.of == "new_positives" else "prior"

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        """The breach stands until half of its errors are undone, however long ago it began."""
        held = state.breach
        known = (*state.faults, *(held.burst.past if held and held.burst else ()))
        found = self._find(view.without(known))
        if held is None:
            return self._told(view, found.breach()) if found else None
        assert held.burst
        if _has_jumped_back(view, self.side, held):
            return None
        burst = _counted(view, self.side, held.burst)
        worse, noise = _change(burst.errors, _MOST_RATE * burst.rate * burst.arrived, burst)
        peak = max(held.peak, found.excess if found else 0, burst.initial + worse - noise)
        if _is_undone(view, burst, peak) or _was_just_repaired(view, self.side, burst, peak):
            return None
        if found and worse > noise:
            burst = _grown(burst)
        held = replace(held, peak=peak, burst=burst)
        return self._told(
            view, _joined(view, self.side, held, found) if found else _calm(view, held)
        )

    def gone_since(self, view: RuleInput, state: RuleState, moment: int) -> float:
        recent = view.since(moment - 1)
        made, fixed, _ = _errors(recent, self.side)
        return fixed - max(
            0, made - _density(view, self.side) * sum(each.arrived for each in recent)
        )

    def less(self, view: RuleInput, state: RuleState, breach: Breach, errors: float) -> Breach:
        burst = breach.burst
        assert burst
        pairs = round(burst.damage * (1 - errors / breach.damage))
        burst = replace(burst, initial=burst.initial - errors, damage=pairs, calm=False)
        burst = replace(burst, shown=max(0, burst.shown - errors))
        return self._told(
            view, _calm(view, replace(breach, peak=breach.peak - errors, burst=burst))
        )

    def _find(self, view: RuleInput) -> "_Judgement | None":
        """The shortest window with a burst, unless a longer one has clearly more."""
        least = self.at_least or least_count(view.snapshot.records.shared)
        lengths = {len(view.since(view.now - span)) for span in WINDOWS_MS}
        found = None
        for window in map(view.window, sorted({*lengths, min(1, *lengths)} - {0})):
            if _errors(window.recent, self.side).made < least or _is_a_load(view, window):
                continue
            judged = _Judgement(view, window, self.side, self.sigmas, least)
            if judged.excess >= least and judged.excess > _CLEARLY_MORE * (
                found.excess if found else 0
            ):
                found = judged
        return found

    def _told(self, view: RuleInput, breach: Breach) -> Breach:
        burst, side = breach.burst, self.side
        assert burst
        blame = evidence.merged(burst.earlier, burst.lately, evidence.summed)
        # The latest burst's key leads, though an earlier one may have done more harm.
        leading = [cause.name for cause in burst.lately.match_keys[:1]]
        keys = sorted(blame.match_keys, key=lambda cause: cause.name not in leading)
        figures = evidence.pair_figures(view, side, breach.before)
        errors = evidence.ERRORS[side]
        blame = evidence.or_worst(view, side, replace(blame, match_keys=keys))
        shown = evidence.present(view, blame, figures, errors)
        left = _errors_left(burst)
        summary = f"About {left:,.0f} more {errors} than history explains.{evidence.pointer(shown)}"
        return replace(breach, summary=summary, evidence=shown, damage=left)


def _is_a_load(view: RuleInput, window: Window) -> bool:
    """Most of the audit came in this window, so history says nothing of it. A fall judges it."""
    return view.snapshot.records.shared > 2 * window.recent[0].activity.before.shared


def _has_jumped_back(view: RuleInput, side: Side, held: Breach) -> bool:
    """After a load, or commits that were dropped, only the totals can tell of a repair."""
    assert held.burst and held.before
    half = held.burst.damage / 2
    worst = max(held.burst.wrong_pairs, held.before.wrong_pairs(side) + 2 * half)
    # A load that lacks records lacks their wrong pairs too, and that is no repair.
    sizes = [each.shared for each in (view.standing, view.previous, held.before) if each]
    kept = ratio(sizes[0], max(sizes))
    wrong = view.wrong_pairs(side) + worst * (1 - kept**2)
    return wrong == 0 or (view.jumped and kept > _WHOLE and half > 0 and wrong <= worst - half)


def _is_undone(view: RuleInput, burst: BurstState, peak: float) -> bool:
    """By half, beyond what churn could have done. Or by more, if its suspects are right too."""
    change, noise = _change(burst.errors, _LEAST_RATE * burst.rate * burst.arrived, burst)
    left = burst.initial + change + _away(burst, burst.missing)
    blame = evidence.merged(burst.earlier, burst.lately, evidence.summed)
    return left + noise <= peak / 2 or (left <= peak / 4 and evidence.are_mostly_right(view, blame))


def _was_just_repaired(view: RuleInput, side: Side, burst: BurstState, peak: float) -> bool:
    """Long churn blurs the sum since the burst, but a quick repair still stands out."""
    latest = [Slice(0, 0, view.latest)] if view.latest else []
    for recent in filter(None, (latest, *(view.since(view.now - span) for span in WINDOWS_MS[:2]))):
        brought = burst.rate * sum(each.arrived for each in recent)
        change, noise = _change(_errors(recent, side), brought, burst)
        if -change - _away(burst, _missing(view, recent)) >= max(peak / 2, noise):
            return True
    return False


def _density(view: RuleInput, side: Side) -> float:
    return ratio(view.errors(side), view.snapshot.records.shared)


def _missing(view: RuleInput, recent: list[Slice]) -> int:
    """How many more shared records left in these slices than came back."""
    before = recent[0].activity.before.shared
    return before + sum(each.arrived for each in recent) - view.snapshot.records.shared


def _away(burst: BurstState, missing: int) -> float:
    """The errors that so many records may have taken along. Either of two records can take one."""
    return max(0, missing) * min(1, 2 * burst.density)


def _grown(burst: BurstState) -> BurstState:
    """Take the fault's later errors into its size, or they would pass for churn in its repair."""
    change, _ = _change(burst.errors, burst.rate * burst.arrived, burst)
    initial = burst.initial + change + _away(burst, burst.missing)
    return replace(burst, initial=initial, errors=Errors(), arrived=0, missing=0)


def _errors_left(burst: BurstState) -> float:
    """The burst's errors that stand now. A change that churn could have made is left out."""
    (most, noise), (change, _), (least, _) = (
        _change(burst.errors, bound * burst.rate * burst.arrived, burst)
        for bound in (_LEAST_RATE, 1, _MOST_RATE)
    )
    away = _away(burst, burst.missing)
    is_clear = least > noise or most + away < -noise
    return (
        burst.initial + change + away * (change < 0)
        if is_clear
        else max(burst.initial, burst.shown)
    )


def _counted(view: RuleInput, side: Side, burst: BurstState) -> BurstState:
    burst = replace(burst, wrong_pairs=view.wrong_pairs(side))
    if not view.latest:
        return burst
    latest = Slice(0, 0, view.latest)
    return replace(
        burst,
        errors=Errors(*map(add, burst.errors, view.latest.errors[side])),
        arrived=burst.arrived + latest.arrived,
        missing=burst.missing + _missing(view, [latest]),
        density=max(burst.density, _density(view, side)),
    )


def _calm(view: RuleInput, held: Breach) -> Breach:
    """Note that no window shows the burst now, so that the next one counts as a new burst."""
    assert held.burst and held.start is not None
    if held.burst.calm:
        return held
    return replace(held, burst=replace(held.burst, calm=True, past=((held.start, view.now),)))


def _joined(view: RuleInput, side: Side, held: Breach, found: "_Judgement") -> Breach:
    burst, blame = held.burst, found.blame()
    assert burst and held.before
    if burst.calm:
        earlier = evidence.merged(burst.earlier, burst.lately, evidence.summed)
        burst = replace(burst, calm=False, earlier=earlier, lately=Blame(), shown=0)
        held = replace(held, renewed=view.now)
    if found.excess > _CLEARLY_MORE * burst.shown:
        added = view.wrong_pairs(side) - found.before.wrong_pairs(side)
        burst = replace(burst, shown=found.excess, damage=max(burst.damage, added))
    else:  # these only take the place of suspects that are put right
        blame = replace(blame, suspects=burst.lately.suspects + blame.suspects)
    lately = evidence.merged(burst.lately, blame, evidence.greater)
    return replace(held, burst=replace(burst, lately=lately))


class _Judgement:
    """One window's errors, beside those that its history explains."""

    def __init__(
        self, view: RuleInput, window: Window, side: Side, sigmas: float, least: int
    ) -> None:
        self._view, self._window, self._side, self._sigmas = view, window, side, sigmas
        self.before = window.recent[0].activity.before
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
        net = self._errors.made - self._fixed
        density = ratio(view.misplaced(side) - 2 * net, self.before.shared)
        strangers = arrived.total() - sum(familiar.values())
        # A record that left within the window took its errors along, so its return is a move.
        returned = sum(group.placements.returned for group in self._recent)
        self._back = min(returned, max(0, -_missing(view, window.recent)))
        self._allowed = max(_UNFAMILIAR_RATE, 2 * density)  # for each of those records
        self._unfamiliar = (strangers + self._back) * self._allowed

        expected = self._usual + self._drift + self._unfamiliar
        excess = self._errors.made - expected
        bar = sigmas * self._noise(max(expected, self._churn), max(self._fixed, self._churn))
        self._least = max(least, bar)
        # The errors beyond those expected, or 0 if noise could explain them.
        self.excess = excess if excess >= bar else self._excess_under_a_key()

    def _excess_under_a_key(self) -> float:
        """A key's due share is as in the past, or as of the right matches."""
        found, past = self._counts("match_key")
        placed = counts(self._recent, "match_key", attrgetter("judged"))
        returned = counts(self._recent, "match_key", attrgetter("returned"))
        for key, count in found.most_common():
            share = max(
                (past[key] + 1) / (past.total() + 1), ratio(placed[key] - count, placed.total())
            )
            # If other keys have more errors too, more are expected under this key.
            pace = max(self._usual + self._drift, self._churn, found.total() - count)
            under_others = max(0, self._back - returned[key])
            due = pace * share + self._unfamiliar - under_others * self._allowed
            stands_out = count - due >= self._sigmas * self._noise(due, 0)
            if stands_out and not self._came_from_other_keys(count, share):
                return count - due
        return 0

    def _came_from_other_keys(self, count: int, share: float) -> bool:
        """Whether other match keys lost the errors that this key gained, which is no new fault."""
        others = self._usual * (1 - share)
        return self._errors.made - count < others - 2 * self._noise(others, self._fixed)

    def blame(self) -> Blame:
        keys, parts = self._causes("match_key"), (each.activity for each in self._window.recent)
        return Blame(evidence.suspects(parts, self._side, keys), keys, self._causes("data_source"))

    def breach(self) -> Breach:
        side, excess, wrong = self._side, self.excess, self._view.wrong_pairs(self._side)
        damage = wrong - self.before.wrong_pairs(side)
        return Breach(
            "",
            Evidence(),
            excess,
            least=self._least,
            began=self._window.onset(lambda each: _residual(each, side, self._rate)),
            start=self._window.recent[0].start,
            before=self.before,
            burst=BurstState(
                *(excess, excess, self._rate, self._dispersion, damage, wrong),
                density=_density(self._view, side),
                lately=self.blame(),
            ),
        )

    def _noise(self, made: float, fixed: float) -> float:
        return sqrt(self._dispersion * (made * (1 + self._doubt) + fixed) + 1)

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


def _change(errors: Errors, brought: float, burst: BurstState) -> tuple[float, float]:
    """The rise in errors beyond those that arrivals `brought`, and how far churn may blur it."""
    made, fixed = max(0, errors.made - brought), _undone(errors)
    return made - fixed, _REPAIR_SIGMAS * sqrt(2 * burst.dispersion * min(made, fixed))


def _residual(each: Slice, side: Side, rate: float) -> float:
    made, fixed, _ = each.activity.errors[side]
    return made - fixed - rate * each.arrived


def _dispersion(history: list[Slice], side: Side, rate: float) -> float:
    """Arrivals err evenly and churn comes in runs, so a load must not dilute churn's dispersion."""
    errors = ((each.activity.errors[side], _residual(each, side, rate)) for each in history)
    usual = [(e, residual) for e, residual in errors if e.fixed <= 2 * e.made + _REPAIR_ERRORS]
    return max(
        dispersion([residual for _, residual in part], sum(e.made + e.fixed for e, _ in part))
        for part in (usual, [(e, residual) for e, residual in usual if e.fixed])
    )
