"""From activity to blame, and from blame to evidence of how things stand now.

A wrong join is put down to the match key of the record that made it. A wrong split is put down to
the record's new key, or else to the one that it lost. Where healthy errors are made under the same
key, some of the entities named will be theirs.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from math import comb
from operator import itemgetter
from typing import Literal

import polars as pl

from g2audit_stream.alerts.activity import (
    Activity,
    Gain,
    Harm,
    MatchGroup,
    Placements,
    Standing,
    gains_in,
)
from g2audit_stream.alerts.delivery.messages import quoted
from g2audit_stream.alerts.incidents import Cause, EntityEvidence, Evidence, FigureChange
from g2audit_stream.alerts.state import Blame, Suspect
from g2audit_stream.alerts.view import EntityCounts, RuleInput
from g2audit_stream.core import ids
from g2audit_stream.core.scores import ratio
from g2audit_stream.core.sides import SIDES, Side

Label = Literal["match_key", "data_source"]
LABELS: tuple[Label, Label] = ("match_key", "data_source")
Measure = Callable[[Placements], int]
Merge = Callable[[Cause, Cause], Cause]

SHOWN = 5
ERRORS: dict[Side, str] = {"newer": "wrong joins", "prior": "wrong splits"}
# More are kept than shown, to take the place of those that are put right.
_KEPT = 20


def counts(groups: Iterable[MatchGroup], label: Label, measure: Measure) -> Counter[str]:
    sums: Counter[str] = Counter()
    for group in groups:
        sums[getattr(group, label)] += measure(group.placements)
    return sums


def causes(found: Mapping[str, int], expected: Mapping[str, float], sign: int = 1) -> list[Cause]:
    """Those furthest from what was expected: above it, or below with a `sign` of -1."""

    def excess(name: str) -> float:
        return sign * (found.get(name, 0) - expected.get(name, 0))

    names = sorted(
        (n for n in sorted({*found, *expected}) if excess(n) > 0), key=excess, reverse=True
    )
    return [
        Cause(name or None, found.get(name, 0), round(expected.get(name, 0), 1))
        for name in names[:SHOWN]
    ]


def suspects(parts: Iterable[Activity], harm: Harm, keys: Sequence[Cause] = ()) -> list[Suspect]:
    """The entities that gained most harm, the worst first.

    With `keys`, those under the leading key come first, and any runaways leave out all the others.
    """
    # Among equals the latest come first, since a window can begin before its fault.
    gains = gains_in(parts, harm)[::-1]
    runaways = [gain for gain in gains if keys and gain.records >= max(10, keys[0].count / 4)]

    def rank(gain: Gain) -> tuple[bool, float]:
        return any(gain.match_key == (key.name or "") for key in keys[:1]), gain.weight(harm)

    ranked = sorted(runaways or gains, key=rank, reverse=True)[:_KEPT]
    return [Suspect(harm, gain.entity, gain.match_key) for gain in ranked]


def summed(old: Cause, new: Cause) -> Cause:
    """Merge the causes of two separate periods, whose counts add up."""
    return Cause(old.name, old.count + new.count, round(old.expected + new.expected, 1))


def greater(old: Cause, new: Cause) -> Cause:
    """Merge the causes of overlapping periods. Adding them would count errors twice."""
    return max(old, new, key=_excess)


def merged(old: Blame, new: Blame, merge: Merge) -> Blame:
    """Combine two blames, taking suspects from each in turn so that neither is crowded out."""

    def both(*parts: list[Cause]) -> list[Cause]:
        named: dict[str | None, Cause] = {}
        for cause in chain(*parts):
            named[cause.name] = merge(named[cause.name], cause) if cause.name in named else cause
        return sorted(named.values(), key=_excess, reverse=True)[:_KEPT]

    in_turn: dict[tuple[Harm, str], Suspect] = {}
    for suspect in filter(None, chain(*zip_longest(new.suspects, old.suspects))):
        in_turn.setdefault((suspect.harm, suspect.entity), suspect)
    return Blame(
        list(in_turn.values())[:_KEPT],
        both(old.match_keys, new.match_keys),
        both(old.data_sources, new.data_sources),
    )


def _excess(cause: Cause) -> float:
    return abs(cause.count - cause.expected)


def or_worst(
    view: RuleInput, side: Side, blame: Blame, *, always: bool = False, strangers: bool = False
) -> Blame:
    """Add the side's worst entities to the blame if no suspect is still wrong, or `always`."""
    if not always and _still_wrong(view, blame.suspects):
        return blame
    worst = [Suspect(side, entity.id, "") for entity in view.entities.worst(side)]
    if strangers:
        most = view.entities.most_strangers()[:SHOWN]
        worst = [Suspect("strangers", entity, "") for entity in most] + worst[:SHOWN]
    return merged(Blame(worst), blame, summed)


