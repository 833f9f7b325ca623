"""A list of matches as an entity map. Its connected components are the entities."""

import polars as pl
import xxhash

from g2audit_stream.core import ids, spill
from g2audit_stream.core.components import Graph, pairs_within
from g2audit_stream.errors import BadInput, note
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.entity_map import EntityMap
from g2audit_stream.formats.files.rows import counted

_WORK = 3  # times the size of the pairs


def clustered(pairs: pl.DataFrame, name: str, columns: Columns) -> EntityMap:
    """A record whose pairs all score below the threshold is listed, and stands alone."""
    if "same" in pairs and (others := len(pairs) - int(pairs["same"].sum())):
        raise BadInput(
            f"{name}: {counted(others, 'pair is', 'pairs are')} not labelled as a match, so "
            f"{columns.option('match_list')} does not hold; these are labels"
        )
    if spill.parts_for(_WORK * spill.size_of(pairs)) > 1:
        note(
            f"{name}: pairs are clustered in memory, so these may pass the memory limit. "
            "An entity map would be read in parts."
        )
    graph, which = Graph.of(pairs), ""
    if "score" in pairs:
        graph = graph.only((pairs["score"] >= columns.threshold).to_numpy())
        which = f" from a score of {columns.threshold} up"
        _note_scale(pairs["score"], columns.threshold or 0, name, columns)
    components, links = graph.components(), graph.distinct_links()
    records = _named(graph.records, pl.Series(components))
    joined = records.filter(pl.col("entity") != pl.col("record"))
    note(
        f"{name}: {counted(links, 'pair', 'pairs')}{which}, in "
        f"{counted(joined['entity'].n_unique(), 'entity', 'entities')}. Following their chains "
        f"adds {counted(pairs_within(components) - links, 'pair', 'pairs')}. "
        "Every other record stands alone."
    )
    return EntityMap(records, matches_only=True)


def _note_scale(scores: pl.Series, threshold: float, name: str, columns: Columns) -> None:
    """A percentage or a match weight may be given for a probability."""
    least, most = scores.to_numpy().min(), scores.to_numpy().max()
    if threshold > most or threshold < 0 <= least:
        note(
            f"{name}: its scores are from {least:g} to {most:g}, and the threshold is "
            f"{threshold:g}. If that is for another column, name it with {columns.option('score')}."
        )


def _named(records: pl.Series, components: pl.Series) -> pl.DataFrame:
    """An entity is named after its least record, so the order of the rows does not matter."""
    rows = pl.DataFrame({"record": records, "component": components})
    least = rows.group_by("component").agg(least=pl.col("record").min(), size=pl.len())
    name = pl.col("least").str.strip_prefix(ids.PART).str.replace(ids.PART, ":", literal=True)
    entities = least.filter(pl.col("size") > 1).with_columns(entity=name)
    # With its data source, a name can be too long, or another record's.
    unfit = entities.select(ids.too_long(pl.col("entity")) | pl.col("entity").is_duplicated())
    if len(at := unfit.to_series().arg_true()):
        hashes = [xxhash.xxh3_128_hexdigest(each.encode()) for each in entities["least"][at]]
        entities = entities.with_columns(entities["entity"].scatter(at, hashes))
    return rows.join(entities, "component", "left", maintain_order="left").select(
        "record", entity=pl.coalesce("entity", "record"), match_key=pl.lit(None, pl.String)
    )
