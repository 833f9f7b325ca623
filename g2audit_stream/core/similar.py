"""Records that resemble a drawn entity and lie outside it: where to look for its missing members.

This is a TF-IDF search on runs of letters, so a misspelt word still counts. The runs are kept for
each distinct word, not for each record, which would take several times the memory.
"""

from collections.abc import Iterable

import polars as pl
import polars.selectors as cs

from g2audit_stream.core import spill
from g2audit_stream.core.names import ATTRIBUTE

_LETTERS = 4
_LONGEST_WORD = 24
# These bound the work for one entity: records reached through its runs, and then scored in full.
_REACHED = 5000
MOST = 200
_ENTITIES_PER_STEP = 200


def candidates(
    parts: Iterable[pl.DataFrame], total: int, members: pl.DataFrame, count: int
) -> pl.DataFrame:
    """Up to `count` for each entity of the `members`: `entity` and `record`, the likeliest first.

    `parts` have the `record` and attributes of `total` records. `members` have `entity` and `drawn`
    too, and are all those of each entity with a drawn record.
    """
    every_words, every_runs = spill.Spool(), spill.Spool()
    holders = pl.DataFrame(schema={"run": pl.UInt64, "holders": pl.Int64})
    for words, runs in map(_spelled, parts):
        every_words.add(words)
        every_runs.add(runs)
        holders = pl.concat([holders, runs.select("run", "holders")]).group_by("run").sum()
    weights = holders.with_columns(weight=(1 + total / pl.col("holders")).log().pow(2))
    profiles = _profiles(members, *_weighed(*_spelled(members), weights))
    scores = dict.fromkeys(["reach", "score"], pl.Float64)
    found = [pl.DataFrame(schema={"entity": pl.String, "record": pl.String} | scores)]
    for own in zip(every_words, every_runs, strict=True):
        words, runs = _weighed(*own, weights)
        found += (_near(profile, members, words, runs) for profile in profiles)
        found = [spill.compact(_best(pl.concat(found), "reach", MOST))]
    return _best(found[0], "score", count).select("entity", "record")


def _spelled(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each `record`'s words, in whichever column. Then each `word`'s runs, and its `holders`."""
    text = pl.concat_str(cs.starts_with(ATTRIBUTE), separator=" ", ignore_nulls=True)
    plain = text.str.normalize("NFKD").str.to_lowercase().str.replace_all(r"[^\pL\pN\s]", "")
    spelled = (
        records.select("record", text=plain.str.extract_all(r"\S+").list.unique())
        .explode("text")
        .drop_nulls()
        .with_columns(word=pl.col("text").hash())
    )
    padded = " " + pl.first("text").str.head(_LONGEST_WORD) + " "
    starts = pl.int_ranges((pl.col("text").str.len_chars() - _LETTERS + 1).clip(1))
    runs = (
        spelled.group_by("word")
        .agg(text=padded, holders=pl.len().cast(pl.Int64))
        .with_columns(start=starts)
        .explode("start")
        .select("word", "holders", run=pl.col("text").str.slice("start", _LETTERS).hash())
        .unique()
    )
    return spelled.drop("text"), runs


def _weighed(
    words: pl.DataFrame, runs: pl.DataFrame, weights: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Words gain a `scale` that evens out records' lengths. Runs gain their `weight`, and their
    `holders` among all the records."""
    runs = runs.drop("holders").join(weights, on="run")
    lengths = runs.group_by("word").agg(pl.sum("weight"))
    scale = 1 / pl.sum("weight").over("record").sqrt()
    return words.join(lengths, on="word").select("record", "word", scale=scale), runs


def _profiles(members: pl.DataFrame, words: pl.DataFrame, runs: pl.DataFrame) -> list[pl.DataFrame]:
    """How much each `entity` has `wanted` each `run`, for some entities at a time."""
    # The drawn records are half of an entity's profile, since its other members may be strangers.
    share = 1 / pl.len().over("entity") + pl.col("drawn") / pl.col("drawn").sum().over("entity")
    is_rare = pl.col("holders") <= _REACHED
    return (
        members.select("entity", "record", share=share)
        .join(words, on="record")
        .join(runs, on="word")
        .group_by("entity", "run")
        .agg(
            pl.first("holders"),
            wanted=(pl.col("share") * pl.col("scale") * pl.col("weight")).sum().round(9),
        )
        .sort("wanted", "run", descending=True)
        .with_columns(
            reaches=is_rare & ((pl.col("holders") * is_rare).cum_sum().over("entity") <= _REACHED),
            step=pl.col("entity").rank("dense") // _ENTITIES_PER_STEP,
        )
        .partition_by("step")
    )


def _near(
    profile: pl.DataFrame, members: pl.DataFrame, words: pl.DataFrame, runs: pl.DataFrame
) -> pl.DataFrame:
    """The records that a profile's rare runs `reach` best, with their `score` by all its runs."""
    on = ["entity", "record"]
    # Rounding keeps the order of a sum from deciding a tie, so that a seed gives one sheet.
    likeness = (pl.col("wanted") * pl.col("scale")).sum().round(6)
    reached = profile.filter("reaches").join(runs, on="run").join(words, on="word")
    near = _best(reached.join(members, on, "anti").group_by(on).agg(reach=likeness), "reach", MOST)
    shared = near.join(words, on="record").join(runs, on="word").join(profile, ["entity", "run"])
    return shared.group_by(on).agg(pl.first("reach"), score=likeness)


def _best(scored: pl.DataFrame, by: str, count: int) -> pl.DataFrame:
    ordered = scored.sort(by, "record", descending=[True, False])
    return ordered.group_by("entity", maintain_order=True).head(count)
