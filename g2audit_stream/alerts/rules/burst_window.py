"""Whether a window has a burst of errors.

In a healthy audit, errors are made for two reasons. Arrivals bring them at a steady rate, and
churn makes about as many as it fixes. What is left is compared with its noise, for all match keys
together and for each alone.

An error is one wrong join or split: a newer entity with records of three prior ones has two. Those
made in the last 10 seconds, minute and 5 minutes are each compared with a history four times as
long, and at least 3 minutes. The rule holds when

    made - (usual + drift + unfamiliar) >= max(at_least, sigmas * noise)

`usual` is those that were fixed, and the lasting ones that each source's arrivals brought before.
`drift` allows for the audit's growth. `unfamiliar` is for arrivals from a source with no history,
and for records that return after leaving before the window, up to the errors that they took along.
`noise` is about sqrt(dispersion * (expected + fixed) + 1), where `dispersion` is how bursty errors
have been. One match key is judged in the same way, against its due share of the errors.
"""

from collections import Counter
from math import sqrt
from operator import attrgetter

from g2audit_stream.alerts import evidence
from g2audit_stream.alerts.absence import Absence
from g2audit_stream.alerts.activity import Errors, Turnover, errors_in, groups_in, turnover_in
from g2audit_stream.alerts.evidence import Label, counts
from g2audit_stream.alerts.incidents import Cause, Evidence
from g2audit_stream.alerts.rules.base import dispersion
from g2audit_stream.alerts.state import Blame, Breach, BurstState
from g2audit_stream.alerts.view import RuleInput, Slice, Window
from g2audit_stream.core.scores import ratio
from g2audit_stream.core.sides import Side

# The errors allowed for each arrival from a source that history knows too little of.
_UNFAMILIAR_RATE = 0.15
_REPAIR_ERRORS = 30  # more than this, fixed at once, are a repair and not churn


class Judgement:
    """One window's errors, beside those that its history explains."""

    def __init__(
        self,
        view: RuleInput,
        window: Window,
        side: Side,
        sigmas: float,
        least: int,
        absent: Absence,
    ) -> None:
        """`absent` are the records that left outside the window."""
        self._view, self._window, self._side, self._sigmas = view, window, side, sigmas
        self.before = window.recent[0].activity.before
        self._recent, self._past = (groups_in(s.activity for s in part) for part in window)
        self._errors, past = (errors_of(part, side) for part in window)
        self._fixed = undone_of(self._errors)

        # What arrivals bring, source by source, and the share of it that is not soon fixed.
        arrived, known = (
            counts(groups, "data_source", attrgetter("arrived"))
            for groups in (self._recent, self._past)
        )
        made = counts(self._past, "data_source", attrgetter(side))
        familiar = {source: min(count, 2 * known[source]) for source, count in arrived.items()}
        brought = sum(count * ratio(made[s], known[s]) for s, count in familiar.items())
        gone = turnover_of(window.history, side)  # errors that left with their records did last
        lasted = past.made - gone.brought - (past.fixed - gone.taken)
        lasting = min(1, ratio(max(0, lasted), past.made))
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
        allowed = max(_UNFAMILIAR_RATE, 2 * density)
        self._strangers = (arrived.total() - sum(familiar.values())) * allowed

        # A record that left within the window took its errors along, so its return is a move.
        turnover = turnover_of(window.recent, side)
        back = max(0, turnover.returned - turnover.left)
        self._per_return = max(allowed, 2 * ratio(absent.errors, absent.records))
        # The others may bring what they took, if they were seen to leave. They excuse few errors
        # in entities that they did not join.
        self._returning = min(
            back * self._per_return,
            absent.errors + max(0, back - absent.records) * self._per_return,
            max(turnover.brought, back * 2 * density),
        )

        expected = self._usual + self._drift + self._strangers + self._returning
        excess = self._errors.made - expected
        bar = sigmas * self._noise(max(expected, self._churn), max(self._fixed, self._churn))
        self._least = max(least, bar)
        # The errors beyond those expected, or 0 if noise could explain them.
        self.excess = excess if excess >= bar else 0
        # When most records return, each key brings back errors that no history has a share for.
        if not self.excess and back <= self.before.shared:
            self.excess = self._excess_under_a_key()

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
            returning = min(self._returning, returned[key] * self._per_return)
            due = pace * share + self._strangers + returning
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
                density=density_of(self._view, side),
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


def errors_of(slices: list[Slice], side: Side) -> Errors:
    return errors_in((each.activity for each in slices), side)


def turnover_of(slices: list[Slice], side: Side) -> Turnover:
    return turnover_in((each.activity for each in slices), side)


def undone_of(errors: Errors) -> int:
    """A correction of the baseline can excuse errors, but never adds to the engine's."""
    return errors.fixed + max(0, -errors.revised)


def density_of(view: RuleInput, side: Side) -> float:
    return ratio(view.errors(side), view.snapshot.records.shared)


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
