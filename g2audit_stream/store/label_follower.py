"""Keep the judgement of an audit's labels up to date, in memory and off the commit path.

It knows the newer entity of each labelled record. It reads their rows once, and from then on the
change log says which of them moved. Wherever the log cannot say, it reads the rows again.
"""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from g2audit_stream.core.columns import ABSENT, Blobs, last_of
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.labels import CONTRADICTED, LABELS, NOWHERE, Judgement, Labels
from g2audit_stream.core.scores import LabelTotals
from g2audit_stream.errors import BeyondLog, Unreadable
from g2audit_stream.store import change_log, label_figure, log_frames
from g2audit_stream.store.labels import LabelVerdict, StoredLabels, decided
from g2audit_stream.store.schema import Head, LabelState
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables

NO_LABELS = Labels.of(LABELS.to_frame())
# `record` and `label` are rows. Of two moves, the one with the greater `order` came later.
_MOVES = pl.Schema(
    {"record": pl.Int64, "entity": pl.Int64, "order": pl.Int64}
    | dict.fromkeys(("key", "former_key"), pl.String)
)
_CONTRADICTIONS = pl.Schema(
    {"label": pl.Int64, "outcome": pl.UInt8, "time": pl.Int64}
    | {"record": pl.Int64, "match_key": pl.String}
)
_ROWS_PER_READ = 50_000
_LOGGED_MOVES = 200_000  # past these, and two for each labelled record, the rows are less work
_ATTEMPTS = 3
_RESTATE_MS = 500  # a figure that is still current says so this often


class DamagedLabels(Unreadable):
    """The head names labels that Redis does not have."""


@dataclass(frozen=True)
class Followed:
    """How the labels fare at the commit of `head`."""

    head: Head
    given: Labels
    verdicts: Sequence[LabelVerdict]
    judgement: Judgement  # of the given labels, as the verdicts leave them
    # For each contradicted label: since when, and the record and match key that are to blame.
    contradictions: pl.DataFrame
    last_entry: change_log.Header | None = None  # tells this log from one that was rolled back

    @property
    def labels(self) -> Labels:
        return self.judgement.labels

    @property
    def totals(self) -> LabelTotals:
        return replace(self.judgement.totals, revised=self.head.labels.revised)

    @cached_property
    def cache(self) -> dict[object, Any]:
        """For what readers work out from it."""
        return {}

    def relabelled(self, tables: Tables, given: Labels, verdicts: Sequence[LabelVerdict]) -> Self:
        """A copy with other labels. Only the records of new or changed labels are read."""
        old, labels = self.labels, given.overruled(decided(verdicts))
        if labels.records is old.records:
            records, rows = np.arange(len(old.records)), np.arange(len(old))
        else:
            records = labels.records.find(old.records.ids)
            rows = labels.find(records[old.left], records[old.right])
        # NOWHERE is the last row of each.
        entities = np.zeros(len(labels.records) + 1, np.int64)
        said = np.zeros(len(labels) + 1, np.uint8)
        entities[records], said[rows] = self.judgement.entities, old.said
        unread, changed = np.zeros(len(labels.records), bool), said[:-1] != labels.said
        unread[labels.left[changed]] = unread[labels.right[changed]] = True
        was = self.contradictions
        kept = was.with_columns(label=rows[was["label"]], record=records[was["record"]])
        carried = replace(
            self,
            given=given,
            verdicts=verdicts,
            judgement=replace(self.judgement, labels=labels, entities=entities[:-1]),
            contradictions=kept.filter(pl.col("label") != NOWHERE),
        )
        return carried.moved(_read(tables, labels, np.flatnonzero(unread)), now=None)

    def moved(self, moves: pl.DataFrame, now: int | None) -> Self:
        """Each record is in `moves` once. Without `now`, their `order` is their time."""
        entities = self.judgement.entities.copy()
        entities[moves["record"]] = moves["entity"].to_numpy()
        judgement = Judgement(self.labels, entities, self.head.sides["newer"].matches_only)
        outcomes, was = judgement.outcomes, self.contradictions
        still = was.filter(outcomes[was["label"]] == was["outcome"].to_numpy())
        is_new = (outcomes == CONTRADICTED["newer"]) | (outcomes == CONTRADICTED["prior"])
        is_new[still["label"]] = False
        new = _blamed(judgement, np.flatnonzero(is_new), moves, now)
        return replace(self, judgement=judgement, contradictions=pl.concat([still, new]))


