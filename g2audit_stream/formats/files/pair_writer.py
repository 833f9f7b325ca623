"""Wrong pairs as a file, with the ids in Splink's columns."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from g2audit_stream.core import ids
from g2audit_stream.core.sides import SIDES
from g2audit_stream.core.wrong_pairs import WrongPairs
from g2audit_stream.errors import note
from g2audit_stream.formats.files.rows import counted
from g2audit_stream.formats.files.writer import write_table
from g2audit_stream.formats.spreadsheet import check_own
from g2audit_stream.spelling import spelled

_ENDS = ("_l", "_r")


@dataclass(frozen=True)
class Written:
    pairs: int
    left_out: int


def check_pairs_replaceable(path: str | Path) -> None:
    check_own(path, _columns(), "export of wrong pairs")


def _columns() -> dict[str, pl.Expr]:
    columns = {"error": pl.col("error")}
    for end in _ENDS:
        columns[f"source_dataset{end}"] = ids.data_source_of(pl.col(f"record{end}")).replace(
            "", None
        )
        columns[f"unique_id{end}"] = ids.record_id_of(pl.col(f"record{end}"))
    for side in SIDES:
        columns |= {f"{side}_entity{end}": ids.entity_id_of(pl.col(side + end)) for end in _ENDS}
    columns |= {f"match_key{end}": ids.plain(pl.col(f"newer_match_key{end}")) for end in _ENDS}
    return columns | {"wrong_in_entity": pl.col("in_entity")}


def write_wrong_pairs(found: WrongPairs, path: str | Path) -> Written:
    """The records need a `newer_match_key`."""
    write_table((rows.select(**_columns()) for rows in found.rows), path)
    if found.left_out:
        note(
            f"{path} leaves out {counted(found.left_out, 'wrong pair', 'wrong pairs')} of "
            f"{counted(found.thinned, 'large entity', 'large entities')}. Its column "
            + spelled("wrong_in_entity has their whole counts, and --pairs-per-entity writes more.")
        )
    return Written(found.count, found.left_out)
