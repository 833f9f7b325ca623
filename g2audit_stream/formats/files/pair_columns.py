"""The header of a file of pairs: which columns name the two records, and what is said of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.names import first_group, listed, named, positions
from g2audit_stream.spelling import spelled

if TYPE_CHECKING:
    from g2audit_stream.formats.files.columns import Columns, Role, Roles

_SIDES = {"l": "r", "left": "right", "ltable": "rtable", "1": "2", "a": "b", "x": "y"}
# What is left of a column's name without its side. The first group that the file has decides.
_ID_STEMS = [{"uniqueid", "recordid"}, {"id", "recid", "rid", "uid", "record", "rec", "index", "d"}]
_SOURCE_STEMS = {"sourcedataset", "datasource"}
# Two columns such as `idAbt,idBuy`. An entity map's columns may be named so too.
_TABLE_ID = re.compile(r"id(?!Cluster|Entity|Group|Record)[A-Z]\w*")
_KNOWN: dict[Role, list[list[str]]] = {
    "label": [
        ["clerical_match_score", "z_isMatch"],
        ["label", "is_match", "is_duplicate", "gold", "same"],
        ["match", "matching"],
    ],
    "score": [
        ["match_probability"],
        ["match_weight"],
        ["score", "match_score", "probability", "similarity", "confidence"],
    ],
}
# Columns that only number the rows, as pandas, R and Magellan write them.
_NAMELESS = ["", "Unnamed: 0"]
_ROW_NAMES = [*_NAMELESS, "id", "index", "pair_id"]


def _words(name: str) -> tuple[str, ...]:
    found = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name[:100])
    return tuple(word.lower() for word in found)


def _twins(header: Sequence[str]) -> list[tuple[tuple[str, ...], int, int]]:
    """Each two columns whose names differ only by a word for left and right, with the rest."""
    places = {_words(name): i for i, name in enumerate(header)}
    return [
        ((*words[:at], *words[at + 1 :]) or (("id",) if word == "left" else ()), left, right)
        for words, left in places.items()
        for at, word in enumerate(words)
        if word in _SIDES
        and (right := places.get((*words[:at], _SIDES[word], *words[at + 1 :]))) is not None
    ]


def recognised_ids(header: Sequence[str], *, by_table: bool = True) -> list[tuple[int, int]]:
    """The left and right id columns, by their names alone. More than one match is ambiguous."""
    judging = positions(header, [name for groups in _KNOWN.values() for name in chain(*groups)])
    own = [i for i, name in enumerate(header) if name.strip() not in _NAMELESS and i not in judging]
    if by_table and len(own) == 2 and all(_TABLE_ID.fullmatch(header[i].strip()) for i in own):
        return [(own[0], own[1])]
    twins = _twins(header)
    for stems in _ID_STEMS:
        if found := [(left, right) for stem, left, right in twins if "".join(stem) in stems]:
            return found
    return [(left, right) for stem, left, right in twins if set(stem) & set().union(*_ID_STEMS)]


def named_ids(header: Sequence[str], columns: Columns) -> list[tuple[int, int]]:
    """The two columns that the caller named, if this file has them."""
    if not columns.pair:
        return []
    lefts, rights = (_column(header, name, columns) for name in columns.pair)
    return [(left, right) for left in lefts for right in rights if left != right]


def _column(header: Sequence[str], name: str, columns: Columns) -> list[int]:
    if columns.by_position and name.isdecimal():
        return [int(name) - 1] if 0 < int(name) <= len(header) else []
    return named(header, name)


def is_zinggs(header: Sequence[str]) -> bool:
    """Whether these are Zingg's marked pairs, which have a row for each of the two records."""
    return bool(positions(header, ["z_isMatch"]) and positions(header, ["z_cluster"]))


def is_splinks(left: str, right: str) -> bool:
    """Whether the names end as Splink's do. It adds `source_dataset` if it has several tables."""
    return (_words(left)[-1:], _words(right)[-1:]) == (("l",), ("r",))


def layout_of_ids(
    header: Sequence[str], found: list[tuple[int, int]], columns: Columns, where: str
) -> Roles:
    if len(found) > 1:
        raise BadInput(
            f"{where}: the columns of record ids are ambiguous "
            f"({listed([header[i] for two in found for i in two])}); "
            f"name two with {columns.option('pair', 'LEFT,RIGHT')}"
        )
    layout: Roles = {"left": found[0][0], "right": found[0][1]}
    for stem, left, right in _twins(header):
        if "".join(stem) in _SOURCE_STEMS:
            # The caller may have named the right column first.
            if _side_of(header[layout["left"]]) & _side_of(header[right]):
                left, right = right, left
            layout |= {"left_source": left, "right_source": right}
    return layout


def _side_of(name: str) -> set[str]:
    words = _words(name)
    return {*words[:1], *words[-1:]} & {*_SIDES, *_SIDES.values()} if words[1:] else set()


def with_judgement(header: Sequence[str], ids: Roles, columns: Columns, where: str) -> Roles:
    """Adds the label or score, and refuses pairs of another kind than the caller can use."""
    label, score = (_value(header, role, columns, where) for role in ("label", "score"))
    has_threshold = columns.threshold is not None and (score is not None or not columns.mixed)
    scored = columns.wanted == "scores" or has_threshold
    if scored and score is not None:
        return ids | {"score": score}
    if label is not None and (columns.wanted == "labels" or (columns.match_list and not scored)):
        return ids | {"label": label}
    if label is not None:
        raise BadInput(
            f"{where}: it holds labelled pairs ({listed([header[label]])}), which say nothing of "
            "other pairs, and so make no entities; give it as " + spelled("--labels")
        )
    if scored:
        raise BadInput(
            f"{where}: no column of scores among {listed(header)}; "
            f"name it with {columns.option('score')}"
        )
    if columns.wanted == "labels":
        raise BadInput(
            f"{where}: no column of labels among {listed(header)}; "
            f"name it with {columns.option('label')}"
        )
    if columns.match_list or not (others := _unexplained(header, ids)):
        return ids
    threshold = columns.option("threshold", "X")
    if score is not None:
        raise BadInput(
            f"{where}: it holds scored pairs ({listed([header[score]])}); "
            f"give {threshold} to cluster them, which `sweep` helps to choose"
        )
    raise BadInput(
        f"{where}: it holds pairs, and {listed(others)} may say that some are no match; if every "
        f"row is a match, give {columns.option('match_list')}; for a score, give "
        f"{columns.option('score')} and {threshold}"
    )


def _value(header: Sequence[str], role: Role, columns: Columns, where: str) -> int | None:
    name, other = (columns.label, columns.score)[:: 1 if role == "label" else -1]
    if name is not None:
        if not (found := _column(header, name, columns)):
            raise BadInput(f"{where}: no column {name!r} among {listed(header)}")
    else:
        taken = [] if other is None else _column(header, other, columns)
        found = first_group(header, _KNOWN[role], taken)
    is_read = (role == "label") == (columns.wanted == "labels")
    if found[1:] and is_read:
        raise BadInput(
            f"{where}: the {role} column is ambiguous ({listed([header[i] for i in found])}); "
            f"name one with {columns.option(role)}"
        )
    return found[0] if found else None


def _unexplained(header: Sequence[str], ids: Roles) -> list[str]:
    """The columns that describe the pair, and not one of its records. Any could be a verdict."""
    sides = {side for i in ids.values() for side in _side_of(header[i])}
    known = {*ids.values(), *positions(header, _ROW_NAMES)}
    return [name for i, name in enumerate(header) if i not in known and not _side_of(name) & sides]
