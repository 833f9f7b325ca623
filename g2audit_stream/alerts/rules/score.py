"""What the rules on a score share: reading it, and saying what lowered it."""

from dataclasses import replace
from operator import attrgetter
from typing import Annotated

from pydantic import AfterValidator, Field

from g2audit_stream.alerts import evidence
from g2audit_stream.alerts.activity import Activity, Standing, groups_in
from g2audit_stream.alerts.delivery.messages import number
from g2audit_stream.alerts.incidents import Evidence, FigureChange
from g2audit_stream.alerts.labels import LabelInput
from g2audit_stream.alerts.rules.base import Rule, least_count
from g2audit_stream.alerts.state import Blame, Breach, Figure, RuleState
from g2audit_stream.alerts.view import WINDOWS_MS, RuleInput
from g2audit_stream.core.gates import FIGURES, is_labelled, value_of
from g2audit_stream.core.scores import LabelTotals
from g2audit_stream.core.sides import Side


def _known(score: str) -> str:
    if score not in FIGURES:
        raise ValueError(f"name one of {', '.join(FIGURES)}")
    return score


class OnScore(Rule):
    score: Annotated[str, AfterValidator(_known)]
    with_prior: bool = False  # it leaves alone an audit that has labels only

    @property
    def part(self) -> str:
        return self.score.rpartition(".")[2]

    def value(self, view: RuleInput) -> float | None:
        is_idle = self.with_prior and view.snapshot.scores.labels_only
        return None if is_idle else value_of(self.score, view.snapshot)

    def own_view(self, view: RuleInput, state: RuleState) -> RuleInput:
        labels = self._labels(view)
        return LabelInput.of(view, labels, state.labels) if labels else view

    def noted(self, view: RuleInput, state: RuleState) -> RuleState:
        """Levels over labels and levels over a prior are not of the same thing."""
        labels = self._labels(view)
        if (labels is None) != (state.labels is None):
            state = RuleState(state.definition)
        return replace(state, labels=labels)

    def _labels(self, view: RuleInput) -> LabelTotals | None:
        return view.snapshot.labels if is_labelled(self.score, view.snapshot) else None

    def is_estimate(self, view: RuleInput) -> bool:
        return "headline" in FIGURES[self.score] and view.snapshot.scores.estimated is not None

    def sides(self) -> tuple[Side, ...]:
        by_part: dict[str, tuple[Side, ...]] = {
            "precision": ("newer",),
            "homogeneity": ("newer",),
            "recall": ("prior",),
            "completeness": ("prior",),
            "coverage": (),
        }
        return by_part.get(self.part, ("newer", "prior"))

    def breach(
        self,
        view: RuleInput,
        held: Breach | None,
        words: str,
        *,
        before: float | None,
        standing: Standing | None,
        since: int,
        damage: float,
    ) -> Breach:
        """A new breach blames the activity `since`. A `held` one adds that which deepens it."""
        if held:
            deepens = damage > held.peak or self._has_fresh_errors(view)
            parts = [view.latest] if view.latest and deepens else []
        else:
            parts = [each.activity for each in view.since(since)]
            held = Breach("", Evidence(), before=standing)
        figures, blame = [FigureChange(self._name(view), before, self.value(view))], held.blame
        side = max(self.sides(), key=view.wrong_pairs, default=None)
        if isinstance(view, LabelInput):
            shown = view.as_evidence(figures[0], side, held.before)
        elif side:
            figures += evidence.pair_figures(view, side, held.before)[1:]
            latest = self._blame(view, side, parts)
            blame = evidence.merged(blame, latest, evidence.summed)
            strangers = self._has_strangers(view, side)
            unit = "matches" if strangers else evidence.ERRORS[side]
            # A load may leave no activity to blame, and activity does not count strangers' pairs.
            is_unseen = view.jumped and (strangers or not latest.suspects)
            blame = evidence.or_worst(view, side, blame, always=is_unseen, strangers=strangers)
            shown = evidence.present(view, blame, figures, unit, worst_first=True)
        else:
            shown = Evidence(figures + evidence.pair_figures(view, "newer", held.before)[2:])
        summary = (
            f"The {self._name(view)} is {self._figure(view)}, {words}.{evidence.pointer(shown)}"
        )
        held = replace(held, peak=max(held.peak, damage), damage=damage)
        return replace(held, summary=summary, evidence=shown, blame=blame)

    def recovery(self, view: RuleInput) -> str:
        return f"The {self._name(view)} has recovered to {self._figure(view)}."

    def _name(self, view: RuleInput) -> str:
        if self._labels(view):
            return f"labelled {self.part}"
        return f"estimated {self.score}" if self.is_estimate(view) else self.score

    def _figure(self, view: RuleInput) -> str:
        """A pairwise score that leaves out one-sided records says so, with its worst case."""
        if self._labels(view):
            return number(self.value(view))
        part = self.score.removeprefix("pairwise.")
        worst = None if self.is_estimate(view) else vars(view.snapshot.worst_case).get(part)
        basis = "" if worst is None else f" (shared-only, {number(worst)} at worst)"
        return number(self.value(view)) + basis

    def _has_fresh_errors(self, view: RuleInput) -> bool:
        """A further fault after a partial repair may not reach the old peak."""
        errors = [view.latest.errors[side] for side in self.sides() if view.latest]
        return sum(e.made - e.fixed for e in errors) >= least_count(view.snapshot.records.shared)

    def _has_strangers(self, view: RuleInput, side: Side) -> bool:
        """A sample's entities are complete, so any other record that joins one is wrong."""
        return side == "newer" and self.is_estimate(view)

    def _blame(self, view: RuleInput, side: Side, parts: list[Activity]) -> Blame:
        groups, strangers = groups_in(parts), self._has_strangers(view, side)
        keys, sources = (
            evidence.counts(groups, label, attrgetter(side))
            + evidence.counts(groups if strangers else (), label, attrgetter("onto_baseline"))
            for label in evidence.LABELS
        )
        suspects = evidence.suspects(parts, side)
        blame = Blame(suspects, evidence.causes(keys, {}), evidence.causes(sources, {}))
        return evidence.with_strangers(view, parts, blame) if strangers else blame


class Floor(OnScore):
    below: float = Field(gt=0, le=1)

    def remember(self, view: RuleInput, state: RuleState) -> RuleState:
        """Remember the last value that passed."""
        value, noted = self.value(view), self.noted(view, state)
        if value is None or value < self.below:
            return replace(noted, labels=noted.labels and (state.labels or noted.labels))
        return replace(noted, mark=Figure(value))

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        view, value = self.own_view(view, state), self.value(view)
        # A score that can no longer be worked out has not recovered.
        if (not state.breach) if value is None else value >= self.below:
            return None
        return self.breach(
            view,
            state.breach,
            f"below its floor of {self.below:g}",
            before=state.mark.value if state.mark else None,
            standing=view.previous if state.mark or not state.labels else None,
            since=view.now - WINDOWS_MS[-1],
            damage=self.below - (value or 0),
        )
