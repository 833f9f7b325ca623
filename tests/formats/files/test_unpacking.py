"""Compressed files are unpacked within a limit."""

import bz2
import gzip
import io
import lzma
import random
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress

import polars as pl
import pytest
import xlsxwriter

from g2audit_stream import limits
from g2audit_stream.errors import BadInput, TooLarge
from g2audit_stream.formats.files.reader import read_entity_map
from g2audit_stream.formats.files.unpacking import zstd

HEADER = b"cluster_id,record_id\n"
MIB = b"1,a\n" * 2**18
CAP_MIB = 768
CODECS = {"gzip": gzip, "bzip2": bz2, "xz": lzma, "zstd": zstd}
CAPPED = f"""
import os, resource, sys
os.environ["POLARS_MAX_THREADS"] = "2"
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_MIB} << 20,) * 2)
from g2audit_stream.errors import TooLarge
from g2audit_stream.formats.files.reader import read_entity_map
from g2audit_stream.settings import Settings
from g2audit_stream.kafka.publishing import publish
for path in sys.argv[1:]:
    try:
        publish(Settings(), "unused", path) if "events" in path else read_entity_map(path)
    except TooLarge as error:
        print(error)
"""


def workbook(*cells, value=1):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["cluster_id", "record_id"])
        for cell in cells:
            sheet.write(cell, value)
    return data.getvalue()


def ods(*rows):
    """Each row is how often it repeats, and its cells' XML."""
    table = "".join(
        f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'
        for count, cells in rows
    )
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="map">{table}</table:table>')
    return data.getvalue()


def ods_cell(text, repeats=1):
    start = f'<table:table-cell table:number-columns-repeated="{repeats}"'
    filled = f' office:value-type="string"><text:p>{text}</text:p></table:table-cell>'
    return start + (filled if text else "/>")


def zipped(start, name):
    """With 2 GiB in a member that claims to hold 100 bytes."""
    deflate = zlib.compressobj(wbits=-15)
    block = deflate.compress(MIB) + deflate.flush(zlib.Z_FULL_FLUSH)
    data = io.BytesIO(start)
    with zipfile.ZipFile(data, "a") as archive:
        archive.writestr(name, block * 2048 + deflate.flush())
        member = archive.getinfo(name)
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, 100
        member.CRC = zlib.crc32(MIB[:100])
    return data.getvalue()


def written(frame, kind):
    data = io.BytesIO()
    getattr(frame, f"write_{kind}")(data, compression="zstd")
    return data.getvalue()


def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    """Each would take far more than the cap."""
    bombs = {
        name: codec.compress(HEADER) + codec.compress(MIB) * 2048 for name, codec in CODECS.items()
    }
    event = b'{"record_id": 1, "entity_id": 1}\n'
    bombs["events"] = gzip.compress(event * 2**15) * 2048
    bombs["zip"] = zipped(b"", "map.csv")
    bombs["workbook"] = zipped(workbook(), "xl/theme/theme2.xml")
    bombs["far cell"] = workbook("XFD1048576")
    bombs["far ods cell"] = ods((1, ods_cell("a")), (10**6, ""), (1, ods_cell("a", 90)))
    bombs["one text in many cells"] = workbook(
        *(f"A{n}" for n in range(2, 30_000)), value="a" * 32_000
    )
    bombs["one text in many ods cells"] = ods((10**6, ods_cell("a" * 1000, 3)))
    many = pl.concat([pl.select(cluster_id=pl.zeros(2**20, pl.UInt8), id=0)] * 40, rechunk=False)
    bombs["parquet"], bombs["feather"] = written(many, "parquet"), written(many, "ipc")
    for name, data in bombs.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "folder").mkdir()
    part = zstd.compress(b"cluster_id,record_id,x\n1," + b"a" * 20 * 2**20 + b",\n")
    for n in range(100):
        (tmp_path / f"folder/{n}").write_bytes(part)
    names = [*bombs, "folder"]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *names], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for name, line in zip(names, done.stdout.splitlines(), strict=True):
        assert line.startswith(name)
        assert ("nearly empty" if "far" in name else "32 MiB plus 200 times its size") in line


@pytest.mark.parametrize("kind", ["parquet", "ipc"])
def test_one_huge_value_is_refused_before_it_is_unpacked(tmp_path, kind):
    frame = pl.DataFrame({"cluster_id": [1], "record_id": ["a" * 2 * limits.UNPACKED_BYTES]})
    (tmp_path / "map").write_bytes(written(frame, kind))
    with pytest.raises(TooLarge, match="it unpacks to more"):
        read_entity_map(tmp_path / "map")


@pytest.mark.parametrize("kind", [*CODECS, "zip", "parquet", "ipc"])
def test_an_honest_export_needs_no_allowance_but_its_ratio(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 0)
    count = 30_000
    frame = pl.select(
        InputSourceARN=pl.lit("arn:aws:glue:us-east-1:111122223333:table/db/people"),
        RecordId=pl.int_range(count),
        MatchID=pl.Series(random.Random(1).choices(range(count), k=count)),
    )
    text, path = frame.write_csv().encode(), tmp_path / "map"
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("map.csv", text)
            archive.writestr("__MACOSX/._map.csv", "")
    else:
        path.write_bytes(CODECS[kind].compress(text) if kind in CODECS else written(frame, kind))
    assert read_entity_map(path).records.equals(read_entity_map(frame).records)


def test_the_empty_rest_of_an_ods_sheet_counts_for_nothing(tmp_path):
    rest = ods_cell("", 16_382)
    header = ods_cell("cluster_id") + ods_cell("record_id") + rest
    (tmp_path / "map").write_bytes(ods((1, header), (2, ods_cell("7", 2) + rest), (10**6, rest)))
    assert read_entity_map(tmp_path / "map").records["entity"].to_list() == ["7"]


@pytest.mark.parametrize("kind", [*CODECS, "xlsx", "parquet", "ipc"])
def test_damage_is_refused_and_never_crashes(tmp_path, kind):
    frame = pl.DataFrame({"cluster_id": [1, 1, 2], "record_id": ["a", "b", "c"]})
    if kind in CODECS:
        whole = CODECS[kind].compress(frame.write_csv().encode())
    else:
        whole = workbook("A2", "B2") if kind == "xlsx" else written(frame, kind)
    for end in random.Random(1).sample(range(12, len(whole)), 20):
        (tmp_path / "map").write_bytes(whole[:end])
        with pytest.raises(BadInput, match="damaged or cut short"):
            read_entity_map(tmp_path / "map")


def test_a_changed_byte_in_a_zip_file_is_refused_or_harmless(tmp_path):
    path = tmp_path / "map"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("map.csv", HEADER + b"1,a\n")
    whole, expected = path.read_bytes(), read_entity_map(path).records
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + b"\xf0" + whole[at + 1 :])
        with suppress(BadInput):
            assert read_entity_map(path).records.equals(expected)


def test_merged_ods_cells(tmp_path):
    merged = ods_cell("7").replace(" office:", ' table:number-rows-spanned="2" office:')
    rows = [
        ods_cell("cluster_id") + ods_cell("record_id"),
        merged + ods_cell("a"),
        "<table:covered-table-cell/>" + ods_cell("b"),
        ods_cell("8") + ods_cell("c"),
    ]
    (path := tmp_path / "map.ods").write_bytes(ods((2, ods_cell("")), *((1, row) for row in rows)))
    assert read_entity_map(path).records["entity"].to_list() == ["7", "7", "8"]
