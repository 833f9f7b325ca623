"""Read the rules' memory as storage format 1 kept it.

This is apart from the audit's migration, since a worker of that release may write it once more.
"""

from typing import Any

from g2audit_stream.store.head import Head

Json = dict[str, Any]


def upgraded(memory: Json, head: Head) -> Json:
    """The fields of a Memory. One that is in the present format is left as it is."""
    if "tracks" not in memory:
        return memory
    tracks = memory["tracks"]
    # It does not name its sides. A rule's times show whether one was loaded since it looked.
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
        reference = (mark["value"], mark["value"], 0, mark["shared"], 3 * mark["shared"])
        scale = max(1, mark["shared"])  # a fall's peak was in records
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
