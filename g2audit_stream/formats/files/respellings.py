"""Record ids that a spreadsheet, R or pandas has rewritten, so that they no longer match."""

import polars as pl

from g2audit_stream.audit import ids
from g2audit_stream.formats.files.notes import note
from g2audit_stream.formats.files.rows import counted, shown

_AS_FLOAT = r"^[0-9]+\.0$|^[0-9](\.[0-9]+)?e\+[0-9]{2}$"
_ADVICE = "Ids are compared as text, so export them again as text."


def _spellings(records: pl.Series) -> pl.LazyFrame:
    """Each record id with its `value`, which is the same for each spelling of it."""
    text = pl.col("id")
    whole = text.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False).cast(pl.String)
    value = (
        pl.when(text.str.contains(_AS_FLOAT))
        .then(whole)
        .otherwise(text.str.normalize("NFKC").str.to_lowercase())
    )
    parts = pl.col("record").str.split_exact(ids.PART, 1).struct.rename_fields(["source", "id"])
    return (
        pl.LazyFrame({"record": records})
        .select(parts.struct.unnest())
        .with_columns(value=value.str.strip_chars_start("0"))
    )


def note_respellings(records: pl.DataFrame, **names: str) -> None:
    """Says so if records that one side lacks look like records that the other side lacks.

    `names` has two columns of `records`, each null where that side lacks the record, with what
    to call that side.
    """
    (one, name), (other, other_name) = names.items()
    if not (records[one].has_nulls() and records[other].has_nulls()):
        return

    def only(side: str, lacking: str) -> pl.LazyFrame:
        return _spellings(
            records["record"].filter(records[side].is_not_null() & records[lacking].is_null())
        )

    there = only(other, one).group_by("source", "value").agg(there=pl.col("id").min())
    twins = only(one, other).join(there, on=["source", "value"]).collect()
    for here, elsewhere in twins.select("id", "there").bottom_k(1, by="id").rows():
        note(
            f"Record {shown(here)} in {name} and {shown(elsewhere)} in {other_name} look like one "
            f"record, but count as two ({counted(twins.height, 'id is', 'ids are')} like that). "
            f"{_ADVICE}"
        )


def note_float_ids(name: str, records: pl.Series) -> None:
    """For a file with no other side to compare it with."""
    suspects = records.filter(records.str.contains(r"\.0$|e\+[0-9]{2}$"))
    floats = _spellings(suspects).filter(pl.col("id").str.contains(_AS_FLOAT)).collect()
    for text, value in floats.select("id", "value").head(1).rows():
        note(
            f"Record {shown(text)} in {name} looks like {shown(value or '0')} written as a float "
            f"({counted(floats.height, 'id is', 'ids are')} like that). {_ADVICE}"
        )
