"""Send a file to a topic as native events."""

import asyncio
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from os import PathLike

import polars as pl

from g2audit_stream.core import spill
from g2audit_stream.core.attributes import Names, parse_names
from g2audit_stream.core.events import EVENTS
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.events.body import Body, are_separate
from g2audit_stream.formats.events.decode import NATIVE, decode_bodies
from g2audit_stream.formats.events.encode import as_lists, encoded
from g2audit_stream.formats.events.given import needs_entity_map
from g2audit_stream.formats.files import markers
from g2audit_stream.formats.files.attributes import check_shown
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.contents import Contents, read_contents
from g2audit_stream.formats.files.locations import as_folder, located
from g2audit_stream.formats.files.reader import Input, MapParts, name_of, read_map_parts
from g2audit_stream.formats.files.respellings import note_float_ids
from g2audit_stream.formats.files.unpacking import Allowance
from g2audit_stream.kafka.marks import Begin, End
from g2audit_stream.kafka.producer import sending
from g2audit_stream.settings import Settings
from g2audit_stream.store.runs import check_run_name, run_name_of
from g2audit_stream.store.schema import unique

_PEEK_BYTES = 2**16
# JSON that uses an event's own field names before any of a Senzing export's.
_EVENTS = re.compile(
    rb'(\xef\xbb\xbf)?[\s\[]*\{((?!"resolved_entity").)*?"(entity_id|deleted|records)"\s*:',
    re.IGNORECASE | re.DOTALL,
)
_NAMES = re.compile(rb'"([\w ]+)"\s*:')


def publish(
    settings: Settings,
    topic: str,
    source: Input,
    *,
    columns: Columns | None = None,
    show: Names = (),
    run: str | None = None,
    create: bool = False,
    progress: Callable[[str], None] = lambda step: None,
) -> int:
    """Send events or an entity map as one run, and count the messages. A bad file sends nothing.

    If the `run` is named, the records that the file lacks then leave the side. The columns in
    `show` are sent as attributes.
    """
    name = run_name_of(name_of(source)) if run is None else check_run_name(run)
    progress(f"Reading {name_of(source)}")
    frames, records, of_pairs = _read(source, columns or Columns(), parse_names(show))
    if of_pairs and run is None:
        raise BadInput(
            f"{name_of(source)} holds pairs, so it says that every other record stands alone, and "
            "replaces the side: publish it with --run NAME"
        )
    events = takewhile(lambda rows: "event" in rows, frames)
    if run is not None and any(rows["whole"].any() for rows in events):
        raise BadInput(
            f"{name_of(source)} has whole-entity events, and a run can remove only the records of "
            "per-record ones: publish it without --run, or load an export with --newer"
        )
    # All are encoded first, since any of them may be refused.
    messages, longest = spill.Spool(), [0, 0]
    for rows in frames:
        for piece in [rows] if "event" in rows else spill.slices(rows):
            messages.add(made := encoded(piece))
            sizes = made.select(pl.all().bin.size().max().fill_null(0)).row(0)
            longest = list(map(max, longest, sizes))
    begin = Begin(id=unique(), name=name, removes=run is not None, matches_only=of_pairs)
    marks = begin, End(id=begin.id, records=records)

    def sent(count: int) -> None:
        progress(f"Sent {count:,} of {messages.rows:,}")

    async def send() -> None:
        async with sending(settings, topic, create=create) as sender:
            await sender.send_all(map(as_lists, messages), messages.rows, sum(longest), sent, marks)

    asyncio.run(send())
    return messages.rows


def _read(source: Input, columns: Columns, show: list[str]) -> tuple[spill.Frames, int, bool]:
    """The rows, their distinct records, and whether they were clustered from pairs."""
    file, of_pairs = None, False
    # Events have fixed field names, so options for columns are about an entity map.
    of_events = Columns(alone=columns.alone, keep_ids=columns.keep_ids, encoding=columns.encoding)
    place = located(source) if isinstance(source, str | PathLike) else None
    if place and columns == of_events and not as_folder(place):
        file = read_contents(place, columns, Allowance())
    if file and _holds_events(file.data.read(0, _PEEK_BYTES)):
        frames = _events(file, columns, show)
        named = spill.Spool(rows.select("record").drop_nulls().unique() for rows in frames)
        records = sum(part.n_unique() for part in named.parts("record", 4).drain())
    else:
        read = read_map_parts(file or source, columns, show=show)
        frames, records, of_pairs = _with_attributes(read), read.records.rows, read.matches_only
    check_shown(show, next(iter(frames)), name_of(source))
    note_float_ids(name_of(source), frames)
    return frames, records, of_pairs


def _holds_events(start: bytes) -> bool:
    names = [name.decode() for name in set(_NAMES.findall(start))]
    return bool(_EVENTS.match(start)) and not needs_entity_map(names)


def _with_attributes(read: MapParts) -> spill.Frames:
    if read.attributes is None:
        return read.records
    return spill.Spool(
        rows.join(values, on="record", how="left", maintain_order="left")
        for rows, values in spill.together("record", 4, read.records.last(), read.attributes.last())
    )


def _bodies(file: Contents) -> Iterator[Body]:
    lines = (line.removeprefix(BOM_UTF8) for line in file.data.stream())
    if are_separate(list(islice(filter(bytes.strip, lines), 2))):
        return (Body(piece, line) for line, piece in file.data.numbered_pieces())
    return iter([Body(file.data.read())])


def _events(file: Contents, columns: Columns, show: list[str]) -> spill.Frames:
    """A flat JSON export is also a file of events, so its markers mean what they do to `load`."""
    entity, record = pl.col("entity"), pl.col("record")
    seen, read, empty = markers.Markers(file.name, columns), spill.Spool(), EVENTS.to_frame()
    try:
        for events in decode_bodies(_bodies(file), 0, NATIVE, lambda: show):
            empty = pl.concat([empty, events.clear()], how="diagonal")
            named = pl.when(entity.ne_missing(record)).then(entity)
            read.add(seen.seen(events.with_columns(named, given=entity)))
    except BadInput as error:
        raise BadInput(f"{file.name}, {error}") from None
    meant = seen.resolved(read.map(lambda rows: pl.concat([empty, rows], how="diagonal")))
    given = pl.col("given")
    is_changed = pl.col("whole") & entity.ne_missing(pl.when(given.ne_missing(record)).then(given))
    if any(rows.select(is_changed.any()).item() for rows in meant):
        raise BadInput(
            f"{file.name}: a whole-entity event needs a real entity id; give each record that "
            "stands alone an event of its own"
        )
    entity = pl.when(given.is_not_null()).then(pl.coalesce(entity, record))
    return meant.map(lambda rows: rows.with_columns(entity).drop("given"))
