"""Frames in one temporary file. It has no name, so it is private, and gone however we end."""

import os
import tempfile
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate, count, groupby, pairwise
from math import inf
from threading import Lock
from typing import IO
from weakref import WeakValueDictionary, finalize

import polars as pl

from g2audit_stream.errors import AuditError

# The newest format would write all the text of the frame that one was cut from.
_FORMAT = pl.CompatLevel.oldest()
_BLOCK = 2**20


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AuditError(
            f"cannot spill to {tempfile.gettempdir()}: {error.strerror or error}. "
            "Set TMPDIR to a folder with room, or raise the memory limit"
        ) from None


def packed(frame: pl.DataFrame) -> bytes:
    """For `pl.read_ipc_stream`."""
    return frame.write_ipc_stream(None, compat_level=_FORMAT).getvalue()


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries again to write what a full disk has refused
        file.close()


class _Disk:
    """The one real file, which closes with its last user.

    Blocks that are given back are used first. That saves room, and the kernel's new pages for a
    file can cost more than all our work on the rows.
    """

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.lock, self.free, self._fresh = Lock(), deque[int](), count()
        finalize(self, _discard, self.file)

    def take_block(self) -> int:
        return self.free.pop() if self.free else next(self._fresh)


_disks, _opening = WeakValueDictionary[str, _Disk](), Lock()  # by folder


class SpillFile:
    """Frames in their order. It takes blocks of the real file, until it is dropped."""

    _disk: _Disk

    def __init__(self) -> None:
        self._blocks, self._given_back, self._ends = array("q"), 0, array("q", [0])
        self._blanks: list[pl.Schema] = []  # each frame's columns of nothing but nulls

    def __len__(self) -> int:
        return len(self._blanks)

    def add(self, frame: pl.DataFrame) -> None:
        self.deal(frame, [self], [len(frame)])

    @staticmethod
    def deal(frame: pl.DataFrame, files: Iterable["SpillFile"], lengths: Iterable[int]) -> None:
        """Add so many of the frame's next rows to each file."""
        # A column of nulls would take as much room as a full one.
        blanks = pl.Schema({c.name: c.dtype for c in frame if 0 < c.null_count() == len(c)})
        frame = frame.with_columns(**dict.fromkeys(blanks))
        bounds = pairwise(accumulate(lengths, initial=0))
        for file, (start, end) in zip(files, bounds, strict=True):
            with writing():
                file._write(memoryview(packed(frame[start:end])))
            file._blanks.append(blanks)

    def frames(self, size: float = inf) -> Iterator[pl.DataFrame]:
        """The frames, with neighbours joined up to about `size` bytes."""
        places = groupby(range(len(self)), lambda at: (self._blanks[at], self._ends[at] // size))
        for (blanks, _), own in places:
            frame = pl.concat(pl.read_ipc_stream(self._read(at)) for at in own)
            yield frame.with_columns(**{name: pl.lit(None, kind) for name, kind in blanks.items()})

    def drain(self) -> Iterator[pl.DataFrame]:
        """Read each frame for the last time, and give back the blocks that are behind it."""
        for frame, end in zip(self.frames(1), self._ends[1:], strict=True):
            passed = end // _BLOCK - self._given_back
            self._disk.free.extend(self._blocks[:passed])
            del self._blocks[:passed]
            self._given_back += passed
            yield frame

    def _write(self, data: memoryview) -> None:
        if not self._blocks:
            with _opening:
                folder = tempfile.gettempdir()
                self._disk = _disks[folder] = _disks.get(folder) or _Disk()
            finalize(self, self._disk.free.extend, self._blocks)
        disk, start = self._disk, self._ends[-1]
        with disk.lock:
            while len(self._blocks) * _BLOCK < start + len(data):
                self._blocks.append(disk.take_block())
            self._ends.append(start + len(data))
            for place, length in self._spans(len(self)):
                disk.file.seek(place)
                disk.file.write(data[:length])
                data = data[length:]
            disk.file.flush()

    def _read(self, frame: int) -> bytes:
        file = self._disk.file.fileno()
        return b"".join(os.pread(file, length, place) for place, length in self._spans(frame))

    def _spans(self, frame: int) -> Iterator[tuple[int, int]]:
        """Where a frame's bytes are in the real file."""
        start, end = self._ends[frame : frame + 2]
        while start < end:
            block, within = divmod(start, _BLOCK)
            place = self._blocks[block - self._given_back] * _BLOCK + within
            yield place, min(end - start, _BLOCK - within)
            start += _BLOCK - within
