"""A file's bytes, which may be too many to hold. They are read, never mapped."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from typing import IO, Any, Self
from weakref import finalize

from g2audit_stream.core import spill, spill_file


class _Owner:
    """Closes the file when the last `Data` of it has gone."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        finalize(self, _close, file)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # a full disk has been reported already
        file.close()


class Data:
    """A stretch of an open binary file that can seek. One thread uses it at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._owner, self._start, self.size = _Owner(file), 0, file.seek(0, io.SEEK_END)

    @classmethod
    def of(cls, pieces: Iterable[bytes]) -> Self:
        """In memory if they are few, or else in a private file with no name."""
        owner = _Owner(io.BytesIO())
        for piece in pieces:
            with spill_file.writing():
                held = owner.file
                if isinstance(held, io.BytesIO) and held.tell() > spill.piece_bytes():
                    piece = held.getvalue() + piece
                    owner = _Owner(tempfile.TemporaryFile())  # noqa: SIM115
                owner.file.write(piece)
                owner.file.flush()
        data = cls(io.BytesIO())
        data._owner, data.size = owner, owner.file.tell()
        return data

    @classmethod
    def opened(cls, file: IO[bytes]) -> Self:
        """Takes the file over. One that cannot seek, such as a pipe, is copied."""
        if file.seekable():
            return cls(file)
        with file:
            return cls.of(iter(partial(file.read, spill.piece_bytes()), b""))

    @property
    def file(self) -> IO[bytes]:
        """The whole file, for a library that reads it by itself."""
        self._owner.file.seek(0)
        return self._owner.file

    def read(self, start: int = 0, length: int | None = None) -> bytes:
        if not 0 <= start < self.size:
            return b""
        self._owner.file.seek(self._start + start)
        left = self.size - start
        return self._owner.file.read(left if length is None else min(length, left))

    def cut(self, start: int, stop: int | None = None) -> Self:
        part = copy(self)
        part._start, part.size = self._start + start, (self.size if stop is None else stop) - start
        return part

    def stream(self) -> io.BufferedReader:
        """A reader with a position of its own."""
        return io.BufferedReader(_Stream(self), 2**16)

    def blocks(self) -> Iterator[bytes]:
        step = min(spill.piece_bytes(), 2**18)  # which stays in the cache
        return (self.read(start, step) for start in range(0, self.size, step))

    def piece_end(self, start: int = 0) -> int:
        """Where a piece of whole lines ends, if it begins here."""
        stream = self.stream()
        stream.seek(min(start + spill.piece_bytes(), self.size))
        stream.readline()
        return stream.tell()

    def pieces(self) -> Iterator[bytes]:
        """The bytes in pieces of whole lines."""
        start = 0
        while start < self.size:
            end = self.piece_end(start)
            yield self.read(start, end - start)
            start = end

    def numbered_pieces(self) -> Iterator[tuple[int, bytes]]:
        """Each piece, with the number of its first line."""
        line = 1
        for piece in self.pieces():
            yield line, piece
            line += piece.count(b"\n")

    def has(self, text: bytes) -> bool:
        """Whether the bytes contain `text`, which must not span lines."""
        return any(text in piece for piece in self.pieces())


class _Stream(io.RawIOBase):
    def __init__(self, data: Data) -> None:
        self._data, self._at = data, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._data.size)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        piece = self._data.read(self._at, len(buffer))
        buffer[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)
