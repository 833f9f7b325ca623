"""What a load learns from comparing its file with the stored records, a part at a time."""

from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core.columns import Blobs
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.spill import Frames
from g2audit_stream.errors import BadInput, note
from g2audit_stream.formats.files.overlap import blank_sources, renamed_sources
from g2audit_stream.formats.files.respellings import Respellings
from g2audit_stream.pipeline import keeping
from g2audit_stream.spelling import spelled
from g2audit_stream.store import sources
from g2audit_stream.store.codec import Edit
from g2audit_stream.store.generations import Staging


class Matched(NamedTuple):
    """Some records. Implied entities do not count."""

    ids: Blobs
    stored: Ints  # its entity on the side that is replaced, or 0
    given: Ints  # in the file
    present: dict[Side, Mask]  # after the load
    later: Mask  # a later event outranks the file


class LoadChecks:
    def __init__(self, stage: Staging, side: Side, count: int, *, discard: bool) -> None:
        self.removed = self._later = 0
        self._respellings = Respellings(prior="the prior side", newer="the newer side")
        self._stage, self._shared_sources = stage, set[str]()
        self._side: Side = side
        is_prior = side == "prior"
        self._corrections = (
            keeping.Corrections(stage.store, stage.old) if is_prior and not discard else None
        )
        self._baseline = keeping.SameGrouping(count) if is_prior else None

    def add(self, part: Matched) -> None:
        self.removed += int(np.count_nonzero((part.stored != 0) & (part.given == 0)))
        self._later += int(np.count_nonzero(part.later))
        prior, newer = (part.present[side] for side in SIDES)
        self._shared_sources.update(sources.of_records(part.ids[prior & newer]).fields.texts())
        is_lone = prior != newer
        one_sided = pl.DataFrame({"prior": prior[is_lone], "newer": newer[is_lone]})
        one_sided = one_sided.with_columns(record=part.ids[is_lone].series().cast(str))
        self._respellings.add(one_sided.with_columns(pl.col(SIDES).replace(False, None)))
        if self._baseline:
            numbers = pl.DataFrame({"prior": part.stored, "entity": part.given})
            both = numbers.select(pl.all().replace(0, None), record=part.ids.series().cast(str))
            self._baseline.add(both)
            if self._corrections:
                self._corrections.add(both)

    def end(self, file: Frames, as_of: int | None) -> None:
        """Warn, refuse the load, or store what outlives it."""
        stage, old, new = self._stage, self._stage.began, self._stage.head
        self._respellings.note()
        if new.sample:
            self._check_blank_sources()
        if self._respellings.each_lacks_some:
            self._note_renamed_sources()
        if as_of is not None:
            keeping.check_later(old, self._side, self._later, as_of)
        draws = _draws(file.whole()) if self._baseline and new.sample else None
        is_alike = old.sample == new.sample and old.matches_only == new.matches_only
        if is_alike and draws is not None:
            stage.wait()
            drawn = stage.old.whole("prior:drawn").counts("draws")
            is_alike = drawn.sort("record").equals(draws.sort("record"))
        if is_alike and self._baseline and self._baseline.holds():
            # The baseline is unchanged, so the alert rules keep their state.
            stage.change(lambda head: setattr(head, "reloaded", old.baseline))
        counted = {"prior:drawn": draws}
        if self._corrections:
            counted["prior:corrected"] = self._corrections.checked()
        stage.write(_counted(table, rows) for table, rows in counted.items() if rows is not None)

    def _check_blank_sources(self) -> None:
        """A fault of the sample does not stop a load of the newer side."""
        if blank := blank_sources("the sample", self._respellings.only, self._shared_sources):
            if self._side == "prior":
                raise BadInput(blank)
            note(f"Records count twice: {blank}.")

    def _note_renamed_sources(self) -> None:
        """Only warn, since the other side may be the next to be replaced."""
        one, other = ((f"the {side} side", self._respellings.only[side]) for side in SIDES)
        if renamed := renamed_sources(one, other, self._shared_sources):
            advice = spelled("--pair-sources names those of a file of pairs.")
            note(f"Records count twice: {renamed}. {advice}")


def _draws(sample: pl.DataFrame) -> pl.DataFrame:
    return sample.filter(pl.col("draws") > 0).select("record", pl.col("draws").cast(pl.Int64))


def _counted(table: str, rows: pl.DataFrame) -> Edit:
    """Store record ids and their numbers, in the form that `Entries.counts` reads."""
    return Edit(table, *map(Blobs.from_series, rows.cast(pl.String)))