class LabelFollower:
    """One for each audit in a process: see `label_figure.follower_of`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: Followed | None = None
        self._kept_at = 0
        self.due = 0.0  # a worker will have followed again by this `time.monotonic`

    def follow(self, store: Store) -> Followed:
        """Judge the labels at the present commit, and store the totals for other readers.

        If the log is trimmed faster than the rows are read, a record may be from a later commit.
        """
        with self._lock, store.pinned() as connection:
            known, reads = self._known, 0
            while True:
                now, head = connection.now(), store.read_head(connection)
                tables = Tables(connection, store.keys, head)
                if known and (caught_up := _caught_up(known, tables, now)):
                    known = caught_up
                    if known.head.labels.revision == head.labels.revision:
                        break
                    known = _with_stored_labels(known, store, tables)
                elif known and reads >= _ATTEMPTS and _is_alike(known.head, head):
                    break
                else:
                    known, reads = _read_again(known, store, tables, now), reads + 1
                # Commits went on while those rows were read, and the log has what they did.
            if known is not self._known or not 0 <= now - self._kept_at < _RESTATE_MS:
                label_figure.keep(connection, store, known.head, known.totals, now)
                self._known, self._kept_at = known, now
        return known

    def recent(self, store: Store) -> Followed:
        """Like `follow`, but it leaves the work to a worker that is about to do it."""
        known, basis_of = self._known, label_figure.basis_of
        if known and time.monotonic() < self.due and basis_of(known.head) == basis_of(store.head()):
            return known
        return self.follow(store)

    def offer(self, followed: Followed) -> None:
        """Take the result that a change of the labels has computed, to save computing it again."""
        with self._lock:
            self._known, self._kept_at = followed, 0


def _is_alike(one: Head, other: Head) -> bool:
    return (one.generation, one.labels.revision) == (other.generation, other.labels.revision)


def _caught_up(known: Followed, tables: Tables, now: int) -> Followed | None:
    """Bring `known` up to date from the change log, or return None if the log is not enough."""
    head, was, records = tables.head, known.head, known.labels.records
    if head.token == was.token:
        return known
    if head.generation != was.generation or head.log.next < was.log.next:
        return None
    moved_on = head.model_copy(update={"labels": was.labels})
    if not len(records):
        return replace(_at(known, tables), head=moved_on)
    if head.log.moves - was.log.moves > _LOGGED_MOVES + 2 * len(records):
        return None
    if _header(tables, was.log.next - 1) != known.last_entry:
        return None
    try:
        logged = log_frames.moves(tables, was.log.next, ["newer"])
    except BeyondLog:
        return None
    logged = logged.select(
        "newer_to",
        "key",
        "former_key",
        order="entry",
        record=pl.when(pl.col("newer_from").ne_missing(pl.col("newer_to")))
        .then(records.find(logged["record"]))
        .otherwise(NOWHERE),
    )
    # NOWHERE is the last row.
    last = last_of(logged["record"].to_numpy(), np.arange(len(logged)), len(records) + 1)[:-1]
    moves = logged[last[last != ABSENT]]
    entities = tables.numbering("newer").of(Blobs.from_series(moves["newer_to"]))
    known = replace(_at(known, tables), head=moved_on)
    return known.moved(moves.with_columns(entity=entities), now) if len(moves) else known


def _read_again(known: Followed | None, store: Store, tables: Tables, now: int) -> Followed:
    if known is None or known.head.labels.revision != tables.head.labels.revision:
        blank = Judgement(NO_LABELS, np.zeros(0, np.int64), matches_only=False)
        unlabelled = tables.head.model_copy(update={"labels": LabelState()})
        known = Followed(unlabelled, NO_LABELS, [], blank, _CONTRADICTIONS.to_frame())
        return _with_stored_labels(replace(_at(known, tables), head=unlabelled), store, tables)
    known = _at(known, tables)
    return known.moved(_read(tables, known.labels, np.arange(len(known.labels.records))), now)


def _with_stored_labels(known: Followed, store: Store, tables: Tables) -> Followed:
    """Switch to the stored labels. If they change while being read, return `known` unchanged."""
    stored, wanted = StoredLabels(tables.keys), tables.head.labels
    given: Labels | None = known.given
    if wanted.version != known.head.labels.version:
        given = stored.read(tables.connection, wanted.version) if wanted.version else NO_LABELS
    verdicts = stored.verdicts(tables.connection)
    if store.read_head(tables.connection).labels.revision != wanted.revision:
        return known
    if given is None:
        raise DamagedLabels(f"the labels of audit {store.audit} are damaged: load them again")
    return replace(known, head=tables.head).relabelled(tables, given, verdicts)


def _at(known: Followed, tables: Tables) -> Followed:
    return replace(known, head=tables.head, last_entry=_header(tables, tables.head.log.next - 1))


def _header(tables: Tables, number: int) -> change_log.Header | None:
    entry = change_log.entry(tables, number)
    return entry.header if entry else None


def _read(tables: Tables, labels: Labels, records: Ints) -> pl.DataFrame:
    """The stored rows of those records, as moves."""
    parts = [_MOVES.to_frame()]
    for at in range(0, len(records), _ROWS_PER_READ):
        part = records[at : at + _ROWS_PER_READ]
        wanted = Blobs.from_series(labels.records.ids[part])
        rows = tables.ask("records", tables.numbering("records").of(wanted))()
        exists = rows["id"].equals(wanted)
        keys = rows["newer_key"].text_series()
        columns = (part, rows["newer"] * exists, np.where(exists, rows["newer_time"], -1), keys)
        found = pl.DataFrame(dict(zip(_MOVES, columns, strict=False)))
        parts.append(found.with_columns(key=pl.when(pl.lit(pl.Series(exists))).then("key")))
    return pl.concat(parts, how="diagonal")


def _blamed(judgement: Judgement, new: Ints, moves: pl.DataFrame, now: int | None) -> pl.DataFrame:
    """A contradiction is put down to the record that moved last, or else to one with a key.

    A record that is split off seldom has a key, so it is known by the one that it lost.
    """
    if not len(new):
        return _CONTRADICTIONS.to_frame()
    labels, outcomes = judgement.labels, judgement.outcomes[new]
    move_of = np.full(len(labels.records), NOWHERE, np.int32)
    move_of[moves["record"]] = np.arange(len(moves))
    # Each move's claim to the blame. NOWHERE is the last, and has none.
    claims = np.append(moves["order"].to_numpy() * 2 + moves["key"].is_not_null().to_numpy(), -9)
    left, right = move_of[labels.left[new]], move_of[labels.right[new]]
    blamed = moves[np.where(claims[left] > claims[right], left, right)]
    lost = pl.when(pl.col("outcome") == CONTRADICTED["prior"]).then("former_key")
    return blamed.with_columns(label=new, outcome=outcomes).select(
        "label",
        "outcome",
        time=pl.col("order") if now is None else pl.lit(now, pl.Int64),
        record="record",
        match_key=pl.coalesce("key", lost),
    )
