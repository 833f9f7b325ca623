"""Whether two inputs speak of the same records."""

from collections.abc import Iterable, Mapping, Set
from itertools import chain
from operator import methodcaller

import numpy as np
import polars as pl

from g2audit_stream.core import ids, spill
from g2audit_stream.core.labels import NOWHERE, Labels
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.errors import BadInput, note
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.respellings import Respellings, note_respellings
from g2audit_stream.formats.files.rows import shown

Records = pl.Series | spill.Frames  # frames have them as `record`


class Overlap:
    """Is shown each record as the files give it, null under a side that lacks it.

    `columns` are those of a side that was read from pairs, if there is one.
    """

    def __init__(
        self, names: Mapping[Side, str], columns: Columns | None, *, sample: bool = False
    ) -> None:
        self._names, self._columns, self._sample = names, columns, sample
        self._respellings = Respellings(prior=names["prior"], newer=names["newer"])
        self._rows, self._shared_sources = 0, set[str]()

    def add(self, rows: pl.DataFrame) -> None:
        self._respellings.add(rows)
        self._rows += len(rows)
        if self._columns or self._sample:
            self._shared_sources.update(_split(rows.drop_nulls(SIDES))["source"].unique())

    def check(self) -> None:
        self._respellings.note()
        only, shared = self._respellings.only, self._shared_sources
        if self._sample and (blank := blank_sources(self._names["prior"], only, shared)):
            raise BadInput(blank)
        if not self._respellings.each_lacks_some:
            return
        prior, newer = ((self._names[side], only[side]) for side in SIDES)
        if self._columns and (renamed := renamed_sources(prior, newer, shared)):
            raise BadInput(f"{renamed}; {_naming(self._columns)}")
        if prior[1].rows + newer[1].rows == self._rows:
            examples = (f"{name} has {_example(records)}" for name, records in (prior, newer))
            raise BadInput(
                f"no record is on both sides: {', and '.join(examples)}; "
                "check each side's record ids and data sources"
            )


def without_only_source(labels: Labels, name: str) -> Labels:
    """For records that have no data source, which `name` holds.

    Splink's labels name their table even where there is only one, and its results do not.
    """
    if labels.without_source is not labels:
        source = labels.records.ids[0].partition(ids.PART)[0]
        note(f"{name} has no data sources, so the labels' only one, {shown(source)}, is ignored.")
    return labels.without_source


def labels_meeting(labels: Labels, given: Records, name: str, columns: Columns | None) -> Labels:
    """The labels, checked against the records of the newer side, whose name is given."""
    records = _frames(given)
    if all(rows["record"].str.starts_with(ids.PART).all() for rows in records):
        labels = without_only_source(labels, name)
    labelled = _frames(labels.records.ids)
    if renamed := renamed_sources(("the labels", labelled), (name, records)):
        raise BadInput(f"{renamed}; {_naming(columns or Columns())}")
    lacking = np.ones(len(labels.records) + 1, bool)  # NOWHERE is the last
    for rows in records:
        lacking[labels.records.find(rows["record"])] = False
    if (lacking := lacking[:-1]).any():
        absent = labels.records.ids.filter(lacking).to_frame("record")
        others = (
            rows.filter(labels.records.find(rows["record"]) == NOWHERE).select(
                "record", labels=None, newer=True
            )
            for rows in records
        )
        own = absent.with_columns(labels=True, newer=None)
        # Where only a few are absent, `1-12` and `11-2` are more likely two records.
        are_most = bool((lacking[labels.left] | lacking[labels.right]).mean() > 1 / 2)
        note_respellings(chain([own], others), cleaned=are_most, labels="the labels", newer=name)
    if lacking.all():
        raise BadInput(
            f"no labelled record is in {name}: the labels have {_example(labelled)}, "
            f"and it has {_example(records)}; check the record ids and data sources of each"
        )
    return labels


def renamed_sources(
    one: tuple[str, Records], other: tuple[str, Records], shared: Set[str] = frozenset()
) -> str | None:
    """Says so if each of two named sets of records has data sources that the other lacks, and
    those share ids. A matches-only side hides that, since it has all of the other's records.

    Both have the `shared` data sources, whose records need not be given.
    """
    parts = [_frames(records).map(_split) for _, records in (one, other)]
    has = [{source for rows in part for source in rows["source"].unique()} for part in parts]
    own = [sorted(has[0] - has[1] - shared), sorted(has[1] - has[0] - shared)]
    if not all(own):
        return None
    apart = (
        part.map(methodcaller("filter", pl.col("source").is_in(names)))
        for part, names in zip(parts, own, strict=True)
    )
    if all(
        here.join(there, "id", "semi").is_empty() for here, there in spill.together("id", 5, *apart)
    ):
        return None
    listed = [", ".join(shown(name) if name else "none" for name in names[:5]) for names in own]
    return (
        f"the same record ids have other data sources in {one[0]} ({listed[0]}) than in "
        f"{other[0]} ({listed[1]})"
    )


def blank_sources(name: str, only: Mapping[str, spill.Frames], shared: Set[str]) -> str | None:
    """Says so if a labeller added rows with no data source, and the newer side has none such.

    `only` has each side's one-sided records, and `shared` the data sources of the others.
    """
    if not shared or "" in shared:
        return None
    is_blank = pl.col("record").str.starts_with(ids.PART)
    prior, newer = (spill.Spool(rows.filter(is_blank) for rows in only[side]) for side in SIDES)
    if newer.rows or not prior.rows:
        return None
    return (
        f"{name} has {_example(prior)} ({prior.rows:,} in all), but every record of the newer "
        "side has one; fill in the data source of each row"
    )


def _frames(records: Records) -> spill.Frames:
    return spill.spooled(records.to_frame("record") if isinstance(records, pl.Series) else records)


def _split(rows: pl.DataFrame) -> pl.DataFrame:
    return (
        rows["record"]
        .str.splitn(ids.PART, 2)
        .struct.rename_fields(["source", "id"])
        .struct.unnest()
    )


def _naming(columns: Columns) -> str:
    return (
        "name the data sources of the pairs' two columns to match, with "
        f"{columns.option('pair_sources', 'LEFT,RIGHT')}, or give both one, which may be blank, "
        f"with {columns.option('constant_data_source')}"
    )


def _example(records: Iterable[pl.DataFrame]) -> str:
    least = pl.lit(pl.Series([rows["record"].min() for rows in records], dtype=pl.String).min())
    source, record_id = pl.select(
        source=ids.data_source_of(least), record_id=ids.record_id_of(least)
    ).row(0)
    within = f"in data source {shown(source)}" if source else "with no data source"
    return f"record {shown(record_id)} {within}"
