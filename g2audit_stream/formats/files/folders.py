"""The part files of a folder, as Spark and its relatives write them."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.columns import Columns, candidates
from g2audit_stream.formats.files.locations import Folder, name_order
from g2audit_stream.formats.files.names import listed

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_delta(folder: Folder) -> bool:
    return (folder / "_delta_log").exists()


def parts_of(folder: Folder, columns: Columns) -> list[tuple[Folder, Columns]]:
    """Each file, with how to read it: a folder such as `source_dataset=crm` gives a data source."""
    root = folder.resolve()
    while "=" in root.name:
        root = root.parent
    # Such a table keeps the files of its earlier versions beside the present ones.
    if is_delta(root):
        raise BadInput(f"{folder}: it is a part of a Delta table; give the whole table, {root}")
    if (root / ".hoodie").exists():
        raise BadInput(
            f"{folder}: it is in the Hudi table format, which also keeps replaced and "
            "deleted rows; export the table to Parquet or CSV"
        )
    if (folder / "_temporary").is_dir():
        raise BadInput(f"{folder}: it holds _temporary, so the job that writes it has not finished")
    return list(_walk(folder, columns))


def _walk(folder: Folder, columns: Columns) -> Iterator[tuple[Folder, Columns]]:
    # Spark and Hadoop leave `_SUCCESS` and `.part-0.crc` beside the parts.
    paths: list[Folder] = [
        each for each in folder.iterdir() if not each.name.startswith((".", "_"))
    ]
    paths.sort(key=lambda path: name_order(path.name))
    if others := [path.name for path in paths if path.is_dir() and "=" not in path.name]:
        raise BadInput(
            f"{folder} holds folders ({listed(others)}); give the one that has the part files"
        )
    for path in paths:
        if path.is_dir():
            yield from _walk(path, _within(path, columns))
        else:
            yield path, columns


def _within(partition: Folder, columns: Columns) -> Columns:
    key, value = map(unquote, partition.name.split("=", 1))
    found = candidates([key], columns)
    if found["entity"] or found["record"]:
        raise BadInput(
            f"{partition.parent}: it is partitioned by {key!r}, so its files lack that column; "
            "write it without those partitions"
        )
    if not found["data_source"]:
        return columns
    source = "" if value == _NULL_PARTITION else value
    return replace(columns, data_source=None, constant_data_source=source)
