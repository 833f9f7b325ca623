"""How a file is to be read, and which of its columns say what."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from g2audit_stream.arguments import check_fields
from g2audit_stream.core.names import ATTRIBUTE
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files import pair_columns
from g2audit_stream.formats.files.names import first_group, listed, named, positions

MapRole = Literal["entity", "record", "data_source", "match_key", "related_entity", "drawn"]
Role = Literal[MapRole, "left", "right", "left_source", "right_source", "label", "score"]
ID_ROLES: tuple[Role, ...] = ("entity", "record", "left", "right")
# The position of each role's column, and of each attribute's under ATTRIBUTE and its name.
Roles = dict[str, int]

# The flag of each field of Columns.
FLAGS = {
    "entity": "entity-column",
    "record": "record-column",
    "data_source": "data-source-column",
    "match_key": "match-key-column",
    "constant_data_source": "data-source",
    "alone": "alone",
    "keep_ids": "keep-id",
    "encoding": "encoding",
    "row_ids": "row-ids",
    "pair": "pair-columns",
    "pair_sources": "pair-sources",
    "one_table": "one-table",
    "match_list": "match-list",
    "label": "label-column",
    "score": "score-column",
    "threshold": "threshold",
}
# In `compare`, these fields also have a flag for both sides at once.
FOR_BOTH_SIDES = ("alone", "encoding", "row_ids", "pair", "pair_sources", "one_table")


@dataclass(frozen=True)
class Columns:
    """What a file or data frame does not say of itself: its columns, and how to read them.

    Usual names, such as `CLUSTER_ID` and `RECORD_ID`, are recognised without this.

        entity, record, data_source, match_key: the names of an entity map's columns.
        constant_data_source: the data source of every record, in place of a column.
        alone: entity ids that mean "stands alone". Those in `keep_ids` only look as if they did.
        encoding: of a text file. row_ids: each record's id is the number of its row, from 1.
        pair: the two columns of record ids in pairs, or their numbers if there is no header.
        pair_sources: the data source of each of those columns.
        one_table: an id is the same record in both of those columns.
        match_list: every pair is a match. label, score: the columns that say so otherwise.
        threshold: scored pairs are matches from this score up.
    """

    entity: str | None = None
    record: str | None = None
    data_source: str | None = None
    match_key: str | None = None
    constant_data_source: str | None = None
    alone: Sequence[str] = ()
    keep_ids: Sequence[str] = ()
    encoding: str | None = None
    row_ids: bool = False
    pair: Sequence[str] = ()
    pair_sources: Sequence[str] = ()
    one_table: bool = False
    match_list: bool = False
    label: str | None = None
    score: str | None = None
    threshold: float | None = None
    # The reader sets these two: the columns that are attributes, and what the file is read for.
    show: Sequence[str] = field(default=(), repr=False, compare=False)
    wanted: Literal["side", "labels", "scores", "attributes"] = field(
        default="side", repr=False, compare=False
    )
    # Several runs are read with these columns, so the threshold is only for those with scores.
    mixed: bool = field(default=False, repr=False, compare=False, kw_only=True)
    # How the command's flags for this file begin, such as `--prior-`. None for a Python caller.
    flag_prefix: str | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        some = str | int | Sequence[str | int]
        check_fields(self, alone=some, keep_ids=some, pair=some | None, pair_sources=some | None)
        for name in ("alone", "keep_ids"):
            given = getattr(self, name)
            texts = [given] if isinstance(given, str | int) else given
            object.__setattr__(self, name, tuple(str(text).strip() for text in texts))
        if self.data_source is not None and self.constant_data_source is not None:
            raise self._not_both(self.option("data_source"), self.option("constant_data_source"))
        if self.record is not None and self.row_ids:
            raise self._not_both(self.option("record"), self.option("row_ids"))
        for text in set(self.alone) & set(self.keep_ids):
            raise self._not_both(self.option("alone", text), self.option("keep_ids", text))

        self._check_pairs()

    def _check_pairs(self) -> None:
        for name in ("pair", "pair_sources"):
            given = getattr(self, name) or ()
            texts = str(given).split(",") if isinstance(given, str | int) else given
            two = tuple(str(text).strip() for text in texts)
            if two and (len(two) != 2 or not all(two) or two[0].upper() == two[1].upper()):
                raise BadInput(f"give two different names, as in {self.option(name, 'LEFT,RIGHT')}")
            object.__setattr__(self, name, two)
        for one in ("one_table", "constant_data_source"):
            if self.pair_sources and getattr(self, one):
                raise self._not_both(self.option(one), self.option("pair_sources", "A,B"))
        if self.threshold is not None and math.isnan(self.threshold):
            raise BadInput("the threshold is not a number")
        if self.threshold is not None and self.match_list:
            raise self._not_both(self.option("threshold", "X"), self.option("match_list"))

    @staticmethod
    def _not_both(one: str, other: str) -> BadInput:
        return BadInput(f"give {one} or {other}, not both")

    def option(self, name: str, value: str = "NAME") -> str:
        """A field with its value, as this caller would type it."""
        is_switch = isinstance(getattr(self, name), bool)
        if self.flag_prefix is None:
            typed = {"alone": repr([value]), "keep_ids": repr([value]), "threshold": value}
            return f"Columns({name}={is_switch or typed.get(name, repr(value))})"
        # Row numbers are for both sides, and the newer side's threshold is the usual one.
        is_plain = name == "row_ids" or (name, self.flag_prefix) == ("threshold", "--newer-")
        flag = f"{'--' if is_plain else self.flag_prefix}{FLAGS[name]}"
        return flag if is_switch else f"{flag} {shlex.quote(value)}"

    def for_both_sides(self, name: str) -> str:
        """A remark on the flag that `compare` has for both of its files."""
        return "" if self.flag_prefix in (None, "--") else f" (--{FLAGS[name]} is for both sides)"

    @property
    def by_position(self) -> bool:
        """The pairs' columns are given by number, so the file needs no header."""
        return bool(self.pair) and all(re.fullmatch("[1-9][0-9]{0,3}", n) for n in self.pair)

    @property
    def required(self) -> tuple[Role, ...]:
        record: tuple[Role, ...] = () if self.row_ids else ("record",)
        return record if self.wanted == "attributes" else ("entity", *record)


