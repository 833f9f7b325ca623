"""A file's contents, unpacked and decoded, and their kind."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.data import Data
from g2audit_stream.formats.files.locations import Location, reporting
from g2audit_stream.formats.files.unpacking import ZIP, Allowance, Archive, unpacked
from g2audit_stream.spelling import spelled

FileKind = Literal["parquet", "arrow", "workbook", "json", "delimited"]

_START_BYTES = 2**20
_BINARY: dict[bytes, FileKind] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xd0\xcf\x11\xe0": "workbook",
    ZIP: "workbook",
}
# JSON under a comment is refused as such, and not taken for a table.
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*((//|#|```).*\n\s*)*+(\{|\[\s*[{\[\]])")
_NOT_READ = {
    rb"ORC[\x00-\x1f]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"\xff\xff\xff\xff": "an Arrow stream",
    rb"FEA1": "a file of Feather's first version",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"(RDX\d\n)?X\n\x00": "an R data file",
    rb"<stata_dta>": "a Stata file",
    rb"\x00{12}\xc2\xea\x81\x60": "a SAS file",
    rb"\$FL[23]@": "an SPSS file",
    rb"%PDF-": "a PDF file",
    rb".{257}ustar[\x00 ]": "a tar archive",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a": "a RAR archive",
    rb"\x04\x22\x4d\x18": "an LZ4 file",
    rb"\xff\x06\x00\x00sNaPpY|\x82SNAPPY": "a Snappy file",
    rb"\x1f\x8b": "compressed twice",
    rb"version https://git-lfs": "a Git LFS pointer in place of the file",
}
# Each with its URL's scheme, and what it needs.
_DATABASES = {
    rb"SQLite format 3\x00": ("SQLite", "sqlite", "the `sql` extra"),
    rb".{8}DUCK..\x00\x00": ("DuckDB", "duckdb", "the `sql` extra and duckdb-engine"),
}
# Hadoop's codecs begin with nothing to know them by.
_NOT_READ_SUFFIXES = {".snappy": "a Snappy file", ".lz4": "an LZ4 file", ".deflate": "a zlib file"}


@dataclass(frozen=True)
class Contents:
    name: str
    kind: FileKind
    data: Data  # text is in UTF-8


def read_contents(place: Location, columns: Columns, allowance: Allowance) -> Contents:
    with reporting(place):
        data = Data.opened(place.open("rb")) if isinstance(place, Path) else place.copied()
    return contents_of(data, str(place), columns, allowance)


def contents_of(file: bytes | Data, name: str, columns: Columns, allowance: Allowance) -> Contents:
    with reporting(name):
        data = Data(io.BytesIO(file)) if isinstance(file, bytes) else file
        data = unpacked(data, name, allowance)
        is_zip = data.read(0, len(ZIP)) == ZIP
        if is_zip and not (archive := Archive(data, name, allowance)).is_workbook:
            data = archive.only_file()
        start = data.read(0, 512)
        for magic, kind in _BINARY.items():
            if start.startswith(magic):
                return Contents(name, kind, data)
        for magic, (engine, scheme, needs) in _DATABASES.items():
            if re.match(magic, start, re.DOTALL):
                path = name if Path(name).is_file() else "PATH"
                raise BadInput(
                    f"{name}: it is a {engine} database; give the URL {scheme}:///{path} in its "
                    f"place, with {spelled('--query SQL')}. That needs {needs}"
                )
        found = (what for magic, what in _NOT_READ.items() if re.match(magic, start, re.DOTALL))
        if what := next(found, _NOT_READ_SUFFIXES.get(Path(name).suffix)):
            raise BadInput(f"{name}: it is {what}, which is not read; give CSV, JSON or Parquet")
        data = _in_utf8(data, name, columns)
        is_json = _JSON.match(data.read(0, _START_BYTES))
        return Contents(name, "json" if is_json else "delimited", data)


def _in_utf8(data: Data, name: str, columns: Columns) -> Data:
    if columns.encoding:
        data = Data.of(_recoded(data, name, columns))
    elif not all(block.isascii() for block in data.blocks()):
        for _ in _recoded(data, name, columns):
            pass
    if b"\x00" in data.read(0, 4):
        raise _wrong_encoding(name, columns.encoding or "UTF-8", columns)
    return data


def _recoded(data: Data, name: str, columns: Columns) -> Iterator[bytes]:
    encoding, line = columns.encoding or "UTF-8", 1
    try:
        "".encode(encoding)  # which, unlike the next line, refuses a codec such as `hex`
        decoder = codecs.getincrementaldecoder(_with_byte_order(encoding, data))()
        for block in chain(data.blocks(), [b""]):
            yield decoder.decode(block, final=not block).encode()
            line += block.count(b"\n")
    except LookupError:
        raise BadInput(f"{columns.option('encoding', encoding)} names no text encoding") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise _wrong_encoding(f"{name}, line {line}", encoding, columns) from error


def _with_byte_order(encoding: str, data: Data) -> str:
    """Unlike `bytes.decode`, a decoder of pieces refuses UTF-16 that has no byte-order mark."""
    name = codecs.lookup(encoding).name
    marks = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE
    is_unmarked = name in ("utf-16", "utf-32") and not data.read(0, 4).startswith(marks)
    return f"{name}-le" if is_unmarked else encoding


def _wrong_encoding(where: str, encoding: str, columns: Columns) -> BadInput:
    return BadInput(
        f"{where}: the text is not {encoding}; name its encoding, such as "
        f"{columns.option('encoding', 'cp1252')} for Excel's CSV, or "
        f"{columns.option('encoding', 'utf-16')} for its Unicode text"
        f"{columns.for_both_sides('encoding')}"
    )
