"""Read rows as they stood at one head, while commits go on.

Each read is followed by a look at the change log, and the moves that it shows are taken back.
"""

from collections.abc import Callable
from itertools import chain, islice, pairwise

import numpy as np
import polars as pl

from g2audit_stream.core.columns import Blobs, Table, only, stacked_tables
from g2audit_stream.core.ids import STRANGERS
from g2audit_stream.core.sides import OTHER, SIDES
from g2audit_stream.core.sorting import unique
from g2audit_stream.core.state import CELL, ENTITY, came_after
from g2audit_stream.store import codec, log_frames
from g2audit_stream.store.schema import Head
from g2audit_stream.store.tables import TABLE_OF, Tables


class Rebuilt(Exception):
    """The tables, their numbers or the log's blocks are no longer those of the head."""


def with_priors(tables: Tables, records: pl.DataFrame) -> pl.DataFrame:
    """Correct each `record`'s `prior` entity, where that of its last `entry` may be stale.

    Adds `is_deleted_prior`, for a record that an event took off the prior side.
    """
    head = tables.head
    is_stale = pl.col("entry") < head.log.priors_from
    if head.sides["prior"].matches_only:
        is_stale |= pl.col("prior").is_null()
    records = records.with_columns(is_deleted_prior=False)
    if (stale := records.filter(is_stale)).is_empty():
        return records
    ids = Blobs.from_series(stale["record"])
    rows = tables.ask("records", tables.numbering("records").of(ids))()
    exists = rows["id"].equals(ids)
    numbers, places = unique(rows["prior"] * exists)
    # An entity that has emptied since is blank here, and the log has its records' moves.
    named = tables.ask("prior", numbers)()["id"].text_series()
    is_deleted = exists & (rows["prior"] == 0) & (rows["prior_time"] >= 0)
    stale = stale.with_columns(prior=named.gather(places), is_deleted_prior=is_deleted)
    later = moves_since(tables).unique("record", keep="first")
    taken_back = later.select("record", prior="prior_from")
    stale = stale.update(taken_back, on="record", include_nulls=True)
    return pl.concat([records.filter(~is_stale), stale])


def with_strangers(tables: Tables, records: pl.DataFrame, *priors: str) -> pl.DataFrame:
    """With a sample, a null in those columns becomes STRANGERS, unless the `record` came late.

    Once a record's row has gone, nothing says when it came, so it is not known to be a stranger.
    """
    head, entity = tables.head, pl.lit(STRANGERS)
    if not head.sample:
        return records
    if head.labelled_at is not None:
        unlabelled = records.filter(pl.any_horizontal(pl.col(priors).is_null()))["record"]
        stored = tables.named_records(unlabelled.unique())
        is_known = pl.col("seen").is_not_null() | pl.col("newer").is_not_null()
        early = stored.filter(is_known, ~came_after(head.labelled_at))["record"]
        entity = pl.when(pl.col("record").is_in(early.implode())).then(entity)
    return records.with_columns(pl.col(name).fill_null(entity) for name in priors)


def cells(tables: Tables, wanted: pl.DataFrame) -> pl.DataFrame:
    """For distinct `prior` and `newer` entities: their `cell`, and the newer one's `shared`.

    A sample's strangers count as the shared records of the prior entity STRANGERS.
    """
    if wanted.is_empty():
        return wanted.with_columns(cell=pl.lit(0, pl.Int64), shared=pl.lit(0, pl.Int64))
    ids: Table = {side: Blobs.from_series(wanted[side]) for side in SIDES}
    step = codec.ROWS_PER_COMMAND
    asked = (
        _ask_cells(tables, only(ids, slice(at, at + step))) for at in range(0, len(wanted), step)
    )
    # Redis reads the next part while this one is decoded.
    found = [answer() for answer, _ in pairwise(chain(asked, [None])) if answer]
    counted = wanted.with_columns(**stacked_tables(found))
    later = with_strangers(tables, moves_since(tables), "prior_from", "prior_to")
    steps = pl.concat(
        later.select("entry", **{side: f"{side}_{end}" for side in SIDES}, step=pl.lit(step))
        for end, step in (("from", -1), ("to", 1))
    ).drop_nulls()
    for name, by in (("cell", [*SIDES]), ("shared", ["newer"])) if len(steps) else ():
        reads = [*by, "read_at"]
        net = steps.group_by(*by, "entry").agg(pl.sum("step"))
        seen = counted.select(reads).unique().join(net, by)
        seen = seen.filter(pl.col("entry") < pl.col("read_at")).group_by(reads).agg(pl.sum("step"))
        taken_back = pl.col(name) - pl.col("step").fill_null(0)
        counted = counted.join(seen, reads, "left").with_columns(taken_back).drop("step")
    return counted.drop("read_at")


def _ask_cells(tables: Tables, ids: Table) -> Callable[[], Table]:
    """Some cells and their entities at one commit, with the log's next entry as `read_at`.

    One transaction for all the cells would keep Redis from the stream.
    """
    numbers = {side: tables.numbering(side).of(ids[side]) for side in SIDES}
    wanted = [(TABLE_OF[side], numbers[side]) for side in SIDES] + [("cells", *numbers.values())]
    readings = [(list(sent), make) for sent, make in (tables.reading(*each) for each in wanted)]
    reads = chain.from_iterable(sent for sent, _ in readings)
    replies = tables.connection.send([("MULTI",), ("GET", tables.keys.head), *reads, ("EXEC",)])

    def counted() -> Table:
        answers = iter(list(replies)[-1])
        read_at = _same_tables(tables, next(answers)).log.next
        *entities, cells = (make(islice(answers, len(sent))) for sent, make in readings)
        cell, shared = codec.decode(CELL, cells)["cell"], {}
        strangers = np.zeros_like(cell)
        for side, values in zip(SIDES, entities, strict=True):
            rows = codec.decode(ENTITY, values)
            exists = rows["id"].equals(ids[side])
            shared[side] = rows["shared"] * exists
            if side == "newer" and tables.head.sample:
                strangers = (rows["size"] - rows["shared"] - rows["late"]) * exists
            # An entity with a single neighbour has all its shared records in that cell.
            sole = shared[side] * (rows["neighbour"] == numbers[OTHER[side]])
            cell = np.where(rows["degree"] == 1, sole, cell)
        cell *= (shared["prior"] > 0) & (shared["newer"] > 0)  # a number may now be another id's
        return {
            "cell": np.where(ids["prior"].end_with(STRANGERS), strangers, cell),
            "shared": shared["newer"] + strangers,
            "read_at": np.full(len(cell), read_at),
        }

    return counted


def moves_since(tables: Tables) -> pl.DataFrame:
    head = _same_tables(tables, tables.connection.call("GET", tables.keys.head))
    return log_frames.moves(Tables(tables.connection, tables.keys, head), tables.head.log.next)


def _same_tables(tables: Tables, stored: bytes | None) -> Head:
    def basis(head: Head) -> object:
        return head.generation, head.renumbered, head.log.rewrites

    head = Head.model_validate_json(stored) if stored else None
    if not head or basis(head) != basis(tables.head):
        raise Rebuilt
    return head
