"""A log of what recent commits did, which the alert rules read and clear."""

from functools import cache
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter

from g2audit_stream.core.activity import Activity, summarise
from g2audit_stream.core.assign import Moves
from g2audit_stream.core.sides import Side
from g2audit_stream.core.tally import Tally
from g2audit_stream.store.head import Head
from g2audit_stream.store.keys import Keys
from g2audit_stream.store.redis.pinned import Command, PinnedConnection

COMMITS = 1000


class Unread(NamedTuple):
    commits: list[Activity]
    overflowed: bool  # older commits may have been dropped while nobody was reading
    clear: list[Command]  # takes them out of the log


def note(keys: Keys, head: Head, side: Side, moves: Moves, tally: Tally) -> list[Command]:
    activity = orjson.dumps(summarise(side, moves, tally, head.totals), default=tuple)
    entry = ("sequence", head.sequence, "generation", head.generation, "activity", activity)
    return [("XADD", keys.of("activity"), "MAXLEN", COMMITS, "*", *entry)]


def unread(connection: PinnedConnection, keys: Keys, head: Head, until: int, after: int) -> Unread:
    """The commits since a side was last loaded, from sequence `after` up to `until`."""
    key = keys.of("activity")
    loaded_at = max(side.loaded_at or 0 for side in (head.baseline, head.sides["newer"]))
    entries = connection.call("XRANGE", key, "-", "+")
    commits, read = [], []
    for entry, (_, sequence, _, generation, _, activity) in entries:
        if int(sequence) <= until:
            read.append(entry)
            # A repair begins a generation with the same sides. An entry's id begins with its time.
            same_sides = (
                generation.decode() == head.generation or int(entry.split(b"-")[0]) > loaded_at
            )
            if same_sides and int(sequence) > after:
                commits.append(_adapter().validate_json(activity))
    clear: list[Command] = (
        [("XTRIM", key, "MINID", read[-1]), ("XDEL", key, read[-1])] if read else []
    )
    return Unread(commits, len(entries) >= COMMITS, clear)


@cache
def _adapter() -> TypeAdapter[Activity]:
    return TypeAdapter(Activity)
