"""The entities of one side that a batch touches, as they were and as they become."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Literal

import numpy as np
import polars as pl

from g2audit_stream.audit import rosters
from g2audit_stream.audit.counts import Counts, Ints, Mask
from g2audit_stream.audit.rosters import SPILLED, Items, Spill, Texts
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
        self._rows: dict[str | None, int] = {None: ABSENT}
        self._asked: list[Callable[[], pl.DataFrame]] = []
        self.ids: Texts = np.empty(0, object)
        self.before = self.after = Counts(*(np.empty(0, np.int64) for _ in Counts._fields))
        self.stored_rosters = dict.fromkeys(_ROSTERS, self.ids)
        self.rosters = dict.fromkeys(_ROSTERS, self.ids)
        self.spills: dict[RosterName, Spill] = {}

    def rows(self, ids: Sequence[str | None]) -> Ints:
        """The row of each id, or ABSENT for None. Asks for those new to the batch: see `read`."""
        known = self._rows
        if fresh := [entity for entity in dict.fromkeys(ids) if entity and entity not in known]:
            self._asked.append(self._state.ask_entities(self.side, fresh))
            known.update(zip(fresh, count(len(self.ids))))
            self.ids = np.concatenate([self.ids, np.array(fresh, object)])
        return np.fromiter(map(known.__getitem__, ids), np.int64, len(ids))

    def read(self) -> None:
        """Wait for what `rows` asked for. Until now, the store could work while we did."""
        if not self._asked:
            return
        stored, self._asked = pl.concat(rows() for rows in self._asked), []
        counts = Counts.of(stored)
        self.before = Counts(*map(np.concatenate, zip(self.before, counts, strict=True)))
        self.after = Counts(*map(np.concatenate, zip(self.after, counts, strict=True)))
        for name in _ROSTERS:
            texts = stored[name].to_numpy()
            self.stored_rosters[name] = np.concatenate([self.stored_rosters[name], texts])
            self.rosters[name] = np.concatenate([self.rosters[name], texts])

    def edit(self, name: _Roster, removed: Items, added: Items) -> None:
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
        return pl.DataFrame(
            {
                "entity": pl.Series(self.ids.tolist(), dtype=pl.String),
                **self.after._asdict(),
                "changed": np.where(self.wide | (self.rosters["members"] == SPILLED), sequence, 0),
                "neighbours": pl.Series(self.rosters["neighbours"].tolist(), dtype=pl.String),
                "members": pl.Series(self.rosters["members"].tolist(), dtype=pl.String),
            }
        )
