"""Where an input is. Whatever is not on this disk is copied, and then read as a local file is."""

import glob
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, ClassVar, TypeAlias
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

from g2audit_stream.arguments import check_fields
from g2audit_stream.errors import BadInput
from g2audit_stream.formats import urls
from g2audit_stream.spelling import spelled

if TYPE_CHECKING:
    from g2audit_stream.formats.files.data import Data
    from g2audit_stream.formats.files.remote import Remote

STDIN = "-"
Folder: TypeAlias = "Path | Remote"
Location: TypeAlias = "Folder | StandardInput"


@dataclass(frozen=True, repr=False)
class Query:
    """The rows that `sql` selects from the database at `url`, a SQLAlchemy URL."""

    url: str
    sql: str

    def __post_init__(self) -> None:
        check_fields(self)
        if not is_database(self.url):
            raise BadInput("a query needs a database's URL, such as postgresql://HOST/DATABASE")
        if not self.sql.strip():
            raise BadInput(f"the query for {urls.public(self.url)} is empty")

    def __repr__(self) -> str:
        return f"Query({urls.public(self.url)!r}, ...)"


class StandardInput:
    _taken: ClassVar[WeakSet[object]] = WeakSet()
    _lock = Lock()

    def __str__(self) -> str:
        return "standard input"

    def copied(self) -> "Data":
        from g2audit_stream.formats.files.data import Data

        if sys.stdin is None or sys.stdin.isatty():
            raise BadInput("- is standard input, and nothing is piped to it")
        with self._lock:
            if sys.stdin in self._taken:
                raise BadInput("standard input can be read only once: give - for one file only")
            self._taken.add(sys.stdin)
        return Data.of(iter(partial(sys.stdin.buffer.read, 2**20), b""))


def is_database(source: str) -> bool:
    return urls.scheme_of(source) not in (None, "file", *urls.STORES, *urls.WEB)


def public_name(source: str | PathLike[str]) -> str:
    """All that may be shown or stored of it."""
    return str(StandardInput()) if source == STDIN else urls.public(str(source))


def on_disk(source: str | PathLike[str]) -> Path | None:
    if source == STDIN:
        return Path("/dev/stdin")
    if (scheme := urls.scheme_of(source)) == "file":
        return Path(unquote(urlsplit(str(source)).path))
    return None if scheme else Path(source)


def located(source: str | PathLike[str]) -> Location:
    if source == STDIN:
        return StandardInput()
    if path := on_disk(source):
        return path
    name = public_name(source)
    if not isinstance(source, str):
        raise BadInput(f"{name}: give a URL as text, since a Path changes it")
    if is_database(source):
        raise BadInput(
            f"{name}: it is no object store's URL; for a database, say what to read with "
            + spelled("--query SQL")
        )
    try:
        from g2audit_stream.formats.files.remote import Remote
    except ImportError:
        raise needs_extra(name, "cloud") from None
    return Remote.at(source)


def as_folder(place: Location) -> "Folder | None":
    with reporting(place):
        return None if isinstance(place, StandardInput) or not place.is_dir() else place


@contextmanager
def reporting(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(
            f"cannot read {error.filename or place}: {error.strerror or error}"
        ) from error


def needs_extra(name: str, extra: str) -> BadInput:
    return BadInput(f"{name}: reading it needs an extra: pip install 'g2audit-stream[{extra}]'")


def name_order(name: str) -> tuple[list[str | int], str]:
    """A key that sorts `part.2` before `part.10`."""
    pieces = re.split("([0-9]+)", name)
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], name


def matching(pattern: str) -> list[str]:
    """The paths that a shell would give. A name that exists is no pattern."""
    scheme = urls.scheme_of(pattern)
    if scheme in urls.STORES and glob.has_magic(pattern):
        place = located(pattern)
        assert not isinstance(place, Path | StandardInput)
        with reporting(place):
            found = [] if place.exists() else list(map(str, place.matching()))
    else:
        found = [] if scheme or Path(pattern).exists() else glob.glob(pattern)  # noqa: PTH207
    return sorted(found, key=name_order) or [pattern]
