"""Give a verdict on a finding, or undo one. Each is one commit, with its entry in the log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from g2audit_stream.arguments import checked
from g2audit_stream.errors import NotFound, TooLarge
from g2audit_stream.pipeline.commit import writing
from g2audit_stream.queries import history
from g2audit_stream.queries.findings import naming, subjects
from g2audit_stream.queries.findings.correction import ACCEPT_RECORDS, accepting, regrouping
from g2audit_stream.queries.findings.grid import FindingOutline
from g2audit_stream.queries.findings.models import Move, Preview
from g2audit_stream.queries.findings.previews import preview
from g2audit_stream.queries.findings.review_commit import ReviewCommit, baseline_of
from g2audit_stream.queries.findings.verdicts import PendingVerdict
from g2audit_stream.queries.labels import review as of_labels
from g2audit_stream.queries.labels.review import LabelAction
from g2audit_stream.store.labels import LABEL_PREFIX
from g2audit_stream.store.reviews import Review, ReviewLog
from g2audit_stream.store.store import Store
from g2audit_stream.store.transaction import Transaction
from g2audit_stream.store.view import View, viewing
from g2audit_stream.tabular import Tabular

NOTE_CHARACTERS = 2000
NAME_CHARACTERS = 100


@dataclass(frozen=True)
class ReviewsPage(Tabular):
    """Some `reviews`, the latest first. `next` is the `before` of the following page."""

    _ROWS = "reviews"

    reviews: list[Review]
    baseline: str  # a correction can be undone only while this is its own `baseline`
    next: int | None  # the `before` of the following page


@checked
class Reviews:
    """A `fingerprint` comes with the finding's grid, and proves that it is still as shown."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def accept(self, finding: str, fingerprint: str, note: str = "", reviewer: str = "") -> Review:
        """The engine is right: correct the baseline to agree with it."""
        return self._judge("accept", finding, fingerprint, note, reviewer)

    def confirm(self, finding: str, fingerprint: str, note: str = "", reviewer: str = "") -> Review:
        """The baseline is right: mark the finding so, while its records are grouped as they are."""
        return self._judge("confirm", finding, fingerprint, note, reviewer)

    def unsure(self, finding: str, fingerprint: str, note: str = "", reviewer: str = "") -> Review:
        """Set the finding aside. Any other verdict can follow."""
        return self._judge("unsure", finding, fingerprint, note, reviewer)

    def regroup(
        self,
        finding: str,
        fingerprint: str,
        moves: Sequence[Move],
        note: str = "",
        reviewer: str = "",
    ) -> Review:
        """Each side is partly right: move these records in the baseline, and confirm the rest."""
        return self.commit(
            note, reviewer, lambda c: PendingVerdict(c, finding, fingerprint).regroup(moves)
        )

    def preview(self, finding: str, moves: Sequence[Move] | None = None) -> Preview:
        """What `accept` would change in the baseline, or `regroup` with these `moves`."""

        def read(view: View) -> Preview | None:
            if not (subject := subjects.find(view, finding)):
                return None
            fingerprint = FindingOutline(view, subject).fingerprint()
            change = accepting(view, subject) if moves is None else regrouping(view, moves)
            return preview(view, change, fingerprint)

        if not (found := viewing(self._store, read)):
            raise NotFound(f"audit {self._store.audit} has no finding {finding[:80]} now")
        return found

    def undo(self, review: int, note: str = "", reviewer: str = "") -> Review:
        """Take back the review with this `id`."""
        if self.get(review).finding.startswith(LABEL_PREFIX):
            return of_labels.undo(self._store, partial(self.commit, note, reviewer), review)
        return self.commit(note, reviewer, lambda commit: commit.undo(review))

    def get(self, review: int) -> Review:
        """One review, by its `id`."""
        return viewing(self._store, lambda view: ReviewLog(view).get(review))

    def _judge(
        self, action: LabelAction, finding: str, fingerprint: str, note: str, reviewer: str
    ) -> Review:
        """A label's id can take the place of a finding's."""
        committing = partial(self.commit, note, reviewer)
        if finding.startswith(LABEL_PREFIX):
            return of_labels.judge(self._store, committing, action, finding, fingerprint)
        return committing(
            lambda commit: getattr(PendingVerdict(commit, finding, fingerprint), action)()
        )

    def log(self, before: int | None = None, limit: int = 50) -> ReviewsPage:
        """The latest first."""
        naming.check_limit(limit)

        def read(view: View) -> ReviewsPage:
            log = ReviewLog(view)
            last = log.length() if before is None else min(log.length(), before - 1)
            first = max(1, last - limit + 1)
            reviews = log.between(first, last)[::-1]
            return ReviewsPage(reviews, baseline_of(view), first if first > 1 else None)

        return viewing(self._store, read)

    def commit(self, note: str, reviewer: str, work: Callable[[ReviewCommit], Review]) -> Review:
        """For any kind of verdict. `work` runs again if another writer commits first."""
        for text, what, most in (
            (note, "note", NOTE_CHARACTERS),
            (reviewer, "reviewer's name", NAME_CHARACTERS),
        ):
            if len(naming.checked(text)) > most:
                raise TooLarge(f"the {what} is longer than {most:,} characters: shorten it")

        def attempt(transaction: Transaction) -> Review:
            commit = ReviewCommit(transaction, note, reviewer.strip())
            review = work(commit)
            transaction.commit(commit.commands)
            return review

        review = writing(self._store, attempt, ACCEPT_RECORDS)
        history.record_if_unserved(self._store)
        return review
