"""The two groupings that an audit compares."""

from typing import Literal

Side = Literal["prior", "newer"]
SIDES: tuple[Side, Side] = ("prior", "newer")
OTHER: dict[Side, Side] = {"prior": "newer", "newer": "prior"}

# A side takes per-record events or whole-entity events, never both.
Form = Literal["record", "entity"]
# How a sampled truth set was drawn: evenly, or each entity through a random record.
Drawing = Literal["entities", "records"]
DRAWINGS: tuple[Drawing, ...] = ("entities", "records")
