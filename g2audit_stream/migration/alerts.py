"""Rewrite the alert rules' memory, as format 1 kept it, in today's shape."""

from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import TypeAdapter

from g2audit_stream.alerts.activity import Activity, combined
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import Head, unique
from g2audit_stream.store.tables import Tables

Json = dict[str, Any]

_ACTIVITY = TypeAdapter(Activity)
_FALL = 0.02  # a rule's definition leaves out its defaults


def upgrade(old: Tables) -> Iterator[Command]:
    """The new token also fails any look that an earlier release's worker has in flight."""
    keys, log = AlertKeys(old.keys), old.keys.of("activity")
    stored, entries = old.connection.pipeline([("GET", keys.memory), ("XRANGE", log, "-", "+")])
    yield from (("SET", keys.token, unique()), ("UNLINK", log))
    if stored:
        memory = _memory(orjson.loads(stored), old.head)
        # The commits that no rule had read join the slice that is filling.
        for entry, (*_, generation, _, activity) in entries:
            if generation.decode() == old.head.generation:
                now, latest = int(entry.partition(b"-")[0]), orjson.loads(activity)
                filling = memory["filling"] or {"start": now, "activity": None}
                memory["filling"] = {
                    **filling,
                    "end": now,
                    "activity": _and(filling["activity"], latest),
                }
                memory["unseen"] = _and(memory["unseen"], latest)
        yield ("SET", keys.memory, orjson.dumps(memory, default=tuple))


def _and(earlier: object, later: object) -> Activity:
    return combined([_ACTIVITY.validate_python(each) for each in (earlier, later) if each])


def _memory(memory: Json, head: Head) -> Json:
    tracks = memory["tracks"]
    # Format 1's memory names no generations, so times must show if a side was loaded since.
    marks = [track["mark"]["time"] for track in tracks.values() if track["mark"]]
    looked = max([memory["settled_at"], *marks, *(track["since"] for track in tracks.values())])
    prior, newer = (
        side.generation if (side.loaded_at or 0) <= looked else ""
        for side in (head.sides["prior"], head.sides["newer"])
    )
    return {
        **memory,
        "baseline": prior,
        "newer": newer,
        "sequence": head.sequence,
        "jumped": memory["overflowed"],
        "states": {name: _state(t, memory["definitions"][name]) for name, t in tracks.items()},
    }


def _state(track: Json, definition: str) -> Json:
    mark, breach = track["mark"], track["breach"]
    reference, scale = None, 1
    if mark and '"kind":"fall"' in definition:
        value, shared, rule = mark["value"], mark["shared"], orjson.loads(definition)
        # A deep gap that was excused as too narrow must grow before it counts as a fall.
        is_deep = value - mark["last"] >= rule.get("by", _FALL)
        is_excused = is_deep and not breach and rule["score"] != "coverage"
        lenient = mark["last"] if is_excused else value
        # Its pairs were not kept, so its records stand for them.
        reference = (value, lenient, (1 - value) * shared, shared, shared, 3 * shared)
        scale = max(1, shared)  # a fall's peak was in records
    if breach:
        breach = _breach(breach, definition) | {
            "reference": reference,
            "peak": breach["peak"] / scale,
        }
    return {
        **track,
        "definition": definition,
        "mark": None if '"kind":"lag"' in definition else mark,
        "references": [reference] if reference else [],
        "breach": breach,
        "is_open": bool(breach),
        "known_peak": track["told_peak"] / scale,
        "known_at": track["told_at"],
        "untold": not track["told_at"],
    }


def _breach(breach: Json, definition: str) -> Json:
    evidence, course = breach["evidence"], breach["course"]
    unjudged = '"kind":"unjudged_shift"' in definition
    suspects = [
        ("unjudged" if unjudged else each["side"], each["entity_id"], each["match_key"] or "")
        for each in evidence["entities"]
    ]
    blame = {**evidence, "suspects": suspects}
    if not course:
        return {**breach, "blame": blame}
    before, most = course["pairs"]
    return {
        **breach,
        # The incident keeps its own figures from before. Only the wrong pairs are needed here.
        "before": (0, 0, before, before, 0),
        "burst": {**course, "damage": most - before, "wrong_pairs": most, "lately": blame},
    }
