"""The one way in for entity maps: files, folders of part files and data frames."""

import gzip
import re
import zlib
from os import PathLike
from pathlib import Path

import polars as pl

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.delimited import read_delimited
from g2audit_stream.formats.files.entity_map import EntityMap, assemble
from g2audit_stream.formats.files.rows import Rows, first_line
from g2audit_stream.formats.files.typed import Frame, read_frame

__all__ = ["EntityMap", "Input", "name_of", "read_entity_map"]

Input = str | PathLike[str] | Frame

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[{\]])")


def name_of(source: Input) -> str:
    return str(source) if isinstance(source, str | PathLike) else "the data frame"


def read_entity_map(source: Input, columns: Columns | None = None) -> EntityMap:
    """Read one side of an audit. A file's kind is told by its content, whatever its name."""
    columns = columns or Columns()
    name = name_of(source)
    if not isinstance(source, str | PathLike):
        return assemble([read_frame(source, name, columns)], name, columns)
    try:
        parts = [part for path in _files(Path(source)) for part in _read_file(path, columns)]
    except OSError as error:
        raise BadInput(
            f"cannot read {error.filename or name}: {error.strerror or error}"
        ) from error
    return assemble(parts, name, columns)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Spark and Hadoop leave `_SUCCESS` and `.part-0.crc` beside the parts.
    files = sorted(file for file in path.iterdir() if not file.name.startswith((".", "_")))
    for file in files:
        if file.is_dir():
            raise BadInput(f"{path} holds the folder {file.name}; give the folder of part files")
    return files


def _read_file(path: Path, columns: Columns) -> list[Rows]:
    """Nothing for an empty file, which is an ordinary part of a folder."""
    name, data = str(path), path.read_bytes()
    try:
        if data.startswith(_GZIP):
            data = gzip.decompress(data)
        if data.startswith(_PARQUET):
            return [read_frame(pl.scan_parquet(data), name, columns)]
    except (gzip.BadGzipFile, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        raise BadInput(f"{name}: it is damaged or cut short ({first_line(error)})") from error
    if data.startswith(_WORKBOOKS):
        from g2audit_stream.formats.files.workbook import read_workbook

        return read_workbook(data, name, columns)
    _require_utf8(data, name)
    if _JSON.match(data):
        from g2audit_stream.formats.files.json_rows import read_json

        return read_json(data, name, columns)
    return read_delimited(data, name, columns)


def _require_utf8(data: bytes, name: str) -> None:
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}, line {line}: the text is not UTF-8; save it as UTF-8") from error
