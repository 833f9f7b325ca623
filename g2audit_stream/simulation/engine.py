"""An engine that knows the truth, and puts records wherever it is told to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from g2audit_stream.core import ids
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.events import EVENTS

ABSENT = -1


@dataclass(frozen=True)
class Population:
    """True entity sizes are heavy-tailed: `smallest` times a Pareto draw, capped at `largest`."""

    records: int
    pareto: float = 1.8
    smallest: int = 1
    largest: int = 200
    id_width: int = 0  # ids are padded to this many characters
    data_sources: Sequence[str] = ("CRM",)


class Engine:
    """Records and entities are numbers here. `entity` is where each record is now, or ABSENT."""

    def __init__(self, population: Population, seed: int) -> None:
        self.population = population
        self.random = np.random.default_rng(seed)
        count = population.records
        drawn = population.smallest * (self.random.pareto(population.pareto, count) + 1)
        sizes = np.minimum(drawn, population.largest).astype(np.int64)
        sizes = sizes[: np.searchsorted(sizes.cumsum(), count) + 1]
        self.truth: Ints = self.random.permutation(np.repeat(np.arange(len(sizes)), sizes)[:count])
        self.entity: Ints = np.full(count, ABSENT)
        self._unused_entity = count

    def new_entities(self, count: int) -> Ints:
        self._unused_entity += count
        return np.arange(self._unused_entity - count, self._unused_entity)

    def put(self, records: Ints, entities: Ints, match_key: str | None = None) -> pl.DataFrame:
        """Move records, in order, and give the EVENTS that say so. ABSENT deletes a record."""
        self.entity[records] = entities
        return _events(self._rows(records, entities).with_columns(match_key=pl.lit(match_key)))

    def resolve_all(self) -> pl.DataFrame:
        """A first load, with no mistake."""
        return self.put(np.arange(len(self.truth)), self.truth)

    def move_at_random(self, count: int) -> pl.DataFrame:
        """45% go into another record's entity, 45% to a new one, and 10% back where they belong."""
        records, others = self.random.integers(len(self.truth), size=(2, count))
        kind = self.random.random(count)
        choices = [self.entity[others], self.new_entities(count)]
        return self.put(records, np.select([kind < 0.45, kind < 0.9], choices, self.truth[records]))

    def whole_entities(self, entities: Ints, version: int | None = None) -> pl.DataFrame:
        """Whole-entity EVENTS that give the present members of `entities`."""
        named = pl.DataFrame({"entity": np.unique(entities[entities != ABSENT])})
        members = np.flatnonzero(np.isin(self.entity, named["entity"]))
        rows = (
            named.select(self._id("entity"))
            .with_row_index("event")
            .join(
                self._rows(members, self.entity[members]), "entity", "left", maintain_order="left"
            )
        )
        return _events(rows).with_columns(whole=True, version=pl.lit(version, pl.Int64))

    def truth_map(self, records: Ints | None = None) -> pl.DataFrame:
        """The truth, or a part of it, as an ENTITY_MAP."""
        records = np.arange(len(self.truth)) if records is None else records
        return self._map(records, self.truth[records])

    def export(self) -> pl.DataFrame:
        """Where the records are now, as an ENTITY_MAP."""
        records = np.flatnonzero(self.entity != ABSENT)
        return self._map(records, self.entity[records])

    def _map(self, records: Ints, entities: Ints) -> pl.DataFrame:
        return self._rows(records, entities).with_columns(match_key=pl.lit(None, pl.String))

    def _rows(self, records: Ints, entities: Ints) -> pl.DataFrame:
        sources = pl.Series(self.population.data_sources)
        numbers = {"source": sources[records % len(sources)], "record": records, "entity": entities}
        return pl.DataFrame(numbers).select(
            record=ids.record(pl.col("source"), self._id("record")),
            entity=pl.when(pl.col("entity") != ABSENT).then(self._id("entity")),
        )

    def _id(self, column: str) -> pl.Expr:
        return pl.col(column).cast(pl.String).str.zfill(self.population.id_width)


def _events(rows: pl.DataFrame) -> pl.DataFrame:
    """Each event is a message of its own."""
    rows = rows if "event" in rows.columns else rows.with_row_index("event")
    rows = rows.with_columns(message="event", whole=False, time=0)
    return pl.concat([EVENTS.to_frame(), rows], how="diagonal_relaxed")
