"""Read, tally, commit: the one way in for events and reviews. Loads go through `replacing`."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import TypeVar

import polars as pl

from g2audit_stream.core.assign import Moves, assign
from g2audit_stream.core.claims import claim, from_first_effect
from g2audit_stream.core.events import Events
from g2audit_stream.core.matches_only import completed_batch
from g2audit_stream.core.sides import Form, Side
from g2audit_stream.core.tally import tally
from g2audit_stream.errors import Torn
from g2audit_stream.pipeline import load
from g2audit_stream.store import activity, writes
from g2audit_stream.store.edit import Edit
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.state import Stored
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import WRITER_SECONDS, Transaction, committing

T = TypeVar("T")

# A large batch holds the turn for longer, or smaller ones would overtake it for ever.
_WRITER_SECONDS_PER_ROW = 1e-4
_FORM_NAMES: dict[Form, str] = {"record": "per-record", "entity": "whole-entity"}


class PendingCommit:
    """One commit in the making. It takes one batch, since its reads do not see its own edits."""

    def __init__(self, transaction: Transaction) -> None:
        self.head, self._keys = transaction.head, transaction.store.keys
        self.tables = Tables(transaction.connection, transaction.store.keys, transaction.head)
        self._state, self.now = Stored(self.tables), transaction.now
        self.edits: list[Iterable[Edit]] = []
        self.commands: list[Command] = []
        self.tied = 0  # records or entities whose last two events could not be ordered
        self.on_sent: Callable[[], object] = lambda: None  # only Redis has work left then

    def take(self, side: Side, events: Events) -> dict[int, str]:
        """Apply the events. Gives the reason for each message that the side cannot take."""
        state = self.head.sides[side]
        if state.form is None:
            events = from_first_effect(side, events, self._state)
        rows = events.rows
        if rows.is_empty():
            return {}
        form = state.form = state.form or ("entity" if rows["whole"][0] else "record")
        fits = rows["whole"].to_numpy() == (form == "entity")
        refused = rows["message"].to_numpy()[~fits].tolist()
        if fits.any():
            taken = events.with_rows(rows.filter(fits)) if refused else events
            self.move(side, self._fold(side, form, taken))
            self.head.events += len(taken.firsts)
            self.head.last_event_at = self.now
        reason = f"the {side} side takes only {_FORM_NAMES[form]} events until it is loaded again"
        return dict.fromkeys(refused, reason)

    def move(self, side: Side, moves: Moves) -> None:
        head, tables, now = self.head, self.tables, self.now
        moves = Moves(moves.before, completed_batch(moves.after, head.matches_only))
        counted = tally(*moves, head.labelled_at, self._state)
        head.totals = counted.added_to(head.totals)
        head.sequence += 1
        self.edits += [writes.of_records(moves), writes.of_tally(counted, head.sequence)]
        self.commands += writes.recent(tables.key("recent"), counted, head.sequence, now)
        self.commands += activity.note(self._keys, head, side, moves, counted)

    def _fold(self, side: Side, form: Form, events: Events) -> Moves:
        if form == "record":
            moves, crossed = assign(side, events, self._state)
        else:
            claimed = claim(side, events, self._state)
            self.edits.append(writes.of_claims(side, claimed))
            moves, crossed = claimed.moves, claimed.crossings
        self.head.sides[side].crossings += crossed.total
        self.tied += crossed.tied
        return moves


def commit(store: Store, work: Callable[[PendingCommit], T], rows: int = 0) -> T:
    """Commit all that `work` does to its draft, or nothing if it raises. It may be run again.

    After `Unavailable` the commit may or may not have applied. `rows` is the size of the batch.
    """

    def attempt(transaction: Transaction) -> T:
        draft = PendingCommit(transaction)
        result = work(draft)
        transaction.commit(chain.from_iterable(draft.edits), draft.commands, draft.on_sent)
        return result

    while True:
        try:
            return committing(store, attempt, WRITER_SECONDS + rows * _WRITER_SECONDS_PER_ROW)
        except Torn:
            load.repair_if_torn(store)


def commit_events(store: Store, side: Side, events: pl.DataFrame) -> dict[int, str]:
    """Commit EVENTS rows. Gives the reason for each message that the side cannot take."""
    return commit(store, lambda pending: pending.take(side, Events(events)), len(events))
