"""Files of pairs of records, which are recognised so that none is read as an entity map."""

import re
from collections.abc import Sequence

_SIDES = {"l": "r", "left": "right", "ltable": "rtable", "1": "2", "a": "b", "x": "y"}
# A column names a record if its name, less the side, has one of these words or no word.
_ID_WORDS = {"id", "rid", "uid", "recordid", "uniqueid", "record", "rec", "index", "d"}
_LABEL_COLUMNS = {"clericalmatchscore", "label", "ismatch", "match", "gold"}
_SCORE_COLUMNS = {"matchprobability", "matchweight", "score", "probability", "similarity"}
# Two columns such as `idAbt,idBuy`. An entity map's columns may be named so too.
_TABLE_ID = re.compile(r"id(?!Cluster|Entity|Group|Record)[A-Z]\w*")

_NO_MAP = "not an entity map, and files of pairs are not read"
_LABELS = (
    "These are pairs of records judged to be the same or different, which say nothing of other "
    "pairs, so they cannot be turned into one"
)
_SCORED = "Cluster the pairs at a threshold, and give the clusters, with a row for every record"
_MATCHES = (
    "If it has every true link, make each connected group of records an entity, and give those, "
    "with a row for every record"
)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _id_columns(header: Sequence[str]) -> list[int]:
    """The positions of each two columns whose names differ only by a word for left and right."""
    places = {tuple(_words(name[:100])): i for i, name in enumerate(header)}
    found = []
    for words, left in places.items():
        for at, word in enumerate(words):
            stem = {*words[:at], *words[at + 1 :]}
            if word in _SIDES and (stem & _ID_WORDS or (not stem and word == "left")):
                right = places.get((*words[:at], _SIDES[word], *words[at + 1 :]))
                found += [] if right is None else [left, right]
    return found


def describe(header: Sequence[str], entity: Sequence[int] | None) -> str | None:
    """What kind of pair file this is, or None if it is none.

    `entity` is where the entity column would be read, if the header has all that a map needs.
    """
    names = ["".join(_words(name[:100])) for name in header]
    if "zismatch" in names and (entity is None or any(names[i] == "zcluster" for i in entity)):
        return f"it holds Zingg's marked pairs (z_isMatch), {_NO_MAP}. {_LABELS}"
    found = _id_columns(header)
    if entity is None and len(header) == 2 and all(map(_TABLE_ID.fullmatch, header)):
        found = [0, 1]
    if not found or (entity is not None and set(found).isdisjoint(entity)):
        return None
    named = f"({header[found[0]][:40]!r}, {header[found[1]][:40]!r})"
    if _LABEL_COLUMNS.intersection(names):
        return f"it holds labelled pairs {named}, {_NO_MAP}. {_LABELS}"
    if _SCORE_COLUMNS.intersection(names):
        return f"it holds scored pairs {named}, {_NO_MAP}. {_SCORED}"
    return f"it holds a list of matched pairs {named}, {_NO_MAP}. {_MATCHES}"
