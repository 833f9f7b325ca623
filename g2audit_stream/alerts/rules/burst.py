"""A burst: more errors lately than the audit's own history explains.

`burst_window` has the test by which one is found.

A burst resolves when it is half undone, was just repaired, or has jumped back with a load. Errors
that go with deleted records are not undone, since the records may come back. Only if those records
had far more than their share, and stay away for 5 minutes, was deleting them a repair.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from operator import add
from typing import Literal

from pydantic import Field

from g2audit_stream.alerts import evidence
from g2audit_stream.alerts.absence import Absence
from g2audit_stream.alerts.activity import Errors
from g2audit_stream.alerts.rules.base import RuleResult, least_count
from g2audit_stream.alerts.rules.burst_window import (
    Judgement,
    density_of,
    errors_of,
    turnover_of,
    undone_of,
)
from g2audit_stream.alerts.rules.rollback import SparesRollbacks
from g2audit_stream.alerts.state import Blame, Breach, BurstState, RuleState
from g2audit_stream.alerts.view import SLICE_MS, WINDOWS_MS, RuleInput, Slice, Spans, Window
from g2audit_stream.core.scores import ratio
from g2audit_stream.core.sides import Side

# A longer window has more healthy errors in its evidence, so it must show this much more damage.
_CLEARLY_MORE = 1.3
_WHOLE = 0.95  # a load with a smaller share of the records may be cut short
_REPAIR_SIGMAS = 5
# Over a long time a small error in the rate would pass for a repair, or for more damage.
_LEAST_RATE, _MOST_RATE = 0.85, 1.5
_ABSENCES = WINDOWS_MS[-1] // SLICE_MS + 2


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
        found = self._find(view, state, known)
        if held is None:
            return self._told(view, found.breach()) if found else None
        assert held.burst
        if _has_jumped_back(view, self.side, held):
            return None
        burst = _counted(view, self.side, held.burst, _absent(state, view.now))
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

    def among(self, view: RuleInput, own: RuleResult, results: Sequence[RuleResult]) -> RuleResult:
        state = _with_absences(view, self.side, own.state)
        if state.breach and not own.breach:
            state = _without_deleted(state, state.breach, view.now)
        return super().among(view, own._replace(state=state), results)

    def gone_since(self, view: RuleInput, state: RuleState, moment: int) -> float:
        recent = view.since(moment - 1)
        made, fixed, _ = errors_of(recent, self.side)
        return fixed - max(
            0, made - density_of(view, self.side) * sum(each.arrived for each in recent)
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

    def _find(self, whole: RuleInput, state: RuleState, known: Spans) -> Judgement | None:
        """The shortest window with a burst, unless a longer one has clearly more."""
        view = whole.without(known)
        least = self.at_least or least_count(view.snapshot.records.shared)
        lengths = {len(view.since(view.now - span)) for span in WINDOWS_MS}
        found = None
        for window in map(view.window, sorted({*lengths, min(1, *lengths)} - {0})):
            start, own = window.recent[0].start, {each.start for each in window.recent}
            gaps = [each for each in whole.slices if each.start > start and each.start not in own]
            absent = _absent(state, start - 1).after(turnover_of(gaps, self.side))
            if errors_of(window.recent, self.side).made < least or _is_a_load(view, window, absent):
                continue
            judged = Judgement(view, window, self.side, self.sigmas, least, absent)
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


def _absent(state: RuleState, moment: int) -> Absence:
    return next((each for time, each in reversed(state.absences) if time <= moment), Absence())


def _with_absences(view: RuleInput, side: Side, state: RuleState) -> RuleState:
    if not view.latest or not any(turnover := view.latest.turnover[side]):
        return state
    earlier = [each for each in state.absences if each[0] < view.slices[-1].start]
    latest = view.now, _absent(state, view.now).after(turnover)
    return replace(state, absences=(*earlier, latest)[-_ABSENCES:])


def _without_deleted(state: RuleState, ended: Breach, now: int) -> RuleState:
    """If deleting records was the repair, the errors that they took are news on their return."""
    burst, absent = ended.burst, _absent(state, now)
    if not burst or burst.absent.errors <= _share(burst, burst.absent.records):
        return state
    errors = max(0, absent.errors - min(ended.peak, burst.absent.errors))
    return replace(state, absences=((0, absent._replace(errors=errors)),))


def _is_a_load(view: RuleInput, window: Window, absent: Absence) -> bool:
    """Most of the audit came in this window, so history says nothing of it. A fall judges it."""
    known = min(absent.records, turnover_of(window.recent, "newer").returned)
    return view.snapshot.records.shared > 2 * (window.recent[0].activity.before.shared + known)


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
    left = burst.initial + change + burst.away
    blame = evidence.merged(burst.earlier, burst.lately, evidence.summed)
    return left + noise <= peak / 2 or (left <= peak / 4 and evidence.are_mostly_right(view, blame))


def _was_just_repaired(view: RuleInput, side: Side, burst: BurstState, peak: float) -> bool:
    """Long churn blurs the sum since the burst, but a quick repair still stands out."""
    latest = [Slice(0, 0, view.latest)] if view.latest else []
    for recent in filter(None, (latest, *(view.since(view.now - span) for span in WINDOWS_MS[:2]))):
        brought = burst.rate * sum(each.arrived for each in recent)
        change, noise = _change(errors_of(recent, side), brought, burst)
        turnover = turnover_of(recent, side)
        away = max(_share(burst, turnover.left - turnover.returned), _taken_in(recent, side))
        if -change - away >= max(peak / 2, noise):
            return True
    return False


def _share(burst: BurstState, missing: int) -> float:
    """The errors that so many records may have taken along. Either of two records can take one."""
    return max(0, missing) * min(1, 2 * burst.density)


def _taken_in(recent: list[Slice], side: Side) -> int:
    """The errors that went in these slices with records that are still away, at most."""
    left, taken, returned, brought = turnover_of(recent, side)
    return max(0, min(taken - brought, left - returned))


def _grown(burst: BurstState) -> BurstState:
    """Take the fault's later errors into its size, or they would pass for churn in its repair."""
    change, _ = _change(burst.errors, burst.rate * burst.arrived, burst)
    initial = burst.initial + change + burst.away
    return replace(burst, initial=initial, errors=Errors(), arrived=0, absent=Absence(), away=0)


