"""Read what the newer sides are judged against, and judge each."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from g2audit_stream.comparison.results import Compared, Options
from g2audit_stream.core import ids, spill
from g2audit_stream.core.attributes import find, merged, names_in, parse_names
from g2audit_stream.core.change import LISTED, Change
from g2audit_stream.core.estimate import estimates_of, labelled
from g2audit_stream.core.labels import Judgement, Labels
from g2audit_stream.core.listing import by_prior, with_match_keys
from g2audit_stream.core.matches_only import completed
from g2audit_stream.core.recount import side_by_side
from g2audit_stream.core.recount_parts import totals_of
from g2audit_stream.core.regrouping import Regrouping, id_map, moves_of
from g2audit_stream.core.scores import Figures
from g2audit_stream.core.scoring import figures, with_labels
from g2audit_stream.core.segmenting import segments
from g2audit_stream.core.segments import BY_SOURCE, Segment, parse_by
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.totals import Totals
from g2audit_stream.core.wrong_pairs import contradicted, wrong_pairs
from g2audit_stream.errors import BadInput, note
from g2audit_stream.formats.files.attributes import check_shown
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.overlap import Overlap, labels_meeting
from g2audit_stream.formats.files.pair_writer import write_wrong_pairs
from g2audit_stream.formats.files.reader import (
    Input,
    MapParts,
    name_of,
    read_attribute_parts,
    read_labels,
    read_map_parts,
)
from g2audit_stream.formats.files.writer import write_table
from g2audit_stream.formats.sz_audit import write_report
from g2audit_stream.spelling import spelled
from g2audit_stream.tabular import Rows

if TYPE_CHECKING:
    from g2audit_stream.reports.model import Result

_JOINING = 2  # a join needs this many times the memory of its inputs
_LISTING = ("report", "report_file", "wrong_pairs", "before")  # options that show match keys


@dataclass(frozen=True)
class _Run:
    """A newer side as it was read, and beside the prior side."""

    name: str
    read: MapParts
    as_given: spill.Frames | None  # of `side_by_side`, unless the totals are all that is wanted
    matches_only: list[Side]
    totals: Totals

    @property
    def records(self) -> spill.Frames:
        assert self.as_given
        return self.as_given.map(lambda rows: completed(rows, self.matches_only))


class Comparison:
    """What every newer side is judged against. It is read once."""

    def __init__(
        self,
        prior: Input | None,
        options: Options,
        beside: Executor,
        progress: Callable[[str], None],
    ) -> None:
        self._options, self._progress = options, progress
        self._prior_name = "" if prior is None else name_of(prior, "prior")
        self._sample = options.get("sample")
        self._by = [parse_by(name) for name in parse_names(options.get("by", ()))]
        self._show = parse_names(
            [name for name in self._by if name not in BY_SOURCE], options.get("show", ())
        )
        self.results: list[Result] = []  # for a report, in the order of judging
        self._has_scores = False  # some run so far holds scored pairs
        self._attributes = beside.submit(self._read_attributes, options.get("attributes"))
        self._prior = beside.submit(self._read_prior, prior)
        self._labels = beside.submit(self._read_labels, options.get("labels"))
        self._before = beside.submit(self._judge_before, options.get("before"))

    def _read_prior(self, prior: Input | None) -> MapParts:
        if prior is None:
            return MapParts.of(ids.ENTITY_MAP.to_frame())
        columns = self._options.get("prior_columns")
        return read_map_parts(
            prior, columns, side="prior", sample=bool(self._sample), show=self._show
        )

    def _read_attributes(self, source: Input | None) -> spill.Frames | None:
        if source is None:
            return None
        if not self._show:
            raise BadInput(
                f"{name_of(source)}: name one of its columns with {spelled('--by or --show')}"
            )
        return read_attribute_parts(source, self._show, self._options.get("attributes_columns"))

    def _values(self, run: _Run) -> spill.Frames | None:
        """The records' attributes. Other files outrank a run, so it cannot choose its segments."""
        own = self._attributes.result()
        if own is not None and all(
            theirs.join(ours, on="record", how="semi").is_empty()
            for theirs, ours in spill.together(
                "record", _JOINING, own.select("record"), run.records.select("record")
            )
        ):
            raise BadInput(
                "the file of attributes: neither side has any of its records; "
                "check its record ids and data sources"
            )
        given = run.read.attributes, self._prior.result().attributes, own
        frames = [each for each in given if each is not None and names_in(next(iter(each)))]
        values = frames[0] if frames else None
        if frames[1:]:
            values = spill.Spool(starmap(merged, spill.together("record", _JOINING, *frames)))
        check_shown(
            self._show, next(iter(values or ()), None), f"{self._prior_name} and {run.name}"
        )
        return values

    def _read_labels(self, source: Input | None) -> Labels | None:
        if source is None:
            return None
        labels = Labels.of(read_labels(source, self._options.get("labels_columns")))
        for conflict in labels.conflicts():
            note(conflict)
        return labels

    def _judge_labels(self, newer: MapParts, name: str) -> Judgement | None:
        if (labels := self._labels.result()) is None:
            return None
        matches_only = self._options.get("newer_matches_only") or newer.matches_only
        columns = self._options.get("labels_columns")
        labels = labels_meeting(labels, newer.records, name, columns)
        return Judgement.of(labels, pl.concat(map(labels.among, newer.records)), matches_only)

    @cached_property
    def _labelled(self) -> pl.DataFrame:
        return labelled(self._prior.result().records, self._prior.result().drawn)

    def _read_run(self, source: Input, role: str, *, has_keys: bool, is_last: bool) -> _Run:
        options, name = self._options, name_of(source, role)
        newer = read_map_parts(source, options.get("newer_columns"), side="newer", show=self._show)
        if newer.scored:
            self._has_scores = True
        prior = self._prior.result()
        _check_row_counts(self._prior_name, prior, name, newer)
        judged = spill.spooled(self._labelled.drop("draws")) if self._sample else prior.records
        if role == "newer":
            self._progress(f"Comparing {judged.rows:,} records with {newer.records.rows:,}")
        sides = [judged, newer.records]
        if not has_keys:
            sides = [each.select("record", "entity") for each in sides]
        if is_last and self._lacks("before", "labels"):
            sides = [each.last() for each in sides]
        read: dict[Side, MapParts] = {"prior": prior, "newer": newer}
        matches_only = [
            side for side in SIDES if options.get(f"{side}_matches_only") or read[side].matches_only
        ]
        columns = (
            options.get("prior_columns") if prior.matches_only else options.get("newer_columns")
        )
        of_pairs = (columns or Columns()) if prior.matches_only or newer.matches_only else None
        overlap = Overlap(
            {"prior": self._prior_name, "newer": name}, of_pairs, sample=bool(self._sample)
        )
        only_totals = self._lacks(*_LISTING, "sample", "attributes") and not self._by
        kept = None if only_totals else spill.Spool()

        def passing(rows: pl.DataFrame) -> pl.DataFrame:
            overlap.add(rows)  # completing a side must not hide ids that are spelled differently
            if kept:
                kept.add(rows)
            return completed(rows, matches_only).select(SIDES)

        both = spill.joined(
            "record", _JOINING, with_match_keys if has_keys else side_by_side, *sides
        )
        totals = totals_of(spill.Groups(both.count, map(passing, both)).once())
        if self._prior_name:
            overlap.check()
        return _Run(name, newer, kept, matches_only, totals)

    def _lacks(self, *options: str) -> bool:
        return all(self._options.get(name) is None for name in options)

    def _figures(self, run: _Run) -> tuple[Figures, Judgement | None]:
        sample = self._sample
        estimated = estimates_of(self._labelled, run.records, sample) if sample else None
        counted, judgement = figures(run.totals, estimated), self._judge_labels(run.read, run.name)
        return with_labels(counted, judgement.totals if judgement else None), judgement

    def _judge_before(self, source: Input | None) -> tuple[_Run, Figures] | None:
        if source is None:
            return None
        run = self._read_run(source, "before", has_keys=False, is_last=False)
        return run, self._figures(run)[0]

    def _change(self, before: _Run, after: _Run, suffix: str) -> Change:
        _check_row_counts(before.name, before.read, after.name, after.read)
        matches_only = [{"newer": "after"}.get(side, side) for side in after.matches_only]
        matches_only += ["before"] * ("newer" in before.matches_only)
        both = spill.together("record", _JOINING, after.records, before.read.records)
        moves = spill.Spool(
            moves_of(later, earlier, matches_only, sample=bool(self._sample))
            for later, earlier in both
        )
        regrouping = Regrouping.of(moves)
        if broken := numbered(self._options.get("broken"), suffix):
            write_table(regrouping.broken_records(), broken)
        if ids_file := numbered(self._options.get("id_map"), suffix):
            write_table(id_map(moves), ids_file)
        return regrouping.change(self._options.get("limit", LISTED))

    def judge(self, source: Input, root: str | None, suffix: str, *, is_last: bool) -> Compared:
        options, sample = self._options, self._sample
        pair_file = numbered(options.get("wrong_pairs"), suffix)
        self._progress(f"Reading {name_of(source, 'newer')}")
        is_reported = options.get("report_file") is not None
        run = self._read_run(source, "newer", has_keys=not self._lacks(*_LISTING), is_last=is_last)
        counted, judgement = self._figures(run)
        earlier, before = self._before.result() or (None, None)
        columns = options.get("newer_columns") or Columns()
        if is_last and columns.threshold is not None and not self._has_scores:
            raise BadInput(
                f"{columns.option('threshold', 'X')} is for scored pairs, and no run has any"
            )
        change = self._change(earlier, run, suffix) if earlier else None
        if root is not None:
            self._progress(f"Writing {root}.csv and {root}.json")
            write_report(root, by_prior(run.records), counted, run.read.related)
        if pair_file is not None:
            self._progress(f"Writing {pair_file}")
            per_entity = options.get("pairs_per_entity")
            if judgement and not self._prior_name:
                wrong = contradicted(judgement, run.records)
            else:
                wrong = wrong_pairs(run.records, per_entity, strangers=bool(sample))
            write_wrong_pairs(wrong, pair_file)
        values = self._values(run)
        found = [
            segment
            for by in self._by
            for segment in segments(run.records, by, values, sample=bool(sample))
        ]
        if is_reported:
            from g2audit_stream.reports.compared import values_in
            from g2audit_stream.reports.findings import examined

            asked = parse_names(options.get("show", ()))
            shown = values_in(values, [find(each, self._show) or each for each in asked])
            keyed = run.records.select(
                "record", *SIDES, match_key="newer_match_key", late=pl.lit(False)
            )
            self.results.append(examined(run.name, counted, keyed, found, judgement, shown))
        listed_segments = Rows(found, Segment) if self._by else None
        return Compared(**vars(counted), segments=listed_segments, before=before, change=change)


def numbered(file: str | Path | None, suffix: str) -> Path | None:
    if file is None:
        return None
    path = Path(file)
    return path.parent / f"{path.stem}{suffix}{path.suffix}"


def _check_row_counts(prior_name: str, prior: MapParts, name: str, newer: MapParts) -> None:
    """One row more or less would give each later row the id of another record."""
    if prior.numbered and newer.numbered and prior.numbered != newer.numbered:
        raise BadInput(
            f"{prior_name} has {prior.numbered:,} rows and {name} has {newer.numbered:,}; row "
            "numbers can be ids only if both list the same records in the same order"
        )
