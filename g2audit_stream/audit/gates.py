"""Gates for pipelines: a figure must be at least so much, and known to be."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Self

from g2audit_stream.audit.scores import Figures, f1
from g2audit_stream.errors import BadInput

_PARTS = ("precision", "recall", "f1")
# Each name, and where its value is in Figures.
FIGURES = {
    **{part: f"scores.headline.{part}" for part in _PARTS},
    **{
        f"{score}.{part}": f"scores.{score}.{part}"
        for score in ("pairwise", "bcubed", "entity", "g2audit")
        for part in _PARTS
    },
    "accuracy": "scores.accuracy",
    "adjusted_rand": "scores.adjusted_rand",
    "coverage": "records.coverage",
}
# Whether the outside pairs are right or wrong cannot lower these.
_SAFE = ("pairwise.recall", "bcubed.recall", "g2audit.recall", "coverage")


@dataclass(frozen=True)
class Gate:
    name: str
    least: float

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, number = (part.strip() for part in text.lower().partition("="))
        if name not in FIGURES:
            raise BadInput(f"--min {text}: name one of {', '.join(FIGURES)}")
        try:
            if 0 <= float(number) <= 1:
                return cls(name, float(number))
        except ValueError:
            pass
        raise BadInput(f"--min {text}: give a number from 0 to 1, as in {name}=0.98")

    def failure(self, figures: Figures, *, shared_only: bool = False) -> str | None:
        """Why the gate fails. `shared_only` says that the outside pairs are not meant."""
        name = self.name
        if name in _PARTS and (shared_only or figures.scores.estimated is None):
            name = f"pairwise.{name}"
        value: float | None = attrgetter(FIGURES[name])(figures)
        if figures.pairs.outside and not shared_only and name not in (*_PARTS, *_SAFE):
            worst, best = _bounds(name, figures)
            if worst >= self.least:
                return None
            if best >= self.least:
                return (
                    f"{self.name} depends on {figures.pairs.outside:,} pairs with records outside "
                    f"the prior, and may be {worst:.4f} to {best:.4f}: say --sample "
                    "entities|records if the prior's entities are complete, or --shared-only"
                )
        if value is None:
            return f"{self.name} is unknown, as there is nothing to judge"
        return None if value >= self.least else f"{self.name} is {value:.6g}, below {self.least:g}"


def _bounds(name: str, figures: Figures) -> tuple[float, float]:
    """The figure if every outside pair were wrong, and if every one were right."""
    pairs = figures.pairs
    claimed = pairs.newer + pairs.outside
    worst, best = pairs.common / claimed, (pairs.common + pairs.outside) / claimed
    if name == "pairwise.precision":
        return worst, best
    if name == "pairwise.f1":
        best_recall = (pairs.common + pairs.outside) / (pairs.prior + pairs.outside)
        return f1(worst, figures.scores.pairwise.recall or 0.0), f1(best, best_recall)
    return 0.0, 1.0
