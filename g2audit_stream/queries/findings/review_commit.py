"""The one commit of a review: its entry in the log, its marks, and its change to the baseline."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import polars as pl

from g2audit_stream import times
from g2audit_stream.core.assign import place
from g2audit_stream.errors import Conflict
from g2audit_stream.pipeline.commit import PendingCommit
from g2audit_stream.queries.findings.correction import Correction
from g2audit_stream.store.read_ahead import TablesAhead
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.reviews import (
    Action,
    Mark,
    MarkedVerdict,
    Reversal,
    Review,
    ReviewLog,
    Seen,
)
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import Transaction
from g2audit_stream.store.view import View


def baseline_of(view: View) -> str:
    return view.head.sides["prior"].generation


class ReviewCommit:
    """Read through `view`, perhaps `correct` the baseline, and then call `logged` once."""

    def __init__(self, transaction: Transaction, note: str, reviewer: str) -> None:
        self.view = View(transaction.store, Tables.of(transaction))
        self.log = ReviewLog(self.view)
        self._note, self._reviewer, self._now = note, reviewer, transaction.now
        self._reversal: Reversal | None = None
        self.commands: list[Command | bytes] = []

    def correct(self, moves: Correction) -> View:
        """Gives the entities and records as the commit will leave them."""
        self._reversal = self._reversal_of(moves)
        return self._move(moves)

    def logged(
        self, action: Action, finding: str, seen: Seen, marks: Mapping[str, int] | None = None
    ) -> Review:
        """Log the review. `marks` maps the key of each mark that it leaves to a `Mark.record`."""
        moved = len(self._reversal.records) if self._reversal else 0
        review = replace(self._entry(action, finding, moved), seen=seen, marks=list(marks or ()))
        self.commands.append(self.log.append(review))
        if self._reversal:
            self.commands += self.log.keep_reversal(review, self._reversal)
        verdict: MarkedVerdict = "unsure" if action == "unsure" else "confirmed"
        earlier = dict(self.log.marks(review.marks))
        for key, record in (marks or {}).items():
            mark = Mark(verdict, review.id, review.time, review.note, review.reviewer, record)
            self.commands.append(self.log.mark(key, mark.over(earlier.get(key))))
        return review

    def undo(self, number: int) -> Review:
        log, done = self.log, self.log.get(number)
        if done.action == "undo":
            raise Conflict(f"review {number} is itself an undo: review the finding again instead")
        if done.undone_by:
            raise Conflict(f"review {number} was undone already, by review {done.undone_by}")
        if done.records:
            self._move(self._reversed(done))
            self.commands.append(log.drop_reversal(done))
        for key, mark in log.marks(done.marks):
            left = mark.without(number)
            self.commands.append(log.mark(key, left) if left else log.unmark(key))
        self.view.head.undone = self.view.head.sequence
        review = replace(self._entry("undo", done.finding, done.records), undoes=number)
        undone = replace(done, undone_by=review.id)
        self.commands += [log.append(review), log.replace(undone)]
        return review

    def _entry(self, action: Action, finding: str, records: int) -> Review:
        number, time, baseline = self.log.length() + 1, times.iso(self._now), baseline_of(self.view)
        return Review(
            number, time, action, finding, self._note, records, baseline, reviewer=self._reviewer
        )

    def _move(self, moves: Correction) -> View:
        tables = self.view.tables
        pending = PendingCommit(tables, "prior", self._now)
        moved = moves.after.select("record", entity="prior", match_key="prior_key")
        place("prior", moved, self._now, pending.state)
        pending.tally()
        pending.encode()
        self.commands += pending.commands
        return View(self.view.store, TablesAhead(tables, pending.state, pending.cells))

    def _sizes(self, entities: Iterable[str]) -> dict[str, int]:
        sizes = dict.fromkeys(entities, 0)
        stored = self.view.entities(("prior", entity) for entity in sizes).values()
        return sizes | {entity.id: entity.size for entity in stored}

    def _reversal_of(self, moves: Correction) -> Reversal:
        before, after = moves
        growth = Counter(after["prior"].to_list())
        growth.subtract(before["prior"].drop_nulls().to_list())
        return Reversal(
            records=before["record"].to_list(),
            entities=before["prior"].to_list(),
            match_keys=before["prior_key"].to_list(),
            labels=after["prior"].to_list(),
            sizes={entity: size + growth[entity] for entity, size in self._sizes(growth).items()},
        )

    def _reversed(self, done: Review) -> Correction:
        if done.baseline != baseline_of(self.view):
            raise Conflict(f"the baseline was replaced after review {done.id}, so it has no effect")
        reversal = self.log.reversal(done)
        now = self.view.tables.named_records(reversal.records)
        moved = now["prior"].to_list() != reversal.labels
        if moved or self._sizes(reversal.sizes) != reversal.sizes:
            raise Conflict(
                f"the baseline's entities have changed since review {done.id}: "
                "undo any later review of them first"
            )
        former = {"prior": reversal.entities, "prior_key": reversal.match_keys}
        return Correction(
            now, now.with_columns(pl.Series(n, v, pl.String) for n, v in former.items())
        )
