"""The setting `memory_limit`, which `compare` reads without the other settings."""

import os
import re

from g2audit_stream import limits
from g2audit_stream.errors import BadInput

VARIABLE = "G2AUDIT_MEMORY_LIMIT"
_LEAST = 250 * 10**6
_SIZE = re.compile(r"\s*([0-9]{1,18}(?:\.[0-9]+)?)\s*(?:([KMGT])(I?)B?|B)?\s*", re.IGNORECASE)


def in_bytes(value: object) -> int:
    if found := _SIZE.fullmatch(str(value)):
        power = " KMGT".index((found[2] or " ").upper())
        size = int(float(found[1]) * (1024 if found[3] else 1000) ** power)
        if size >= _LEAST:
            return size
    raise ValueError("give 250MB or more, as in 500MB or 4GB")


def set_limit(size: int | str) -> None:
    try:
        limits.memory_bytes, limits.memory_is_set = in_bytes(size), True
    except ValueError as error:
        raise BadInput(f"setting memory_limit: {error}") from None


def limit_by_variable() -> None:
    """For a function that takes no settings. A limit that is set already may be a flag's."""
    if not limits.memory_is_set and (size := os.environ.get(VARIABLE)):
        set_limit(size)
