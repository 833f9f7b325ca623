"""The entities of one side that a batch touches, as they were and as they become."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from g2audit_stream.audit import rosters
from g2audit_stream.audit.counts import Counts, Ints, Mask
from g2audit_stream.audit.rosters import SPILLED, Items, Spill
from g2audit_stream.audit.sides import Side
from g2audit_stream.audit.state import RosterName, State

ABSENT = -1
_Roster = Literal["members", "neighbours"]
_ROSTERS: tuple[_Roster, ...] = ("members", "neighbours")


class Touched:
    """Entities are numbered as they are first named, so the tally works on arrays of rows."""

    def __init__(self, side: Side, state: State) -> None:
        self.side: Side = side
        self._state = state
        self._asked: Callable[[], pl.DataFrame] | None = None
        self.ids = pl.Series(dtype=pl.String)
        self.before = self.after = Counts(*(np.empty(0, np.int64) for _ in Counts._fields))
        self.stored_rosters = dict.fromkeys(_ROSTERS, self.ids)
        self.rosters = dict.fromkeys(_ROSTERS, self.ids)
        self.spills: dict[RosterName, Spill] = {}

    def rows(self, ids: pl.Series) -> Ints:
        """The row of each id, or ABSENT for a null. Asks for the new ones, so call `read` next."""
        rows = _positions(ids, self.ids)
        unknown = np.flatnonzero((rows == ABSENT) & ids.is_not_null().to_numpy())
        if len(unknown):
            named = ids[unknown]
            fresh = named.unique(maintain_order=True)
            self._asked = self._state.ask_entities(self.side, fresh)
            rows[unknown] = len(self.ids) + _positions(named, fresh)
            self.ids = _joined(self.ids, fresh)
        return rows

    def read(self) -> None:
        """Wait for what `rows` asked for. Until now, the store could work while we did."""
        if not self._asked:
            return
        stored, self._asked = self._asked(), None
        counts = Counts.of(stored)
        self.before = Counts(*map(np.concatenate, zip(self.before, counts, strict=True)))
        self.after = Counts(*map(np.concatenate, zip(self.after, counts, strict=True)))
        for name in _ROSTERS:
            self.stored_rosters[name] = _joined(self.stored_rosters[name], stored[name])
            self.rosters[name] = _joined(self.rosters[name], stored[name])

    def edit(self, name: _Roster, removed: Items, added: Items) -> None:
        if len(removed.rows) or len(added.rows):
            lengths = self.before.size if name == "members" else self.before.degree
            read = partial(self._state.spilled, self.side, name)
            self.rosters[name], self.spills[name] = rosters.edit(
                self.ids, self.stored_rosters[name], lengths, removed, added, read
            )

    @property
    def wide(self) -> Mask:
        return self.after.degree > 1

    def frame(self, sequence: int) -> pl.DataFrame:
        """The entities as they become, as ENTITIES rows."""
        spilled = (self.rosters["members"] == SPILLED).to_numpy()
        return pl.DataFrame(
            {
                "entity": self.ids,
                **self.after._asdict(),
                "changed": np.where(self.wide | spilled, sequence, 0),
                "neighbours": self.rosters["neighbours"],
                "members": self.rosters["members"],
            }
        )


def _joined(first: pl.Series, second: pl.Series) -> pl.Series:
    return first.clone().append(second).rechunk()


def _positions(ids: pl.Series, known: pl.Series) -> Ints:
    if known.is_empty() or ids.is_empty():
        return np.full(len(ids), ABSENT)
    numbered = known.to_frame("id").with_row_index()
    found = ids.to_frame("id").join(numbered, on="id", how="left", maintain_order="left")["index"]
    return found.cast(pl.Int64).fill_null(ABSENT).to_numpy(writable=True)
