"""Write a live audit out: as sz_audit's report, its wrong pairs, or a side as an entity map."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from g2audit_stream.arguments import checked
from g2audit_stream.core import ids
from g2audit_stream.core.columns import stacked
from g2audit_stream.core.labels import Judgement
from g2audit_stream.core.scoring import figures
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.state import is_late
from g2audit_stream.core.wrong_pairs import contradicted, wrong_pairs
from g2audit_stream.errors import Conflict
from g2audit_stream.formats.files.pair_writer import Written, write_wrong_pairs
from g2audit_stream.formats.files.writer import write_entity_map, write_grouped
from g2audit_stream.formats.sz_audit import check_report_replaceable, report_paths, write_report
from g2audit_stream.store.buckets import Entries
from g2audit_stream.store.consistent_scan import consistent_scan
from g2audit_stream.store.label_figure import follower_of
from g2audit_stream.store.schema import Head
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import TABLE_OF, Tables, frame_of

_DRAWN = "prior:drawn"


@checked
class Export:
    """Files show one commit, although the stream runs on while they are read."""

    def __init__(self, store: Store, progress: Callable[[str], None] = lambda step: None) -> None:
        self._store, self._progress = store, progress

    def report(self, root: str | Path) -> tuple[Path, Path]:
        """Write ROOT.csv and ROOT.json, and give their paths."""
        paths = report_paths(root)
        check_report_replaceable(root)
        taken = consistent_scan(self._store, TABLE_OF.values(), self._progress)
        self._progress(f"Writing {paths[0]} and {paths[1]}")
        write_report(root, taken.records().map(_side_by_side), figures(taken.head.totals))
        return paths

    def entity_map(self, side: Side, path: str | Path) -> int:
        """Write CSV, or Parquet if `path` ends so. Gives the number of records."""
        self._check_filled(self._store.head(), side)
        taken = consistent_scan(self._store, [*TABLE_OF.values(), _DRAWN], self._progress)
        self._progress(f"Writing {path}")
        drawn = Entries(*map(stacked, zip(*taken.each(_DRAWN), strict=True)))
        rows = (_as_loaded(_side(part, side), side, taken.head, drawn) for part in taken.records())
        return write_grouped(rows, path)

    def wrong_pairs(self, path: str | Path, pairs_per_entity: int | None = None) -> Written:
        """Write the wrong joins and splits as pairs, to CSV or Parquet.

        With no prior, they are the contradicted labels.
        """
        head = self._store.head()
        of_labels = head.labels.version and not head.totals.prior.records
        if not of_labels and not head.totals.prior.shared:
            raise Conflict(f"no record of audit {self._store.audit} is on both sides")
        taken = consistent_scan(self._store, TABLE_OF.values(), self._progress)
        late = is_late(taken.head.labelled_at)
        records = (_side_by_side(part.filter(~late)) for part in taken.records())
        self._progress(f"Writing {path}")
        if of_labels:
            labels = follower_of(self._store).follow(self._store).labels
            known = pl.concat(map(labels.among, records))
            newer = known.select("record", entity="newer").drop_nulls()
            judgement = Judgement.of(labels, newer, "newer" in taken.head.matches_only)
            found = contradicted(judgement, [known])
        else:
            found = wrong_pairs(records, pairs_per_entity, strangers=bool(taken.head.sample))
        return write_wrong_pairs(found, path)

    def csv_parts(self, side: Side) -> Iterator[bytes]:
        """An entity map in bounded memory, unsorted. A record that moves meanwhile is in either
        place, and a load breaks it off with `Conflict`."""
        head = self._store.head()
        self._check_filled(head, side)
        return self._csv_parts(head, side)

    def _csv_parts(self, head: Head, side: Side) -> Iterator[bytes]:
        with self._store.pinned() as connection, TemporaryDirectory() as folder:
            tables, part = Tables(connection, self._store.keys, head), Path(folder, "part.csv")
            drawn = tables.whole(_DRAWN)
            for number, records in enumerate(map(frame_of, tables.record_parts())):
                write_entity_map(_as_loaded(_side(records, side), side, head, drawn), part)
                text = part.read_bytes()
                yield text.partition(b"\n")[2] if number else text
            if self._store.read_head(connection).generation != head.generation:
                raise Conflict(f"audit {self._store.audit} was reloaded meanwhile: try again")

    def _check_filled(self, head: Head, side: Side) -> None:
        if not getattr(head.totals, side).records:
            raise Conflict(f"the {side} side of audit {self._store.audit} has no record to export")


def _side_by_side(records: pl.DataFrame) -> pl.DataFrame:
    keys = {f"{side}_match_key": f"{side}_key" for side in SIDES}
    return records.select("record", *SIDES, **keys)


def _side(records: pl.DataFrame, side: Side) -> pl.DataFrame:
    return records.select("record", entity=side, match_key=f"{side}_key").drop_nulls("entity")


def _as_loaded(rows: pl.DataFrame, side: Side, head: Head, drawn: Entries) -> pl.DataFrame:
    """With what a sample needs to be read again: its draws, and an id for each of its entities."""
    if side != "prior" or not head.sample:
        return rows
    if not drawn.fields:  # with no draws, a load reads a blank entity as "not labelled"
        is_alone = ids.entity_id_of(pl.col("entity")).is_null()
        own = pl.format(ids.ALONE + "{}", pl.col("record").hash())
        return rows.with_columns(entity=pl.when(is_alone).then(own).otherwise("entity"))
    return rows.join(drawn.counts("DRAWN"), on="record", how="left")
