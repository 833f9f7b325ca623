"""What Kafka keys name, for messages whose value does not."""

from collections.abc import Sequence
from contextlib import suppress

from g2audit_stream.formats.events.objects import Object
from g2audit_stream.formats.events.parse import parse


def read_keys(keys: Sequence[bytes | None]) -> list[Object | str | None]:
    """A JSON object, else text (less the quotes of a JSON string), else None."""
    named = parse(keys, {})
    for index, key in enumerate(keys):
        if type(named[index]) not in (dict, str):
            named[index] = None
            with suppress(UnicodeDecodeError):
                named[index] = key.decode() if key else None
    return named