def _errors_left(burst: BurstState) -> float:
    """The burst's errors that stand now. A change that churn could have made is left out."""
    (most, noise), (change, _), (least, _) = (
        _change(burst.errors, bound * burst.rate * burst.arrived, burst)
        for bound in (_LEAST_RATE, 1, _MOST_RATE)
    )
    away = burst.away
    is_clear = least > noise or most + away < -noise
    return (
        burst.initial + change + away * (change < 0)
        if is_clear
        else max(burst.initial, burst.shown)
    )


def _counted(view: RuleInput, side: Side, burst: BurstState, absent: Absence) -> BurstState:
    """`absent` is as of the last look, and includes the records that left before the burst."""
    if view.latest:
        errors, turnover = view.latest.errors[side], view.latest.turnover[side]
        # What those bring back is no part of it.
        old = min(
            max(0, min(turnover.brought, absent.errors) - burst.absent.errors),
            _share(burst, turnover.returned - burst.absent.records),
        )
        burst = replace(
            burst,
            errors=Errors(*map(add, burst.errors, errors._replace(made=errors.made - round(old)))),
            arrived=burst.arrived + Slice(0, 0, view.latest).arrived,
            absent=burst.absent.after_in_order(turnover),
            density=max(burst.density, density_of(view, side)),
        )
    lately = _taken_in(view.since(view.now - WINDOWS_MS[-1]), side)
    away = min(burst.absent.errors, _share(burst, burst.absent.records) + lately)
    return replace(burst, wrong_pairs=view.wrong_pairs(side), away=away)


def _calm(view: RuleInput, held: Breach) -> Breach:
    """Note that no window shows the burst now, so that the next one counts as a new burst."""
    assert held.burst and held.start is not None
    if held.burst.calm:
        return held
    return replace(held, burst=replace(held.burst, calm=True, past=((held.start, view.now),)))


def _joined(view: RuleInput, side: Side, held: Breach, found: Judgement) -> Breach:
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


def _change(errors: Errors, brought: float, burst: BurstState) -> tuple[float, float]:
    """The rise in errors beyond those that arrivals `brought`, and how far churn may blur it."""
    made, fixed = max(0, errors.made - brought), undone_of(errors)
    return made - fixed, _REPAIR_SIGMAS * sqrt(2 * burst.dispersion * min(made, fixed))
