"""Messages that are right only under a condition which their bytes cannot show."""

from enum import Enum, auto
from typing import NamedTuple


class Needs(Enum):
    WHOLE_ENTITY_TOPIC = auto()
    PER_RECORD_TOPIC = auto()
    ONE_PARTITION = auto()
    RECORD_PRESENT = auto()  # the side has the record that the message deletes


class Proviso(NamedTuple):
    """`kafka/provisos.py` checks it, and rejects the messages for `reason` if it is not met."""

    needs: Needs
    messages: list[int]
    reason: str
