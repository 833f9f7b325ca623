"""CSV that is safe to open in a spreadsheet, and that reads back unchanged.

A guarded cell is an apostrophe, the text, and one space. The apostrophe stops a formula. The space
tells the guard from an id that really begins with an apostrophe, since no id ends in a space.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO

import polars as pl

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.urls import check_local

# What a spreadsheet saves in place of a number of 12 digits or more, or of a failed formula.
MANGLED = r"(?:-?\d(?:[.,]\d+)?E\+[1-9]\d|#N/A|#NAME\?|#(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)"
_RISKY = rf"(?:\s*[=+\-@＝＋－＠]|{MANGLED})"  # noqa: RUF001 (Excel also runs full-width signs)
# A spreadsheet rewrites these as numbers or dates, so that `1.1` and `1.10` become one id.
_NUMERIC = r"[-.]*[0-9][-+0-9.,:/eE%]*"
_PLAIN_INTEGER = r"^(?:0|-?[1-9][0-9]{0,10})$"
_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NEGATIVE_NUMBER = r"^-[0-9]+(?:\.[0-9]+)?$"
# A spreadsheet that also splits at semicolons and tabs starts a cell here, unless it is quoted.
_HIDDEN_FORMULA = r"[;\t]\s*[=+\-@]"
_NEEDS_QUOTES = r'^$|[,"\r\n]'


def _guard(text: pl.Expr) -> pl.Expr:
    risky = text.str.contains(f"^{_RISKY}") & ~text.str.contains(_NEGATIVE_NUMBER)
    return _guard_where(risky, text)


def guard_number(entity: pl.Expr) -> pl.Expr:
    """For the entity ids of a file that is meant to be saved by a spreadsheet."""
    risky = entity.str.contains(f"^{_NUMERIC}$") & ~entity.str.contains(_PLAIN_INTEGER)
    return _guard_where(risky, entity)


def _guard_where(risky: pl.Expr, text: pl.Expr) -> pl.Expr:
    return pl.when(risky).then(pl.lit("'") + text + pl.lit(" ")).otherwise(text)


def unguard(role: str) -> pl.Expr:
    """The column of this role, without its guards."""
    text, risky = pl.col(role), f"(?:{_RISKY}|{_NUMERIC} $)" if role == "entity" else _RISKY
    guarded = text.str.contains(f"^'{risky}") & text.str.contains(r"\S $")
    return pl.when(guarded).then(text.str.slice(1).str.strip_suffix(" ")).otherwise(text)


def check_output(path: str | Path) -> None:
    check_local(path)
    if Path(path).suffix.lower() in _SUFFIXES:
        raise BadInput(
            f"cannot write {path}: workbooks are not written; name a .csv file, which a "
            "spreadsheet opens"
        )


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only once it is whole."""
    check_output(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if target.exists() and not target.is_file():
            raise BadInput(f"cannot write {path}: it is not a file; give a file's name")
        draft.touch()
        try:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror or error}") from error


def check_own(path: str | Path, columns: Iterable[str], kind: str) -> None:
    """Refuse to replace a file with other columns: it is an input, or somebody has added to it."""
    file, own = Path(path), [name.upper() for name in columns]
    with suppress(OSError):  # writing will name what is wrong with the path
        if file.is_file() and file.stat().st_size and [*map(str.upper, _header(file))] != own:
            raise BadInput(
                f"{path} exists and is not an earlier {kind}, or its columns were changed: "
                "name another file"
            )


def _header(path: Path) -> list[str]:
    with path.open("rb") as file, suppress(pl.exceptions.PolarsError):
        if path.suffix.lower() == ".parquet":
            return list(pl.read_parquet_schema(file))
        return (
            file.readline(1000).decode("utf-8-sig", "replace").strip().replace('"', "").split(",")
        )
    return []


def write_csv(frames: pl.DataFrame | Iterable[pl.DataFrame], path: str | Path) -> None:
    """Replace `path` with the rows, guarding every cell that a spreadsheet would run."""
    with replacing(path) as draft, draft.open("wb") as file:
        for number, frame in enumerate([frames] if isinstance(frames, pl.DataFrame) else frames):
            _write_guarded(frame, file, header=not number)


def as_csv(frame: pl.DataFrame) -> bytes:
    """What `write_csv` would write."""
    _write_guarded(frame, buffer := BytesIO())
    return buffer.getvalue()


def _quoted(text: pl.Expr, regardless: pl.Expr) -> pl.Expr:
    quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(regardless | text.str.contains(_NEEDS_QUOTES)).then(quoted).otherwise(text)


def _write_guarded(frame: pl.DataFrame, target: IO[bytes], *, header: bool = True) -> None:
    frame = frame.cast({pl.Categorical: pl.String})
    texts = [name for name, kind in frame.schema.items() if kind == pl.String]
    suspect = frame.select(pl.col(texts).str.contains(f"^{_RISKY}|{_HIDDEN_FORMULA}").any())
    names = [column.name for column in suspect if column.item()]
    hidden = pl.any_horizontal(False, pl.col(names).str.contains(_HIDDEN_FORMULA))
    frame = frame.with_columns(_guard(pl.col(name)).alias(name) for name in names)
    if not frame.select(hidden.any()).item():
        frame.write_csv(target, include_header=header)
        return
    # Only such rows are quoted throughout, so the file does not depend on where frames were cut.
    frame.clear().write_csv(target, include_header=header)
    frame = frame.with_columns(_quoted(pl.col(name), hidden).alias(name) for name in texts)
    frame.write_csv(target, include_header=False, quote_style="never")
