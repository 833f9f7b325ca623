"""Which of a file's columns say what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from g2audit_stream.errors import BadInput

Role = Literal["entity", "record", "data_source", "match_key", "related_entity", "drawn"]
# The position of each role's column.
Layout = dict[Role, int]


@dataclass(frozen=True)
class Columns:
    """Names for the columns that are not recognised, or that are ambiguous."""

    entity: str | None = None
    record: str | None = None
    data_source: str | None = None
    match_key: str | None = None
    # The data source of every record, in place of a column.
    constant_data_source: str | None = None

    def __post_init__(self) -> None:
        if self.data_source is not None and self.constant_data_source is not None:
            raise BadInput("give a data source column or a constant data source, not both")


# Of each role's groups, the first that the file has decides. Two names of one group are ambiguous.
_KNOWN: dict[Role, list[list[str]]] = {
    "entity": [
        ["RESOLVED_ENTITY_ID"],
        ["ENTITY_ID", "CLUSTER_ID", "z_cluster", "ZINGG_ID", "MatchID"],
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
_REQUIRED: tuple[Role, ...] = ("entity", "record")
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


def _candidates(header: Sequence[str], columns: Columns) -> dict[Role, list[int]]:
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
    return found


def is_header(cells: Sequence[str], columns: Columns) -> bool:
    found = _candidates(cells, columns)
    return all(found[role] for role in _REQUIRED)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + (", ..." if names[12:] else "")


def layout_of(header: Sequence[str], columns: Columns, where: str) -> Layout:
    named = _named(columns)
    layout: Layout = {}
    for role, places in _candidates(header, columns).items():
        label = role.replace("_", " ")
        option = f"--{role.replace('_', '-')}-column (in compare, with prior- or newer- in front)"
        if len(places) > 1:
            raise BadInput(
                f"{where}: the {label} column is ambiguous "
                f"({_listed([header[i] for i in places])}); remove one, or name one with {option}"
            )
        if places:
            layout[role] = places[0]
        elif role in named:
            raise BadInput(f"{where}: no column {named[role]!r} among {_listed(header)}")
        elif role in _REQUIRED:
            usual = "CLUSTER_ID" if role == "entity" else "RECORD_ID"
            raise BadInput(
                f"{where}: no {label} column among {_listed(header)}; "
                f"head it {usual}, or name it with {option}"
            )
    return layout
