"""A segment's scores, and gates on them. `segmenting` counts them.

A segment is the shared records with one value of an attribute, or from one data source. Each counts
its own partners, so a pair is half in the segment of each of its records. A source pair is the
pairs with one record from each of two data sources.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from g2audit_stream.core.names import fold
from g2audit_stream.core.scores import Pairs, Score, f1
from g2audit_stream.core.scoring import pairwise
from g2audit_stream.errors import BadInput
from g2audit_stream.tabular import Tabular

DATA_SOURCE, SOURCE_PAIR = BY_SOURCE = "data-source", "source-pair"
# Source pairs are named `A+B`. These two names are free, since no data source has small letters.
# An attribute whose value is `(none)` counts as blank, so that the name means one segment.
ACROSS, BLANK = "across", "(none)"
ACROSS_IN_WORDS = "across sources"

_GATE = re.compile(r"\s*(precision|recall|f1)\s*\[(.*)\]\s*=([^=]*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Segment(Tabular):
    """The scores of the `records` that have one `value` of the column `by`.

    Half of a pair goes with each of its records, so counts of pairs can have halves.
    """

    by: str
    value: str | None  # empty for records that have none, and null for all values past a limit
    records: int
    precision: float | None  # null where the newer side has no pair, as recall is for the prior
    recall: float | None
    f1: float | None  # null where neither has
    # If every pair that may be in the segment and cannot be judged were wrong. Null with none.
    worst_case_precision: float | None
    worst_case_recall: float | None
    common: float  # pairs, as are the next two
    new_positive: float
    new_negative: float

    @classmethod
    def of(
        cls,
        by: str,
        value: str | None,
        records: int,
        common: int,
        prior: int,
        newer: int,
        unjudged_prior: int,
        unjudged_newer: int,
    ) -> Self:
        """From sums of partners, in which a pair counts twice."""
        score = pairwise(Pairs.among(0, prior=prior, newer=newer, common=common))
        return cls(
            by,
            value,
            records,
            precision=score.precision if newer else None,
            recall=score.recall if prior else None,
            f1=score.f1,
            worst_case_precision=common / (newer + unjudged_newer) if unjudged_newer else None,
            worst_case_recall=common / (prior + unjudged_prior) if unjudged_prior else None,
            common=common / 2,
            new_positive=(newer - common) / 2,
            new_negative=(prior - common) / 2,
        )

    @property
    def worst_case(self) -> Score:
        precision, recall = (
            (shared or 0.0) if worst is None else worst
            for shared, worst in (
                (self.precision, self.worst_case_precision),
                (self.recall, self.worst_case_recall),
            )
        )
        return Score(precision, recall, f1(precision, recall))


def parse_by(text: str) -> str:
    """An attribute's name, or one of the two ways to go by data source."""
    return next((by for by in BY_SOURCE if fold(by) == fold(text)), text.strip())


def pair_name(*sources: str) -> str:
    return "+".join(source or BLANK for source in sources)


@dataclass(frozen=True)
class Choice:
    """One segment, as a user names it: `country=UK`, `data-source=CRM` or `source-pair=A+B`."""

    by: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        by, equals, value = text.partition("=")
        if not equals or not by.strip():
            raise BadInput("name a segment as country=UK, data-source=CRM or source-pair=across")
        by, value = parse_by(by), value.strip()
        if by == SOURCE_PAIR and "+" not in value:
            if value.lower() not in (ACROSS, ACROSS_IN_WORDS):
                raise BadInput("name a source pair as source-pair=CRM+WEB or source-pair=across")
            return cls(by, ACROSS)
        if by in BY_SOURCE:
            value = BLANK.join(part.upper() for part in value.split(BLANK))
        return cls(by, "" if (by, value) == (DATA_SOURCE, BLANK) else value)

    @property
    def values(self) -> list[str]:
        """What it may be stored as."""
        if self.by == SOURCE_PAIR:
            return [self.value, *(pair_name(*sorted(pair)) for pair in self.source_pairs)]
        return ["", BLANK] if self.value in ("", BLANK) else [self.value]

    @property
    def source_pairs(self) -> list[tuple[str, str]]:
        """The ways to read `A+B`. There are several only if a source's name has a `+`."""
        cuts = (cut.start() for cut in re.finditer(r"\+", self.value))
        halves = ((self.value[:at].strip(), self.value[at + 1 :].strip()) for at in cuts)
        return [(a.replace(BLANK, ""), b.replace(BLANK, "")) for a, b in halves]

    def among(self, segments: Iterable[Segment]) -> Segment | None:
        own = {each.value: each for each in segments if fold(each.by) == fold(self.by)}
        return next((own[value] for value in self.values if value in own), None)


@dataclass(frozen=True)
class SegmentGate:
    """Like `Gate`, it must also hold at worst, so that losing the segment's records is no help."""

    name: str
    segment: Choice
    least: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if found := _GATE.fullmatch(text):
            try:
                if 0 <= float(found[3]) <= 1:
                    return cls(found[1].lower(), Choice.parse(found[2]), float(found[3]))
            except ValueError:
                pass
        raise BadInput(
            f"--min {text}: gate a segment's precision, recall or f1 with a number from 0 to 1, "
            "as in 'recall[country=UK]=0.9'"
        )

    @property
    def figure(self) -> str:
        return f"{self.name}[{self.segment.by}={self.segment.value}]"

    def failure(self, segments: Iterable[Segment], *, shared_only: bool = False) -> str | None:
        name = self.figure
        if not (found := self.segment.among(segments)):
            return f"{name} is unknown, as the shared records have no such segment"
        if (value := getattr(found, self.name)) is None:
            return f"{name} is unknown, as there is nothing to judge"
        if value < self.least:
            return f"{name} is {value:.6g}, below {self.least:g}"
        if shared_only or (worst := getattr(found.worst_case, self.name)) >= self.least:
            return None
        return (
            f"{name} is {value:.6g}, but may be {worst:.6g}, below {self.least:g}, with the "
            "records that one side lacks, or whose segment is not known. "
            "Say --shared-only to leave them out"
        )
