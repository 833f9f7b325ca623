"""Fold a batch of per-record events into one change for each record."""

from typing import NamedTuple

import polars as pl

from g2audit_stream.audit.sides import Side
from g2audit_stream.audit.state import State


class Moves(NamedTuple):
    """RECORDS rows: the same records in the same order."""

    before: pl.DataFrame
    after: pl.DataFrame


def assign(side: Side, events: pl.DataFrame, state: State) -> Moves:
    touches = times_of(events)
    before = state.records(touches["record"])
    version = f"{side}_version"
    plain = events.filter(pl.col("only_from").is_null())
    latest = applied(plain, before.select("record", stored=version), "record")
    latest = latest.unique("record", keep="last")

    changed = pl.col("event").is_not_null()
    after = before.join(latest, on="record", how="left", maintain_order="left").with_columns(
        pl.when(changed).then("entity").otherwise(side).alias(side),
        pl.when(changed).then("match_key").otherwise(f"{side}_key").alias(f"{side}_key"),
        pl.coalesce("highest", version).alias(version),
    )
    if len(plain) < len(events):
        after = _delete_if_still_there(side, after, events)
    return Moves(before, note_times(side, after, touches).select(before.columns))


def applied(events: pl.DataFrame, versions: pl.DataFrame, key: str) -> pl.DataFrame:
    """The events that are not below their key's version, each with the `highest` so far.

    `versions` has the `stored` version of each key. An event with no version always applies.
    """
    version = pl.col("version")
    if events["version"].null_count() == len(events):
        return events.with_columns(highest=version)
    so_far = version.cum_max().forward_fill().over(key)
    return (
        events.join(versions, on=key, how="left", maintain_order="left")
        .with_columns(highest=pl.max_horizontal(so_far, "stored"))
        .filter(version.is_null() | (version == pl.col("highest")))
    )


def _delete_if_still_there(side: Side, after: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    deletes = events.select("record", deleted_at="event", **{side: "only_from"}).join(
        after.select("record", side, "event"), on=["record", side]
    )
    gone = deletes.filter(pl.col("event").is_null() | (pl.col("deleted_at") > pl.col("event")))
    stays = ~pl.col("record").is_in(gone["record"].implode())
    return after.with_columns(pl.when(stays).then(pl.col(side, f"{side}_key")))


def times_of(events: pl.DataFrame) -> pl.DataFrame:
    """For each record, in seconds: its first event that gave it an entity, and its last event."""
    seconds = pl.col("time") // 1000
    timed = events.select(
        "record", first=pl.when(pl.col("entity").is_not_null()).then(seconds), last=seconds
    )
    return timed.group_by("record", maintain_order=True).agg(
        pl.col("first").min(), pl.col("last").max()
    )


def note_times(side: Side, after: pl.DataFrame, touches: pl.DataFrame) -> pl.DataFrame:
    """Note `times_of` on the same records. Minima and maxima do not depend on order."""
    changed = f"{side}_changed"
    times = [pl.max_horizontal(changed, touches["last"]).alias(changed)]
    if side == "newer":
        times.append(pl.min_horizontal("seen", touches["first"]).alias("seen"))
    return after.with_columns(times)