# Of each role's groups, the first that the file has decides. Two names of one group are ambiguous.
_KNOWN: dict[Role, list[list[str]]] = {
    "entity": [
        ["RESOLVED_ENTITY_ID"],
        ["ENTITY_ID", "CLUSTER_ID", "z_cluster", "ZINGG_ID", "MatchID"],
        ["cluster"],
    ],
    "record": [["RECORD_ID", "unique_id"], ["id", "rec_id"]],
    "data_source": [
        ["DATA_SOURCE"],
        ["source_dataset", "z_zsource", "z_source", "source file", "InputSourceARN"],
    ],
    "match_key": [["MATCH_KEY"], ["MatchRule"], ["SCORE"]],
    "related_entity": [["RELATED_ENTITY_ID"]],
    "drawn": [["DRAWN"]],
}
# Title rows may stand above the header.
HEADER_SEARCH_ROWS = 50


def _named(columns: Columns) -> dict[Role, str]:
    names: dict[Role, str | None] = {
        "entity": columns.entity,
        "record": columns.record,
        "data_source": columns.data_source,
        "match_key": columns.match_key,
    }
    return {role: name for role, name in names.items() if name is not None}


def candidates(header: Sequence[str], columns: Columns) -> dict[Role, list[int]]:
    found = {role: named(header, name) for role, name in _named(columns).items()}
    taken = {i for places in found.values() for i in places}
    for role, groups in _KNOWN.items():
        if role not in found:
            found[role] = first_group(header, groups, taken)
    if columns.constant_data_source is not None:
        found["data_source"] = []
    if columns.row_ids:
        found["record"] = []
    if columns.wanted == "attributes":
        found |= {role: [] for role in found.keys() - {"record", "data_source"}}
    return found


def _shown(header: Sequence[str], columns: Columns) -> Roles:
    """The attributes' columns. A missing one is no error here, as a JSON object may lack it."""
    found = {ATTRIBUTE + name: named(header, name) for name in columns.show}
    return {name: places[0] for name, places in found.items() if places}


