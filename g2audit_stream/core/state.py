"""The rows that an audit keeps, and how the counting asks for them."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

import polars as pl

from g2audit_stream.core.arrays import Table, Texts
from g2audit_stream.core.counts import Counts, Ints
from g2audit_stream.core.sides import Side

# Times here are in seconds. A record that has left both sides keeps its row for a while, since its
# versions and times still matter.
RECORDS = pl.Schema(
    {
        "record": pl.String,
        "prior": pl.String,
        "newer": pl.String,
        "prior_key": pl.String,
        "newer_key": pl.String,
        "prior_version": pl.Int64,
        "newer_version": pl.Int64,
        "prior_rivals": pl.String,  # the claims on it that lost: see `claims`
        "newer_rivals": pl.String,
        "prior_changed": pl.Int64,  # its latest event since the side was loaded
        "newer_changed": pl.Int64,
        "seen": pl.Int64,  # when the newer side first had it; 0 if from its first file
        "prior_origin": pl.Int64,  # where its last event came from: see `order`
        "newer_origin": pl.Int64,
    }
)
ENTITIES = pl.Schema(
    {
        "entity": pl.String,
        **dict.fromkeys(Counts._fields, pl.Int64),
        "changed": pl.Int64,  # its last commit, kept only while it is wide or its members spilled
        "neighbours": pl.String,
        "members": pl.String,
    }
)
# An entity that a whole-entity event has named.
CLAIMANTS = pl.Schema(
    {
        "entity": pl.String,
        "stamp": pl.Int64,
        "version": pl.Int64,
        "losses": pl.Int64,
        "losing": pl.String,  # the records that it claims but another entity holds
        "changed": pl.Int64,  # its latest event
        "origin": pl.Int64,
    }
)

RosterName = Literal["members", "neighbours", "losing"]


class Entities(NamedTuple):
    counts: Counts
    rosters: Table  # neighbours and members


class State(Protocol):
    """Each answer has one row for each id, in order, and a blank row where nothing is stored."""

    def records(self, ids: Texts) -> Table: ...

    def ask_entities(self, side: Side, ids: Texts) -> Callable[[], Entities]:
        """The caller can work until it calls the result."""
        ...

    def claimants(self, side: Side, ids: Texts) -> Table: ...

    def cells(self, priors: Texts, newers: Texts) -> Ints:
        """Only for cells between two wide entities. The others follow from their narrow end."""
        ...

    def spilled(self, side: Side, roster: RosterName, ids: Sequence[str]) -> list[list[str]]: ...


def side_columns(side: Side) -> list[str]:
    """The columns of RECORDS that belong to one side."""
    return [name for name in RECORDS if name.startswith(side)]


def is_late(labelled_at: int | None) -> pl.Expr:
    """A record that arrived after the labelling is no stranger: the labellers never saw it."""
    if labelled_at is None:
        return pl.repeat(False, pl.len())
    arrived_later = pl.col("seen").fill_null(0) > labelled_at // 1000
    return pl.col("prior").is_null() & pl.col("newer").is_not_null() & arrived_later
