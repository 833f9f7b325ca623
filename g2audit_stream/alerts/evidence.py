"""From activity to evidence: the entities, match keys and data sources to look at."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import polars as pl

from g2audit_stream.alerts.incidents import Cause, Change, Entity, Evidence
from g2audit_stream.alerts.messages import quoted
from g2audit_stream.alerts.view import Slice, View
from g2audit_stream.audit import ids
from g2audit_stream.audit.activity import Gain, Group, Harm, Placements, Standing, gains_in
from g2audit_stream.audit.scores import ratio
from g2audit_stream.audit.sides import Side

Label = Literal["match_key", "data_source"]
LABELS: tuple[Label, Label] = ("match_key", "data_source")
Measure = Callable[[Placements], int]

SHOWN = 5


def counts(groups: Iterable[Group], label: Label, measure: Measure) -> Counter[str]:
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
        Cause(shown or None, found.get(name, 0), round(expected.get(name, 0), 1))
        for name, shown in zip(names, plain(names[:SHOWN]), strict=False)
    ]


def entities(slices: Sequence[Slice], harm: Harm, keys: Sequence[Cause] = ()) -> list[Entity]:
    """Given `keys`: the runaways if there are any, else first those under the leading key."""
    # Among equals the latest come first, since a window can begin before its fault.
    gains = gains_in((each.activity for each in slices), harm)[::-1]
    texts = plain([text for gain in gains for text in (gain.entity, gain.match_key)])
    gains = [
        gain._replace(entity=entity, match_key=key)
        for gain, entity, key in zip(gains, texts[::2], texts[1::2], strict=True)
    ]
    runaways = [gain for gain in gains if keys and gain.records >= max(10, keys[0].count / 4)]

    def rank(gain: Gain) -> tuple[bool, float]:
        return any(gain.match_key == (key.name or "") for key in keys[:1]), gain.weight(harm)

    side: Side = "prior" if harm == "prior" else "newer"
    return [
        Entity(side, gain.entity, gain.size, gain.records, gain.pairs, gain.match_key or None)
        for gain in sorted(runaways or gains, key=rank, reverse=True)[:SHOWN]
    ]


def keys_of(slices: Sequence[Slice]) -> dict[str, str]:
    """The match key under which each newer entity last gained records, where that is known."""
    return {
        gain.entity: gain.match_key
        for each in slices
        for gain in (*each.activity.gains["newer"], *each.activity.gains["unjudged"])
    }


def pair_figures(view: View, side: Side, before: Standing) -> list[Change]:
    pairwise, claimed = view.snapshot.scores.pairwise, getattr(before, side)
    score, wrong, after = (
        ("pairwise precision", "new positives", pairwise.precision)
        if side == "newer"
        else ("pairwise recall", "new negatives", pairwise.recall)
    )
    return [
        Change(score, ratio(before.common, claimed) if claimed else None, after),
        Change(wrong, claimed - before.common, view.wrong_pairs(side)),
        Change("shared records", before.shared, view.snapshot.records.shared),
    ]


def pointer(evidence: Evidence) -> str:
    """The end of a summary: where to look first."""
    places = [
        f"{what} {quoted(found[0].name)}"
        for what, found in (("match key", evidence.match_keys), ("source", evidence.data_sources))
        if found and found[0].name
    ]
    places += [f"{e.side} entity {quoted(e.entity_id)}" for e in evidence.entities[:1]]
    return f" Look at {', '.join(places)}." if places else ""


def plain(texts: Sequence[str]) -> list[str]:
    column = pl.lit(pl.Series(texts, dtype=pl.String))
    return pl.select(ids.plain(column)).to_series().to_list()
