"""Read, tally, commit: the one way in for events and reviews. Loads go through `load`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import polars as pl

from g2audit_stream.core.assign import Events, assign
from g2audit_stream.core.claims import claim, from_first_effect
from g2audit_stream.core.matches_only import complete
from g2audit_stream.core.sides import Form, Side
from g2audit_stream.core.state import State
from g2audit_stream.core.tally import tally
from g2audit_stream.errors import Torn
from g2audit_stream.pipeline.load import repair_if_torn
from g2audit_stream.store import change_log, writes
from g2audit_stream.store.head import Head
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import WRITER_SECONDS, Transaction, committing

T = TypeVar("T")
Refused = dict[int, str]  # the reason for each message that is not taken

# A large batch holds the lease for longer, or smaller ones would overtake it for ever.
_WRITER_SECONDS_PER_ROW = 1e-4
_FORM_NAMES: dict[Form, str] = {"record": "per-record", "entity": "whole-entity"}


class Delivery:
    """What a commit owes to the way that its events came. A request is owed nothing."""

    def advance(self, head: Head) -> None:
        """Check the stored positions, and move them."""

    def admit(self, events: Events, tables: Tables) -> Events:
        """The events that may apply, given what is stored."""
        return events

    def settle(self, head: Head, refused: Refused, tied: int, now: int) -> None:
        """`tied` counts the records or entities whose last two events could not be ordered."""

    def on_sent(self) -> None:
        """Only Redis has work left."""


class Committed(NamedTuple):
    refused: Refused
    sequence: int


def commit(store: Store, side: Side, events: Events, delivery: Delivery) -> Committed:
    """State, totals and positions change together, or none does.

    After `Unavailable` the commit may or may not have applied.
    """

    def attempt(transaction: Transaction) -> Committed:
        head = transaction.head
        tables = Tables(transaction.connection, store.keys, head)
        state = State(tables)
        # 1. The stored positions must be where the batch begins. They move to its end.
        delivery.advance(head)
        # 2. Read the rows that its events name, and fold them into one change for each record.
        taken, refused = _of_its_form(head, side, delivery.admit(events, tables), state)
        tied = 0
        if taken:
            fold = claim if head.sides[side].form == "entity" else assign
            _, crossed, tied = fold(side, taken, state)
            head.sides[side].crossings += crossed
            head.events, head.last_event_at = head.events + len(taken.firsts), transaction.now
        # 3. Hand on its rejected messages, and note any doubt that it casts on the figures.
        delivery.settle(head, refused, tied, transaction.now)
        # 4 and 5. Tally the change, and write it all if nobody has committed since step 1.
        tally_and_write(transaction, side, state, on_sent=delivery.on_sent)
        return Committed(refused, head.sequence)

    return writing(store, attempt, len(events.rows))


def commit_events(store: Store, side: Side, events: pl.DataFrame) -> Refused:
    """Commit EVENTS rows that did not come through Kafka."""
    return commit(store, side, Events(events), Delivery()).refused


def tally_and_write(
    transaction: Transaction,
    side: Side,
    state: State,
    commands: Iterable[Command] = (),
    on_sent: Callable[[], object] = lambda: None,
) -> None:
    """Commit the changes that were made to the state's records, with the `commands`."""
    head = transaction.head
    head.sequence += 1
    if not len(state.records) and not any(map(len, state.entities.values())):
        transaction.commit((), commands, on_sent)
        return
    complete(state, head.matches_only)
    counted = tally(state, head.totals, head.labelled_at)
    tables = Tables(transaction.connection, transaction.store.keys, head)
    logged = change_log.append(tables, side, transaction.now, state, counted)
    head.totals = counted.totals
    transaction.commit(writes.of_commit(state, counted.cells), [*logged, *commands], on_sent)


def writing(store: Store, work: Callable[[Transaction], T], rows: int) -> T:
    """`committing`, for work on so many rows. Tables that a torn commit damaged are repaired."""
    while True:
        try:
            return committing(store, work, WRITER_SECONDS + rows * _WRITER_SECONDS_PER_ROW)
        except Torn:
            repair_if_torn(store)


def _of_its_form(
    head: Head, side: Side, events: Events, state: State
) -> tuple[Events | None, Refused]:
    """A side takes one form of event, which its first decides."""
    own = head.sides[side]
    if own.form is None:
        events = from_first_effect(side, events, state)
    rows = events.rows
    if rows.is_empty():
        return None, {}
    form = own.form = own.form or ("entity" if rows["whole"][0] else "record")
    fits = rows["whole"].to_numpy() == (form == "entity")
    reason = f"the {side} side takes only {_FORM_NAMES[form]} events until it is loaded again"
    refused = dict.fromkeys(rows["message"].to_numpy()[~fits].tolist(), reason)
    if not refused:
        return events, {}
    return events.with_rows(rows.filter(fits)) if fits.any() else None, refused
