"""Record ids that a spreadsheet, R or pandas has rewritten, so that they no longer match."""

import polars as pl

from g2audit_stream.core import ids
from g2audit_stream.errors import note
from g2audit_stream.formats.files.rows import counted, shown

_AS_FLOAT = r"^[0-9]+\.0$|^[0-9](\.[0-9]+)?e\+[0-9]{2}$"
_ADVICE = "Ids are compared as text, so export them again as text."


def _spellings(records: pl.Series) -> pl.LazyFrame:
    """Each record id with its `value`, which is the same for each spelling of it."""
    spellings = records.str.splitn(ids.PART, 2).struct.rename_fields(["source", "id"])
    given = spellings.struct.field("id")
    value = given
    # Each of these is slow, and few files need it.
    if not given.str.len_bytes().equals(given.str.len_chars()):
        value = value.str.normalize("NFKC")
    if (is_float := given.str.contains(_AS_FLOAT)).any():
        whole = given.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False).cast(pl.String)
        value = whole.zip_with(is_float, value)
    value = value.str.to_lowercase().str.strip_chars_start("0")
    return spellings.struct.unnest().with_columns(value=value).lazy()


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

    here, on = only(one, other), ["source", "value"]
    # Grouping is slow, so it waits until few rows are left.
    there = only(other, one).join(here, on=on, how="semi").group_by(on).agg(there=pl.min("id"))
    twins = here.join(there, on=on).collect()
    for text, elsewhere in twins.select("id", "there").bottom_k(1, by="id").rows():
        note(
            f"Record {shown(text)} in {name} and {shown(elsewhere)} in {other_name} look like one "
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
