"""A fall: a score is below a level that it once held against the same baseline.

Such levels are the rule's references. Nothing erases one but a new baseline or an adoption.
A reference is the score's lowest over 50 seconds, and applies until the audit has tripled. The
lowest since the audit reached its present size is one too, until the audit grows by a tenth.

For a level L on n shared records, and a score S on N now, the rule holds when all of these do:

1. The fall is deep: L - S >= by, and (L - S) * pairs >= at_least. Coverage counts records.
2. It is more than a handful of errors. Either it is still deep with the ten worst errors of an
   ordinary size counted as right, or K - k >= 1 + max(k / 2, 10 + min(fixed, k + 10)). K is the
   errors now, k is the level's times (N / n)^2, and `fixed` went since the score left the level.
3. It is not chance. Either N <= n, or `by` and 11 errors came with no records to bring them, or
   L - S >= max(z * E * sqrt(N / n - n / N), at_least / (2 * the level's pairs)). E is the standard
   error, and z is from 3 to 4. So about 24 errors pass for chance after a tripling from 1.0.

An open fall keeps its first reference. It resolves when no reference holds, and the first is half
mended or within half a handful. Both are weighed by growth, so that growth does not hide damage.
A score that has fallen and recovered three times in three hours is flapping, so its next fall
resolves only when all that has been so for an hour.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import log, sqrt
from typing import TypeVar

from pydantic import Field

from g2audit_stream.alerts.delivery.messages import number
from g2audit_stream.alerts.labels import LabelInput
from g2audit_stream.alerts.rules.score import OnScore
from g2audit_stream.alerts.state import Breach, Reading, Reference, RuleState
from g2audit_stream.alerts.view import HANDFUL, SLICE_MS, RuleInput
from g2audit_stream.core.scores import ratio

# Readings are merged over up to a slice, so a level that held for a minute is seen for the rest.
_HOLD_MS = 60_000 - SLICE_MS
# A level that was held applies until the audit is this many times as large.
_REACH = 3
# One that was only just reached, as at the end of a load, applies this far.
_SHORT_REACH = 1.1
# Of the references within this ratio in size, one is kept.
_SIZE_STEP = 1.1
_SIGMAS = 3
# The more errors an audit has, the larger its worst are by chance.
_ORDINARY = 4
_FLAPS, _FLAPS_MS, _CALM_MS = 3, 3 * 3_600_000, 3_600_000

_Level = TypeVar("_Level", Reading, Reference)


class Fall(OnScore):
    by: float = Field(0.02, gt=0, lt=1)
    at_least: int = Field(20, ge=0)

    def remember(self, view: RuleInput, state: RuleState) -> RuleState:
        view, state = self.own_view(view, state), self.noted(view, state)
        reading = self._read(view)
        if reading and state.readings and (share := self._baseline_share(view)):
            state = _lowered(state, state.readings[-1], reading, share, view.undoing)
        # Up to now the score was as last read, however long ago that was.
        held = _held(state.readings, view.now)
        readings = _with(state.readings, reading) if reading else ()
        known = [*state.references, *held, *_just_reached(readings)]
        # A level that is not outgrown needs no allowance for chance, so no other stands in for it.
        size = view.standing.shared
        references = _best(r for r in known if r.shared < size)
        references += _best(r for r in known if r.shared >= size)
        if reading:
            last = (state.readings or readings)[-1]
            references = tuple(self._followed(view, each, last, reading) for each in references)
        return replace(state, readings=readings, references=references)

    def adopt(self, view: RuleInput, state: RuleState) -> RuleState:
        view, state = self.own_view(view, state), self.noted(view, state)
        reading = self._read(view)
        levels = (_least([reading], _REACH * reading.shared),) if reading else ()
        return replace(state, references=tuple(r._replace(before=view.standing) for r in levels))

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        view = self.own_view(view, state)
        reading, held = state.readings[-1] if state.readings else None, state.breach
        first = held.reference if held and state.is_open else None
        applying = (each for each in state.references if _applies(each, state.readings))
        standing = (each for each in applying if reading and self._stands(view, each, reading))
        fallen = [each for each in standing if not self._could_be_chance(view, each)]
        # A score that can no longer be worked out has not recovered.
        is_over = not fallen and (
            not first or (reading and self._has_recovered(view, held, reading))
        )
        calm_since = (held and held.calm_since) or view.now
        if is_over and not (first and _is_flapping(state) and view.now - calm_since < _CALM_MS):
            return None
        reference = first or max(fallen, key=lambda each: each.value)
        began = reference.left or view.now
        damage = _weighed(reference, reading) if reading else 0
        level, then = reference.value, reference.before
        words = f"down from {number(level)}"
        if is_over:
            words = f"but keeps falling from {number(level)}, so this ends after a calm hour"
        found = self.breach(
            view, held, words, before=level, standing=then, since=began - 1, damage=damage
        )
        found = replace(found, reference=reference, calm_since=calm_since if is_over else 0)
        # Only a fall that becomes an incident is remembered among the faults.
        has_lasted = view.now - (state.since if held else view.now) >= self.duration
        return replace(found, began=began, start=began if has_lasted else None)

    def _stands(self, view: RuleInput, reference: Reference, now: Reading) -> bool:
        fall = reference.value - now.value
        is_deep = round(fall, 12) >= self.by and fall * now.judged >= self.at_least
        return is_deep and self._past_a_handful(reference, now) >= 1

    def _past_a_handful(self, reference: Reference, now: Reading) -> float:
        """1 or more if the fall is deep without the worst errors, or has many errors behind it.

        In a small audit, one ordinary error in a large entity moves a pair score a long way.
        """
        # An error takes two records, so errors can grow with the square of the size.
        usual = reference.errors * _growth(reference, now) ** 2
        # Where errors come and go, the best level was a lucky one.
        allowed = max(usual / 2, HANDFUL + min(reference.fixed, usual + HANDFUL))
        rest = round(reference.lenient - now.lenient, 12)
        return max(rest / self.by, (now.errors - usual) / (allowed + 1))

    def _could_be_chance(self, view: RuleInput, reference: Reference) -> bool:
        """A score over part of the records is only an estimate of the score over more of them."""
        value, growth = self.value(view) or 0, ratio(view.standing.shared, reference.shared)
        if growth <= 1 or self._fell_in_place(reference):
            return False
        fall = reference.value - value
        # A level on a few pairs is often flawless, whatever the engine.
        if fall * reference.judged < self.at_least / 2:
            return True
        # A reference is the luckiest of many levels, so a loss that is not far greater needs more.
        sigmas = _SIGMAS + min(1, 2 * ratio(1 - reference.value, 1 - value))
        error = self._standard_error(view, value)
        # One sampled record can arrive in a whole entity of strangers, which no handful excuses.
        # A few such entities raise the estimate's error by about as much as they lower it.
        brought = sqrt(max(0, error**2 - reference.standard_error**2)) * self.is_estimate(view)
        return fall < max(sigmas * sqrt(growth - 1 / growth) * error, _SIGMAS * brought)

    def _fell_in_place(self, reference: Reference) -> bool:
        """Chance explains only what new records bring, so growth excuses no other damage."""
        is_deep = round(reference.drop_in_place, 12) >= self.by
        return is_deep and reference.errors_in_place > HANDFUL

    def _has_recovered(self, view: RuleInput, held: Breach | None, now: Reading) -> bool:
        """A reference is a best, so even a whole repair may not bring the score quite back."""
        assert held and held.reference
        first = held.reference
        is_a_handful = self._past_a_handful(first, now) * _growth(first, now) <= 1 / 2
        is_half_mended = _weighed(first, now) <= held.peak / 2
        return is_a_handful or (is_half_mended and not self._stands(view, first, now))

    def _followed(
        self, view: RuleInput, level: Reference, last: Reading, now: Reading
    ) -> Reference:
        """Update a reference. A fall is dated from when it last passed a quarter of the limit."""
        fall, made = level.value - now.value, now.errors - last.errors
        if fall <= 0:
            return Reference(*level[:6], before=view.standing, standard_error=level.standard_error)
        # A new record adds at most one error, and mends none.
        in_place = now.shared - last.shared < max(1, abs(made))
        return level._replace(
            left=(level.left or now.time) if fall > self.by / 4 else None,
            before=level.before or view.previous,
            fixed=level.fixed + max(0, -made),
            drop_in_place=max(0, level.drop_in_place + in_place * (last.value - now.value)),
            errors_in_place=max(0, level.errors_in_place + in_place * made),
        )

    def _read(self, view: RuleInput) -> Reading | None:
        if (value := self.value(view)) is None:
            return None
        wrong = sum(map(view.wrong_pairs, self.sides())) + self._strangers(view)
        lenient = value + (1 - value) * ratio(self._handful(view), wrong)
        errors = sum(map(view.errors, self.sides()))
        shared = view.standing.shared
        error = self._standard_error(view, value) if self.is_estimate(view) else 0
        return Reading(view.now, value, lenient, errors, shared, self._judged(view), error)

    def _handful(self, view: RuleInput) -> float:
        """The wrong pairs of the few worst errors, where those are of an ordinary size."""
        sides = self.sides() if self.at_least else ()
        pairs, errors = 0.0, HANDFUL
        records = self.at_least + _ORDINARY * sqrt(sum(map(view.misplaced, sides)))
        for entity in (each for side in sides for each in view.worst(side)):
            if entity.misplaced <= records:
                excused = min(errors, entity.degree - 1)
                pairs += entity.damage * ratio(excused, entity.degree - 1)
                errors, records = errors - excused, records - entity.misplaced
        return pairs

    def _judged(self, view: RuleInput) -> int:
        pairs = (getattr(view.standing, side) + self._strangers(view) for side in self.sides())
        return max(pairs, default=view.to_cover)

    def _strangers(self, view: RuleInput) -> int:
        counts = self.is_estimate(view) and "newer" in self.sides()
        return view.snapshot.pairs.outside if counts else 0

    def _standard_error(self, view: RuleInput, value: float) -> float:
        """The score's standard error, given that a count of n errors varies by about sqrt(n)."""
        if self.is_estimate(view):
            return getattr(view.snapshot.scores.estimated, f"{self.score}_error", None) or 0
        return ratio(1 - value, sqrt(sum(map(view.misplaced, self.sides())) / 2))

    def _baseline_share(self, view: RuleInput) -> float:
        """How much of the latest change the prior side made, and not the engine."""
        if isinstance(view, LabelInput):
            return view.revised_share(self.part)
        changed = view.latest and view.latest.baseline_changed
        if view.jumped or not (view.baseline_settling if self.is_estimate(view) else changed):
            return 0
        if not self.sides():  # only the engine's deletions lower both coverage and shared records
            return float(not view.previous or view.previous.shared <= view.standing.shared)
        errors = [view.latest.errors[side] for side in self.sides() if view.latest]
        revised = sum(max(0, each.revised) for each in errors)
        made = sum(max(0, each.made - each.fixed) for each in errors)
        return 1 - ratio(made, made + revised)


