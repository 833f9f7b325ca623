"""Accept a finding, confirm it, or undo either. Each is one commit, with its entry in the log."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import polars as pl

from g2audit_stream import times
from g2audit_stream.core.assign import place
from g2audit_stream.errors import Conflict, TooLarge
from g2audit_stream.pipeline.commit import PendingCommit, writing
from g2audit_stream.queries.findings import naming, subjects
from g2audit_stream.queries.findings.correction import ACCEPT_RECORDS, Correction, correction
from g2audit_stream.queries.findings.grid import Outline
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.reviews import Action, Mark, Reversal, Review, ReviewLog
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import Transaction
from g2audit_stream.store.view import View, viewing

NOTE_CHARACTERS = 2000


@dataclass(frozen=True)
class ReviewsPage:
    reviews: list[Review]
    baseline: str  # an accept can be undone only while this is its own `baseline`
    next: int | None  # the `before` of the following page


class Reviews:
    """A `fingerprint` comes with the finding's grid, and proves that it is still as shown."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def accept(self, finding: str, fingerprint: str, note: str = "") -> Review:
        """The engine is right: correct the baseline to agree with it."""
        return self._commit(note, lambda step: step.accept(finding, fingerprint))

    def confirm(self, finding: str, fingerprint: str, note: str = "") -> Review:
        """The engine is wrong: mark the finding so, for as long as it stays as it is."""
        return self._commit(note, lambda step: step.confirm(finding, fingerprint))

    def undo(self, review: int, note: str = "") -> Review:
        return self._commit(note, lambda step: step.undo(review))

    def log(self, before: int | None = None, limit: int = 50) -> ReviewsPage:
        """The latest first."""
        naming.check_limit(limit)

        def read(view: View) -> ReviewsPage:
            log = ReviewLog(view)
            last = log.length() if before is None else min(log.length(), before - 1)
            first = max(1, last - limit + 1)
            reviews = log.between(first, last)[::-1]
            return ReviewsPage(reviews, _baseline(view), first if first > 1 else None)

        return viewing(self._store, read)

    def _commit(self, note: str, work: Callable[["_Step"], Review]) -> Review:
        if len(naming.checked(note)) > NOTE_CHARACTERS:
            raise TooLarge(f"the note is longer than {NOTE_CHARACTERS:,} characters: shorten it")

        def attempt(transaction: Transaction) -> Review:
            step = _Step(transaction, note)
            review = work(step)
            if len(step.pending.state.records):
                step.pending.tally()
                step.pending.encode()
            transaction.commit([*step.pending.commands, *step.commands])
            return review

        return writing(self._store, attempt, ACCEPT_RECORDS)


def _baseline(view: View) -> str:
    return view.head.sides["prior"].generation


class _Step:
    def __init__(self, transaction: Transaction, note: str) -> None:
        store = transaction.store
        self._view = View(store, Tables.of(transaction))
        self._log, self._note, self._now = ReviewLog(self._view), note, transaction.now
        self.pending = PendingCommit(self._view.tables, "prior", self._now)
        self.commands: list[Command] = []

    def accept(self, finding: str, fingerprint: str) -> Review:
        outline = self._outline(finding)
        if fingerprint != outline.fingerprint():
            if mark := outline.marks.get(finding):
                raise Conflict(
                    f"finding {finding} has changed since it was shown, and was confirmed by "
                    f"review {mark.review}: look at it again"
                )
            raise _changed(finding)
        moves = correction(self._view, outline.subject)
        review = self._logged("accept", finding, len(moves.after))
        self.commands += self._log.keep_reversal(review, self._reversal(moves))
        self._move(moves)
        return review

    def confirm(self, finding: str, fingerprint: str) -> Review:
        """Only the subject's own records count here: a runaway may be growing beside them."""
        outline, view = self._outline(finding), self._view
        if not fingerprint.startswith(digest := outline.own_digest()):
            raise _changed(finding)
        if mark := outline.marks.get(finding):
            raise Conflict(f"finding {finding} is confirmed already, by review {mark.review}")
        review = self._logged("confirm", finding, 0)
        version = subjects.version(view, outline.subject.entity)
        mark = Mark(review.id, review.time, review.note, digest, version)
        self.commands.append(self._log.mark(finding, mark))
        return review

    def undo(self, number: int) -> Review:
        log, done = self._log, self._log.get(number)
        if done.action == "undo":
            raise Conflict(f"review {number} is itself an undo: review the finding again instead")
        if done.undone_by:
            raise Conflict(f"review {number} was undone already, by review {done.undone_by}")
        if done.action == "accept":
            self._move(self._reversed(done))
            self.commands.append(log.drop_reversal(done))
        elif number in [mark.review for _, mark in log.marks([done.finding])]:
            self.commands.append(log.unmark(done.finding))
        review = self._logged("undo", done.finding, done.records, undoes=number)
        self.commands.append(log.replace(replace(done, undone_by=review.id)))
        return review

    def _outline(self, finding: str) -> Outline:
        if not (subject := subjects.find(self._view, finding)):
            raise _changed(finding)
        return Outline(self._view, subject)

    def _logged(
        self, action: Action, finding: str, records: int, undoes: int | None = None
    ) -> Review:
        number, time, baseline = self._log.length() + 1, times.iso(self._now), _baseline(self._view)
        review = Review(number, time, action, finding, self._note, records, baseline, undoes)
        self.commands.append(self._log.append(review))
        return review

    def _move(self, moves: Correction) -> None:
        moved = moves.after.select("record", entity="prior", match_key="prior_key")
        place("prior", moved, self._now, self.pending.state)

    def _sizes(self, entities: Iterable[str]) -> dict[str, int]:
        sizes = dict.fromkeys(entities, 0)
        stored = self._view.entities(("prior", entity) for entity in sizes).values()
        return sizes | {entity.id: entity.size for entity in stored}

    def _reversal(self, moves: Correction) -> Reversal:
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
        if done.baseline != _baseline(self._view):
            raise Conflict(f"the baseline was replaced after review {done.id}, so it has no effect")
        reversal = self._log.reversal(done)
        now = self._view.tables.named_records(reversal.records)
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


def _changed(finding: str) -> Conflict:
    return Conflict(f"finding {finding[:80]} has changed since it was shown: look at it again")