def are_mostly_right(view: RuleInput, blame: Blame) -> bool:
    """Of all the suspects or of the leading ones, since the others may be old errors."""
    wrong = {suspect for suspect, *_ in _still_wrong(view, blame.suspects)}
    return any(
        2 * len(wrong.intersection(among)) < len(among)
        for among in (blame.suspects, blame.suspects[:SHOWN])
    )


def with_strangers(view: RuleInput, parts: Iterable[Activity], blame: Blame) -> Blame:
    """Add the entities that gained a sample's strangers. Most matches touch no labelled record."""
    gained = [each._replace(harm="strangers") for each in suspects(parts, "unjudged")]
    found = [suspect for suspect, *_ in _still_wrong(view, gained)]
    return replace(blame, suspects=found[:SHOWN] + blame.suspects)


def present(
    view: RuleInput,
    blame: Blame,
    figures: list[FigureChange],
    unit: str,
    *,
    worst_first: bool = False,
) -> Evidence:
    """Suspects are shown as they stand now, and left out once they are right."""
    wrong, shown = _still_wrong(view, blame.suspects), []
    if worst_first:
        wrong.sort(key=itemgetter(2), reverse=True)
    del wrong[SHOWN:]  # counting strays takes reads of Redis
    strays = {
        side: view.entities.strays(side, [entity for s, entity, _ in wrong if s.harm == side])
        for side in SIDES
    }
    for (harm, name, key), entity, pairs in wrong:
        side, records = _side_of(harm), _records(harm, entity, strays)
        shown.append(EntityEvidence(side, name, entity.size, records, pairs, key or None))
    return readable(Evidence(figures, shown, blame.match_keys, blame.data_sources, unit))


def _still_wrong(
    view: RuleInput, among: Sequence[Suspect]
) -> list[tuple[Suspect, EntityCounts, int]]:
    """The suspects that are still wrong, each with its counts and the pairs blamed on it."""
    standing = {
        (harm, entity.id): entity
        for harm in {suspect.harm for suspect in among}
        for entity in view.entities.named(_side_of(harm), [s.entity for s in among if s[0] == harm])
    }
    found = []
    for suspect in among:
        entity = standing.get((suspect.harm, suspect.entity))
        if entity and (pairs := _pairs(suspect.harm, entity)):
            found.append((suspect, entity, pairs))
    return found


def _records(harm: Harm, entity: EntityCounts, strays: Mapping[Side, Mapping[str, int]]) -> int:
    if harm == "unjudged":
        return entity.size - entity.shared
    return entity.strangers if harm == "strangers" else strays[harm][entity.id]


def _pairs(harm: Harm, entity: EntityCounts) -> int:
    """Wrong pairs are counted as by the entity's finding. Two strangers may be a right pair."""
    if harm == "unjudged":
        return comb(entity.size, 2) - comb(entity.shared, 2)
    return entity.shared * entity.strangers if harm == "strangers" else entity.damage


def _side_of(harm: Harm) -> Side:
    return "prior" if harm == "prior" else "newer"


def readable(evidence: Evidence) -> Evidence:
    """Cut the evidence to what is shown, with its ids, keys and sources as users wrote them."""
    keys, sources = evidence.match_keys[:SHOWN], evidence.data_sources[:SHOWN]
    stored = [text for e in evidence.entities for text in (e.entity_id, e.match_key)]
    stored += [cause.name for cause in (*keys, *sources)]
    column = pl.lit(pl.Series(stored, dtype=pl.String))
    plain = dict(zip(stored, pl.select(ids.plain(column)).to_series(), strict=True))
    return replace(
        evidence,
        entities=[
            replace(e, entity_id=plain[e.entity_id], match_key=plain[e.match_key])
            for e in evidence.entities
        ],
        match_keys=[replace(cause, name=plain[cause.name]) for cause in keys],
        data_sources=[replace(cause, name=plain[cause.name]) for cause in sources],
    )


def pair_figures(view: RuleInput, side: Side, before: Standing | None) -> list[FigureChange]:
    """The side's pairwise score, its wrong pairs, and the shared records."""

    def of(standing: Standing) -> tuple[float | None, int, int]:
        claimed = getattr(standing, side)
        score = ratio(standing.common, claimed) if claimed else None
        return score, standing.wrong_pairs(side), standing.shared

    names = (
        ("pairwise precision", "new positives", "shared records")
        if side == "newer"
        else ("pairwise recall", "new negatives", "shared records")
    )
    return list(map(FigureChange, names, of(before) if before else (None,) * 3, of(view.standing)))


def pointer(evidence: Evidence) -> str:
    """The end of a summary: where to look first."""
    places = [
        f"{what} {quoted(found[0].name)}"
        for what, found in (("match key", evidence.match_keys), ("source", evidence.data_sources))
        if found and found[0].name
    ]
    places += [f"{e.side} entity {quoted(e.entity_id)}" for e in evidence.entities[:1]]
    places += [label.id for label in evidence.labels[:1]]
    return f" Look at {', '.join(places)}." if places else ""
