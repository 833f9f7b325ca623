"""What recent commits did, for the alert rules."""

from g2audit_stream.audit.assign import Moves
from g2audit_stream.audit.sides import Side
from g2audit_stream.audit.tally import Tally
from g2audit_stream.store.head import Head
from g2audit_stream.store.keys import Keys
from g2audit_stream.store.link import Command


def note(keys: Keys, head: Head, side: Side, moves: Moves, tally: Tally, now: int) -> list[Command]:
    return []
