"""Where a topic must be read from, so that an export and its events leave nothing out.

Kafka finds offsets by timestamp, but a timestamp is the producer's own unless the topic says
otherwise, and can be older than its message's arrival. So what workers saw comes first.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from g2audit_stream.errors import BadInput
from g2audit_stream.kafka.admin import Cluster, Log
from g2audit_stream.kafka.peeking import Peeker, peeking
from g2audit_stream.store.sightings import Sighting

# A timestamp that is older than its message's arrival by more than this is not to be trusted.
LATE_MS = 5000
_TAIL = 20  # offsets, of which the last few may be transactions' markers


class AtExport(NamedTuple):
    offsets: dict[int, int]
    unproven: set[int]  # the partitions in which only timestamps say that the rest came before


async def at_export(
    cluster: Cluster,
    log: Log,
    as_of: int,
    *,
    seen: tuple[Sighting | None, Sighting | None],
    reached: Mapping[int, int],
    brokers_stamp: bool,
    now: int,
) -> AtExport:
    """`seen` are the sightings around `as_of`, and `reached` the positions from before it."""
    stamped = await cluster.offsets_at(log, as_of)
    if brokers_stamp:
        return AtExport(stamped, set())
    sighting, later = (each if each and each.id == log.id else None for each in seen)
    if later:  # all that lies past its ends came after the export began, whatever its timestamp
        ends = dict(enumerate(later.stable))
        stamped = {p: max(log.starts[p], min(at, ends.get(p, 0))) for p, at in stamped.items()}
    stable = dict(enumerate(sighting.stable)) if sighting else {}
    # All that lies before these had arrived when the export began.
    proven = {
        each: min(offset, max(log.starts[each], stable.get(each, 0), reached.get(each, 0)))
        for each, offset in stamped.items()
    }
    doubtful = [each for each in stamped if proven[each] < stamped[each]]
    if not doubtful or (sighting and sighting.is_last_before(as_of, now)):
        return AtExport(proven, set())

    offsets = dict(stamped)
    async with peeking(cluster, log.name) as peeker:
        for each in doubtful:
            span = proven[each], stamped[each]
            with suppress(BadInput):  # a batch that cannot be unpacked shows no timestamp
                offsets[each] = await _before_late_ones(cluster, peeker, log, each, span, sighting)
    return AtExport(offsets, {each for each in doubtful if offsets[each] == stamped[each]})


async def _before_late_ones(
    cluster: Cluster,
    peeker: Peeker,
    log: Log,
    partition: int,
    span: tuple[int, int],
    sighting: Sighting | None,
) -> int:
    """The end of `span`, unless its last message is older than something that came before it.

    Messages that arrived after the export can only be the last of the span. They follow the one
    with the highest timestamp, if any timestamp there is true.
    """
    start, end = span
    tail = [m.timestamp async for m in peeker.read(partition, max(start, end - _TAIL), end)]
    if not tail:
        return end
    later = tail[-1] + LATE_MS
    highest = sighting.asked if sighting else later
    first = max(start, (await cluster.offsets_at(log, later))[partition])
    found = start if highest > later else end
    async for message in peeker.read(partition, first, end):
        if message.timestamp >= highest:
            highest, found = message.timestamp, message.offset + 1
    return found