def _is_flapping(state: RuleState) -> bool:
    return sum(state.since - end <= _FLAPS_MS for _, end in state.faults) >= _FLAPS


def _applies(reference: Reference, readings: Sequence[Reading]) -> bool:
    """A level that was held stays until the next can be, however fast the audit grows past it."""
    was_held = reference.reach >= _REACH * reference.shared
    return any(each.shared <= reference.reach for each in (readings if was_held else readings[-1:]))


def _growth(reference: Reference, now: Reading) -> float:
    return min(max(1, ratio(now.shared, reference.shared)), _REACH)


def _weighed(reference: Reference, now: Reading) -> float:
    """The fall in the score, times the audit's growth, so that growth does not hide damage."""
    return (reference.value - now.value) * _growth(reference, now)


def _with(readings: tuple[Reading, ...], new: Reading) -> tuple[Reading, ...]:
    """The readings that cover the time of a hold, ending with `new`."""
    readings = tuple(_covering(readings, new.time - _HOLD_MS))
    if readings and readings[-1][1:] == new[1:]:
        return readings
    if len(readings) > 1 and new.time - readings[-2].time <= SLICE_MS:
        least = _least(readings[-2:], 0)
        readings = (*readings[:-2], Reading(readings[-2].time, *least[:5], least.standard_error))
    return (*readings, new)


