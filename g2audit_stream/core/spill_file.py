"""Frames in a temporary file. It has no name, so it is private, and gone however we end."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate, groupby, pairwise
from threading import Lock
from typing import IO
from weakref import finalize

import polars as pl

from g2audit_stream.errors import AuditError

# The newest format would write all the text of the frame that one was cut from.
_FORMAT = pl.CompatLevel.oldest()
_NO_BLANKS = pl.Schema()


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


class SpillFile:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock = Lock()
        self._blanks: dict[int, pl.Schema] = {}  # by where a piece starts

    def write(self, frame: pl.DataFrame, lengths: Iterable[int]) -> list[tuple[int, int]]:
        """Write the frame as pieces of so many rows. Gives each one's start and size."""
        # A column of nothing but nulls would take as much room as a full one.
        blanks = pl.Schema({c.name: c.dtype for c in frame if 0 < c.null_count() == len(c)})
        frame = frame.with_columns(**dict.fromkeys(blanks))
        pieces = [packed(frame[a:b]) for a, b in pairwise(accumulate(lengths, initial=0))]
        with writing(), self._lock:
            if not self._file:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                finalize(self, _discard, self._file)
            sizes = list(map(len, pieces))
            places = list(zip(accumulate(sizes, initial=self._file.tell()), sizes, strict=False))
            self._file.writelines(pieces)
            self._file.flush()
            self._blanks |= {start: blanks for start, _ in places if blanks}
            return places

    def read(self, places: Iterable[tuple[int, int]]) -> Iterator[pl.DataFrame]:
        """The pieces, with neighbours joined."""
        for blanks, own in groupby(places, lambda place: self._blanks.get(place[0], _NO_BLANKS)):
            assert self._file
            pieces = (os.pread(self._file.fileno(), size, start) for start, size in own)
            frame = pl.concat(map(pl.read_ipc_stream, pieces))
            yield frame.with_columns(**{name: pl.lit(None, kind) for name, kind in blanks.items()})
