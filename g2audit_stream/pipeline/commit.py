"""Read, tally, commit: the one way in for events and reviews. Loads go through `load`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

import polars as pl

from g2audit_stream.core.assign import Events, assign, note_run
from g2audit_stream.core.claims import claim, from_first_effect
from g2audit_stream.core.matches_only import complete
from g2audit_stream.core.sides import Form, Side
from g2audit_stream.core.state import State
from g2audit_stream.core.tally import tally, totals_after
from g2audit_stream.errors import Torn
from g2audit_stream.pipeline.load import repair_if_torn
from g2audit_stream.store import attributes, change_log, touched, writes
from g2audit_stream.store.read_ahead import TablesAhead
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import Head
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import WRITER_SECONDS, Transaction, committing

T = TypeVar("T")
Refused = dict[int, str]  # the reason for each message that is not taken

# A large batch holds the lease for longer, or smaller ones would overtake it for ever.
_WRITER_SECONDS_PER_ROW = 1e-4
_FORM_NAMES: dict[Form, str] = {"record": "per-record", "entity": "whole-entity"}


class PendingCommit:
    """A change that is worked out, and not yet stored. It changes its tables' head in place."""

    def __init__(self, tables: Tables, side: Side, now: int) -> None:
        self.tables, self.head, self.state, self.now = tables, tables.head, State(tables), now
        self.side: Side = side
        self.refused: Refused = {}
        self.shown: pl.DataFrame | None = None  # the attributes that its events give
        self._events: Events | None = None
        self.commands: Iterable[Command | bytes] = ()

    def apply(self, events: Events) -> int:
        """Fold the events in. Returns how many records or entities end on two unordered events."""
        side, own = self.side, self.head.sides[self.side]
        if own.form is None:  # a side takes one form of event, which its first decides
            events = from_first_effect(side, events, self.state)
        rows = events.rows
        if rows.is_empty():
            return 0
        form = own.form = own.form or ("entity" if rows["whole"][0] else "record")
        fits = rows["whole"].to_numpy() == (form == "entity")
        reason = f"the {side} side takes only {_FORM_NAMES[form]} events until it is loaded again"
        self.refused = dict.fromkeys(rows["message"].to_numpy()[~fits].tolist(), reason)
        if not fits.any():
            return 0
        events = events.with_rows(rows.filter(fits)) if self.refused else events
        ordered = (claim if form == "entity" else assign)(side, events, self.state)
        self.shown = attributes.of_events(events, ordered.taken)
        self._events = events
        own.crossings += ordered.crossed
        if side == "newer" and (run := self.head.run):
            if run.source != "load":  # whose file has been counted, and has stamped no record
                run.records += note_run(run.number, events, self.state)
            run.event_at = self.now
        self.head.events, self.head.last_event_at = self.head.events + len(events.firsts), self.now
        return ordered.tied

    def tally(self) -> None:
        complete(self.state, self.head.matches_only)
        self._touched = touched.of_commit(self.tables, self.side, self.state, self._events)
        self._finish = tally(self.state, self.head.labelled_at)

    def encode(self) -> None:
        """Work out the log entry and totals. Rows are encoded later, as `commands` is read."""
        head, state, counted = self.head, self.state, self._finish()
        self.cells = counted.cells
        head.sequence += 1
        logged = change_log.append(self.tables, self.side, self.now, state, counted)
        logged += self._touched
        head.totals = totals_after(head.totals, state, counted.cells)
        departed = attributes.of_departed(head, state, self.now)
        edits = chain(departed, writes.of_commit(state, counted.cells))
        self.commands = self.tables.commands(edits, logged)


@dataclass
class Delivery:
    """A batch of events. Kafka's subclass fills in the hooks, which a request does not need."""

    side: Side
    events: Events
    # Its commit, if that was worked out during the one before, and the token that it starts from.
    ahead: tuple[PendingCommit, str] | None = field(default=None, init=False)

    def advance(self, head: Head, now: int) -> None:
        """Check the stored positions, and move them."""

    def admit(self, tables: Tables) -> Events:
        """The events that may apply, given what is stored."""
        return self.events

    def settle(self, pending: PendingCommit, tied: int) -> None:
        """Hand on the rejected messages, and note any doubt that the batch casts on the figures."""

    def on_sent(self) -> None:
        """Called once the commit has been sent, when only Redis has work left."""


def commit(store: Store, batch: Delivery, following: Delivery | None = None) -> PendingCommit:
    """State, totals and positions change together, or none does.

    After `Unavailable` the commit may or may not have applied. A `following` batch is only worked
    out, so that its own commit has little left to do.
    """

    def work_out(each: Delivery, tables: Tables, now: int) -> PendingCommit:
        pending = PendingCommit(tables, each.side, now)
        # 1. The stored positions must be where the batch begins. They move to its end.
        each.advance(tables.head, now)
        # 2. Read the rows that its events name, and fold them into one change for each record.
        tied = pending.apply(each.admit(tables))
        # 3. Tally the change in cells and entities.
        pending.tally()
        # 4. Kafka has every rejected message before we move past it.
        each.settle(pending, tied)
        return pending

    def attempt(transaction: Transaction) -> PendingCommit:
        tables = Tables.of(transaction)
        (pending, token), batch.ahead = batch.ahead or (None, None), None
        if pending and token == transaction.head.token:
            pending.head.commits = transaction.head.commits
            transaction.head = tables.head = pending.head
        else:
            pending = work_out(batch, tables, transaction.now)
            pending.encode()
        # A value that is not given is read from Redis, so this part is never worked out ahead.
        shown = () if pending.shown is None else attributes.changed(tables, pending.shown)
        # Redis does one thing at a time, so the next batch reads now, and encodes as it writes.
        # Kvrocks reads each row again as it writes, so there those reads would spoil its cache.
        ahead = None
        if following and not tables.connection.is_on_disk:
            over = TablesAhead(tables, pending.state, pending.cells)
            ahead = work_out(following, over, transaction.now)

        def meanwhile() -> None:
            batch.on_sent()
            if ahead:
                ahead.encode()
                ahead.commands = list(ahead.commands)

        # 5. Write it all, on condition that nobody has committed since step 1.
        transaction.commit(chain(shown, pending.commands), meanwhile)
        if following and ahead:
            following.ahead = ahead, pending.head.token
        return pending

    return writing(store, attempt, len(batch.events.rows))


def writing(store: Store, work: Callable[[Transaction], T], rows: int) -> T:
    """`committing`, with a lease long enough for `rows`. It repairs a torn commit, and retries."""
    while True:
        try:
            return committing(store, work, WRITER_SECONDS + rows * _WRITER_SECONDS_PER_ROW)
        except Torn:
            repair_if_torn(store)