def _covering(readings: Sequence[Reading], since: int) -> Sequence[Reading]:
    return readings[max(0, sum(each.time <= since for each in readings) - 1) :]


def _held(readings: Sequence[Reading], now: int) -> list[Reference]:
    """The level that the score has held until now, if it has been read for long enough."""
    if not readings or now - readings[0].time < _HOLD_MS:
        return []
    level = _least(_covering(readings, now - _HOLD_MS), 0)
    return [level._replace(reach=_REACH * level.shared)]


def _just_reached(readings: Sequence[Reading]) -> list[Reference]:
    """The level since the audit has had its present size, so a fault just after a load is seen."""
    if not readings:
        return []
    size = readings[-1].shared
    alike = [each for each in readings if each.shared * _SHORT_REACH >= size]
    return [_least(alike, size * _SHORT_REACH)]


def _least(readings: Sequence[Reading], reach: float) -> Reference:
    _, values, lenients, errors, sizes, judged, standard_errors = zip(*readings, strict=True)
    lowest = min(values)
    its_errors = errors[values.index(lowest)]
    level = Reference(lowest, min(lenients), its_errors, min(sizes), min(judged), reach)
    return level._replace(standard_error=standard_errors[values.index(lowest)])


def _best(references: Iterable[Reference]) -> tuple[Reference, ...]:
    """Keep the references that no other beats in both level and reach: about log(size) of them."""
    by_step: dict[int, Reference] = {}
    for each in references:
        step = int(log(max(1, each.reach), _SIZE_STEP))
        other = by_step.get(step, each)
        by_step[step] = (each if each.value > other.value else other)._replace(
            lenient=max(each.lenient, other.lenient), reach=max(each.reach, other.reach)
        )
    kept: list[Reference] = []
    for _, each in sorted(by_step.items(), reverse=True):
        if not any(k.value >= each.value and k.lenient >= each.lenient for k in kept):
            kept.append(each)
    return tuple(kept)