def is_header(cells: Sequence[str], columns: Columns) -> bool:
    found = candidates(cells, columns)
    if columns.wanted == "attributes":
        return bool(_shown(cells, columns) if columns.row_ids else found["record"])
    return bool(
        all(found[role] for role in columns.required)
        or pair_columns.recognised_ids(cells)
        or (not columns.by_position and pair_columns.named_ids(cells, columns))
    )


def layout_of(header: Sequence[str], columns: Columns, where: str) -> Roles:
    """The columns of an entity map, or of pairs."""
    found = candidates(header, columns)
    is_map = all(found[role] for role in columns.required)
    if columns.wanted == "attributes":
        return _one_each(header, found, columns, where) | _shown(header, columns)
    # An entity map may also have two columns that look like a pair, but its entity is neither.
    entity = set(found["entity"] if is_map and columns.wanted == "side" else range(len(header)))
    given = [] if is_map and columns.by_position else pair_columns.named_ids(header, columns)
    is_named = is_map and columns.entity is not None and columns.record is not None
    ids = pair_columns.recognised_ids(header, by_table=not is_named)
    if given or any(entity.intersection(two) for two in ids):
        if columns.row_ids:
            raise BadInput(
                f"{where}: it holds pairs, whose rows are not records; "
                f"leave out {columns.option('row_ids')}"
            )
        layout = pair_columns.layout_of_ids(header, given or ids, columns, where)
    elif pair_columns.is_zinggs(header) and entity.intersection(positions(header, ["z_cluster"])):
        if not found["record"] and columns.record is None:
            raise BadInput(
                f"{where}: it holds Zingg's marked pairs; name the column of record ids, "
                f"among {listed(header)}, with {columns.option('record')}"
            )
        found = {role: found[role] for role in ("record", "data_source")}
        found["entity"] = positions(header, ["z_cluster"])
        layout = _one_each(header, found, columns, where)
    elif is_map or (columns.wanted == "side" and columns.threshold is None):
        return _one_each(header, found, columns, where) | _shown(header, columns)
    else:
        raise BadInput(
            f"{where}: no two columns of record ids among {listed(header)}; "
            f"{_naming_pairs(columns)}"
        )
    return pair_columns.with_judgement(header, layout, columns, where)


def _one_each(
    header: Sequence[str], found: dict[Role, list[int]], columns: Columns, where: str
) -> Roles:
    given = _named(columns)
    if columns.show and not any(found.values()) and not _shown(header, columns):
        # This may be a row of values, so it is not quoted.
        raise BadInput(f"{where}: no header names the record ids, or {listed(columns.show)}")
    layout: Roles = {}
    for role, places in found.items():
        if len(places) > 1:
            raise BadInput(
                f"{where}: the {role.replace('_', ' ')} column is ambiguous "
                f"({listed([header[i] for i in places])}); remove one"
                + (f", or name one with {columns.option(role)}" if role in FLAGS else "")
            )
        if places:
            layout[role] = places[0]
        elif role in given:
            raise BadInput(f"{where}: no column {given[role]!r} among {listed(header)}")
        elif role in columns.required:
            raise BadInput(f"{where}: {_missing(role, header, columns)}")
    return layout


def _naming_pairs(columns: Columns) -> str:
    return (
        f"give {columns.option('pair', 'LEFT,RIGHT')}, "
        f"or {columns.option('pair', '1,2')} if there is no header"
    )


def _missing(role: Role, header: Sequence[str], columns: Columns) -> str:
    if role == "record":
        return (
            f"no record column among {listed(header)}; name it with {columns.option(role)}, or, if "
            f"both sides list the same records in the same order, give {columns.option('row_ids')}"
        )
    # Naming or heading the columns of a list of pairs would give a wrong result.
    condition = "if each row is one record with its entity"
    pairs = f"If each row is a pair of records, {_naming_pairs(columns)}"
    numbers = [bool(re.fullmatch(r"\W*\d[\d\W]*", cell)) for cell in header]
    if any(numbers[:1]) or 2 * sum(numbers) > len(numbers):
        return (
            f"there seems to be no header, only rows such as {listed(header)}; {condition}, "
            f"add one that has CLUSTER_ID and RECORD_ID (Spark writes its own with header=true). "
            f"{pairs}"
        )
    return (
        f"no entity column among {listed(header)}; {condition}, "
        f"name the column with {columns.option(role)}. {pairs}"
    )
