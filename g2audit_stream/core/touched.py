"""The entities of one side that a batch touches, as they were and as they become."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from g2audit_stream.core import rosters
from g2audit_stream.core.arrays import Numbering, Texts, joined
from g2audit_stream.core.counts import Counts, Ints, Mask
from g2audit_stream.core.rosters import SPILLED, Items, Spill
from g2audit_stream.core.sides import Side
from g2audit_stream.core.state import Entities, RosterName, State

_Roster = Literal["members", "neighbours"]
_ROSTERS: tuple[_Roster, ...] = ("members", "neighbours")


class Touched:
    """Entities are numbered as they are first named, so the tally works on arrays of rows."""

    def __init__(self, side: Side, state: State) -> None:
        self.side: Side = side
        self._state = state
        self._asked: Callable[[], Entities] | None = None
        self._numbering = Numbering()
        self.before = self.after = Counts(*(np.empty(0, np.int64) for _ in Counts._fields))
        self.rosters = dict.fromkeys(_ROSTERS, self.ids)
        self.spills: dict[RosterName, Spill] = {}

    @property
    def ids(self) -> Texts:
        return self._numbering.ids

    def rows(self, ids: Texts) -> Ints:
        """The row of each id, or ABSENT for none. Asks for the new ones, so call `read` next."""
        known = len(self.ids)
        rows = self._numbering.of(ids)
        if len(self.ids) > known:
            self._asked = self._state.ask_entities(self.side, self.ids[known:])
        return rows

    def read(self) -> None:
        """Wait for what `rows` asked for. Until now, the store could work while we did."""
        if not self._asked:
            return
        (counts, stored), self._asked = self._asked(), None
        self.before = Counts(*map(np.concatenate, zip(self.before, counts, strict=True)))
        self.after = Counts(*map(np.concatenate, zip(self.after, counts, strict=True)))
        for name in _ROSTERS:
            self.rosters[name] = joined(self.rosters[name], stored[name])

    def edit(self, name: _Roster, removed: Items, added: Items) -> None:
        """Once for each roster."""
        if len(removed.rows) or len(added.rows):
            lengths = self.before.size if name == "members" else self.before.degree
            read = partial(self._state.spilled, self.side, name)
            self.rosters[name], self.spills[name] = rosters.edit(
                self.ids, self.rosters[name], lengths, removed, added, read
            )

    @property
    def wide(self) -> Mask:
        return self.after.degree > 1

    def changed(self, sequence: int) -> Ints:
        """The ENTITIES column of that name, after the commit of `sequence`."""
        return np.where(self.wide | (self.rosters["members"] == SPILLED), sequence, 0)
