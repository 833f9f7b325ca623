"""How a file is to be read, and which of its columns say what."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files import pairs

Role = Literal["entity", "record", "data_source", "match_key", "related_entity", "drawn"]
# The position of each role's column.
Roles = dict[Role, int]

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
}
# In `compare`, these fields also have a flag for both sides at once.
FOR_BOTH_SIDES = ("alone", "encoding", "row_ids")


@dataclass(frozen=True)
class Columns:
    """What a file does not say of itself: the names of its columns, and how to read their cells."""

    entity: str | None = None
    record: str | None = None
    data_source: str | None = None
    match_key: str | None = None
    # The data source of every record, in place of a column.
    constant_data_source: str | None = None
    # Entity ids that mean "stands alone", and those that only look as if they did.
    alone: Sequence[str] = ()
    keep_ids: Sequence[str] = ()
    encoding: str | None = None
    # Each record's id is the number of its row, from 1.
    row_ids: bool = False
    # How the command's flags for this file begin, such as `--prior-`. None for a Python caller.
    flag_prefix: str | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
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

    @staticmethod
    def _not_both(one: str, other: str) -> BadInput:
        return BadInput(f"give {one} or {other}, not both")

    def option(self, name: str, value: str = "NAME") -> str:
        """A field with its value, as this caller would type it."""
        if self.flag_prefix is None:
            typed = {"row_ids": True, "alone": [value], "keep_ids": [value]}.get(name, value)
            return f"Columns({name}={typed!r})"
        if name == "row_ids":
            return f"--{FLAGS[name]}"
        return f"{self.flag_prefix}{FLAGS[name]} {shlex.quote(value)}"

    def for_both_sides(self, name: str) -> str:
        """A remark on the flag that `compare` has for both of its files."""
        return "" if self.flag_prefix in (None, "--") else f" (--{FLAGS[name]} is for both sides)"

    @property
    def required(self) -> tuple[Role, ...]:
        return ("entity",) if self.row_ids else ("entity", "record")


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


def _fold(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _named(columns: Columns) -> dict[Role, str]:
    names: dict[Role, str | None] = {
        "entity": columns.entity,
        "record": columns.record,
        "data_source": columns.data_source,
        "match_key": columns.match_key,
    }
    return {role: name for role, name in names.items() if name is not None}


def candidates(header: Sequence[str], columns: Columns) -> dict[Role, list[int]]:
    folded = [_fold(name) for name in header]

    def positions(names: list[str]) -> list[int]:
        wanted = {_fold(name) for name in names}
        return [i for i, name in enumerate(folded) if name in wanted]

    found = {
        role: [i for i, cell in enumerate(header) if cell == name] or positions([name])
        for role, name in _named(columns).items()
    }
    taken = {i for places in found.values() for i in places}
    for role, groups in _KNOWN.items():
        if role not in found:
            free = ([i for i in positions(group) if i not in taken] for group in groups)
            found[role] = next(filter(None, free), [])
    if columns.constant_data_source is not None:
        found["data_source"] = []
    if columns.row_ids:
        found["record"] = []
    return found


def is_header(cells: Sequence[str], columns: Columns) -> bool:
    found = candidates(cells, columns)
    return all(found[role] for role in columns.required)


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + (", ..." if names[12:] else "")


def layout_of(header: Sequence[str], columns: Columns, where: str) -> Roles:
    named, found = _named(columns), candidates(header, columns)
    complete = all(found[role] for role in columns.required)
    if kind := pairs.describe(header, found["entity"] if complete else None):
        raise BadInput(f"{where}: {kind}")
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
        elif role in named:
            raise BadInput(f"{where}: no column {named[role]!r} among {listed(header)}")
        elif role in columns.required:
            raise BadInput(f"{where}: {_missing(role, header, columns)}")
    return layout


def _missing(role: Role, header: Sequence[str], columns: Columns) -> str:
    if role == "record":
        return (
            f"no record column among {listed(header)}; name it with {columns.option(role)}, or, if "
            f"both sides list the same records in the same order, give {columns.option('row_ids')}"
        )
    # Naming or heading the columns of a list of pairs would give a wrong result.
    condition = "if each row is one record with its entity, and not a pair of records"
    numbers = [bool(re.fullmatch(r"\W*\d[\d\W]*", cell)) for cell in header]
    if any(numbers[:1]) or 2 * sum(numbers) > len(numbers):
        return (
            f"there seems to be no header, only rows such as {listed(header)}; {condition}, "
            "add one that has CLUSTER_ID and RECORD_ID (Spark writes its own with header=true)"
        )
    return (
        f"no entity column among {listed(header)}; {condition}, "
        f"name the column with {columns.option(role)}"
    )
