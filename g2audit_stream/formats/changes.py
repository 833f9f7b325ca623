"""The two files of a change: the records that it broke, and the map from old ids to new."""

from pathlib import Path

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.spreadsheet import check_own
from g2audit_stream.spelling import spelled

_BROKEN = ("DATA_SOURCE", "RECORD_ID", "PRIOR_ID", "OLD_ID", "NEW_ID", "MATCH_KEY")
_BROKEN_PAIRS = ("FALSE_ADDED", "TRUE_LOST")
_ID_MAP = ("OLD_ID", "NEW_ID", "RECORDS", "OLD_RECORDS")


def check_replaceable(broken: str | Path | None, ids: str | Path | None) -> None:
    """Each path may hold only an earlier file of its kind, so a slip cannot overwrite an input."""
    if broken is not None and ids is not None and Path(broken).resolve() == Path(ids).resolve():
        raise BadInput(
            f"{broken} is named for both {spelled('--broken and --id-map')}: give each its own file"
        )
    for path, columns in ((broken, _BROKEN + _BROKEN_PAIRS), (ids, _ID_MAP)):
        if path is not None:
            check_own(path, columns, "export of this")