def _lowered(
    state: RuleState, last: Reading, now: Reading, share: float, undoing: bool
) -> RuleState:
    """A drop that a correction of the baseline makes is no fall, so all that is known drops too.

    A rise takes that back, or a baseline that goes to and fro would wear the references down.
    Drops from before an incident stay, or the review that ends it would be taken for such a rise.
    What a review has mended of a fall is a fall again once the review is undone.
    """

    def split(figure: str, excused: float, mended: float) -> tuple[float, float, float]:
        """The drop to make, and what is then excused and mended."""
        was = getattr(last, figure)
        change = share * (was - getattr(now, figure))
        if change < 0:
            drop = max(-excused, change)
            gap = max([was, *(getattr(each, figure) for each in state.references)]) - was
            return drop, excused + drop, mended + min(drop - change, gap)
        back = min(mended, change) * undoing
        return change - back, excused + change - back, mended - back

    both = map(split, ("value", "lenient"), state.excused, state.mended)
    (drop, lenient_drop), excused, mended = zip(*both, strict=True)
    # The errors that an undo brings back were never the references' own.
    own = share - ratio(max(0, state.mended[0] - mended[0]), last.value - now.value)

    def lower(level: _Level) -> _Level:
        value, lenient = min(1, level.value - drop), min(1, level.lenient - lenient_drop)
        errors = max(0, level.errors + own * (now.errors - last.errors))
        return level._replace(value=value, lenient=lenient, errors=errors)

    breach = state.breach
    if breach and breach.reference:
        breach = replace(breach, reference=lower(breach.reference))
    return replace(
        state,
        readings=tuple(map(lower, state.readings)),
        references=tuple(map(lower, state.references)),
        excused=excused,
        mended=mended,
        breach=breach,
    )
