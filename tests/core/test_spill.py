import os
import stat
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
import pytest

from g2audit_stream import limits
from g2audit_stream.core import spill, spill_file
from g2audit_stream.core.spill import Parts, Spool
from g2audit_stream.errors import AuditError

ROWS = pl.DataFrame(
    {"key": [f"a long key, number {n % 50}" if n % 7 else None for n in range(900)]}
)
ROWS = ROWS.with_row_index()


@pytest.fixture(autouse=True)
def _small(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "memory_bytes", 50_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def spilled(folder, fact="st_mode"):
    """That fact about each of this process's open files there."""
    links = (link for link in Path("/dev/fd").iterdir() if link.exists())
    return [getattr(link.stat(), fact) for link in links if str(folder) in os.path.realpath(link)]


@pytest.mark.parametrize("count", [1, 3, 200])
def test_each_key_is_in_one_part_with_its_rows_in_order(count):
    parts = list(Parts.of(ROWS.iter_slices(70), "key", count))
    assert pl.concat(parts).sort("index").equals(ROWS)
    assert sum(part["key"].n_unique() for part in parts) == ROWS["key"].n_unique()
    assert all(part["index"].is_sorted() for part in parts)
    others = Parts.of([ROWS.select("key").unique()], "key", count).drain()
    assert [set(part["key"]) for part in others] == [set(part["key"]) for part in parts]


@pytest.mark.parametrize("work", [0.1, 1, 50])
def test_parts_in_order_are_the_sorted_rows(work):
    rows = ROWS.with_columns(key=pl.col("index").hash().cast(str))
    parts = list(spill.in_order(Spool(rows.iter_slices(70)), "key", work))
    assert pl.concat(parts).equals(rows.sort("key"))
    assert max(map(len, parts)) < 2 * len(rows) / len(parts) + 1


def test_spilled_files_are_private_and_have_no_name(tmp_path):
    spool = Spool(ROWS.iter_slices(70))
    assert pl.concat(spool).equals(ROWS) and pl.concat(spool).equals(ROWS)
    assert (spilled(tmp_path), list(tmp_path.iterdir())) == ([stat.S_IFREG | 0o600], [])
    del spool
    assert spilled(tmp_path) == []


def test_room_that_is_given_back_is_used_again(monkeypatch, tmp_path):
    monkeypatch.setattr(spill_file, "_BLOCK", 1000)  # so that frames span blocks
    kept, parts = Spool(ROWS.iter_slices(70)), Parts.of(ROWS.iter_slices(70), "key", 3)
    [room] = spilled(tmp_path, "st_size")
    assert pl.concat(parts.drain()).sort("index").equals(ROWS)
    later = Spool(ROWS.reverse().iter_slices(70))
    assert spilled(tmp_path, "st_size")[0] < room + 1000
    assert pl.concat(later).equals(ROWS.reverse()) and pl.concat(kept).equals(ROWS)


def test_a_last_reading_gives_its_room_to_what_is_made_from_it(monkeypatch, tmp_path):
    monkeypatch.setattr(spill_file, "_BLOCK", 1000)
    first = Spool(ROWS.iter_slices(70))
    [room] = spilled(tmp_path, "st_size")
    second = Spool(first.select("key", "index").last().select("index", "key"))
    assert second.whole().equals(ROWS)
    assert spilled(tmp_path, "st_size")[0] < 1.3 * room


@pytest.mark.parametrize("rows", [10, 900])
def test_frames_that_were_read_for_the_last_time_cannot_pass_for_empty(rows):
    spool = Spool([ROWS.clear(), *ROWS.head(rows).iter_slices(70)])
    last = spool.last()
    assert (last.rows, last.whole().equals(ROWS.head(rows))) == (rows, True)
    for frames in (last, spool):
        with pytest.raises(AssertionError, match="last time"):
            frames.whole()


def test_what_fits_is_one_part_and_touches_no_disk(tmp_path):
    kept = Parts.of([ROWS], "key", spill.parts_for(1000)), Spool([ROWS.head()])
    assert (len(kept[0]), spilled(tmp_path)) == (1, [])


def test_a_folder_that_takes_nothing_is_named(tmp_path):
    tmp_path.rmdir()
    with pytest.raises(AuditError, match="TMPDIR"):
        Spool([ROWS, ROWS])


def test_a_full_disk_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(Path("/dev/full").open, "r+b"))
    with pytest.raises(AuditError, match=r"No space left.*TMPDIR"):
        Spool([ROWS, ROWS])


def test_work_in_threads_keeps_its_order_and_reads_only_two_parts_ahead():
    taken = []
    results = spill.mapped(lambda n: n * n, (taken.append(n) or n for n in range(9)))
    assert (next(results), taken) == (0, [0, 1])
    assert list(results) == [n * n for n in range(1, 9)]
    with pytest.raises(ZeroDivisionError):
        list(spill.mapped(lambda n: 1 / n, [2, 1, 0, 3]))


def test_groups_can_be_worked_on_and_dealt_by_another_key():
    size = pl.len().over("key")
    groups = Spool(ROWS.drop_nulls().iter_slices(70)).groups("key", 8)
    assert groups.count > 1
    parts = list(groups.map(lambda part: part.with_columns(size=size)).by("size"))
    assert pl.concat(parts).sort("index").equals(ROWS.drop_nulls().with_columns(size=size))
    assert sum(part["size"].n_unique() for part in parts) == 2
