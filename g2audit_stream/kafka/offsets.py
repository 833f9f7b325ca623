"""Keep an audit's stored positions true to what Kafka holds, and say so when events are lost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from g2audit_stream import times
from g2audit_stream.core.sides import Side
from g2audit_stream.errors import AuditError, BadInput, Unavailable
from g2audit_stream.kafka.admin import Cluster, Log, connected
from g2audit_stream.kafka.exports import AtExport, at_export
from g2audit_stream.kafka.protocol import is_current, may_be_same
from g2audit_stream.logs import log as logger
from g2audit_stream.loops import in_thread
from g2audit_stream.settings import Settings, TopicSettings
from g2audit_stream.spelling import spelled
from g2audit_stream.store import sightings
from g2audit_stream.store.schema import Head, Lost, Position, SideState, Start, Topic, unique
from g2audit_stream.store.sightings import Sighting
from g2audit_stream.store.store import Store
from g2audit_stream.store.transaction import Transaction, committing


@dataclass(frozen=True)
class TopicSurvey:
    """The head and one topic's log. The head is read first, so no position is past the end."""

    side: Side
    before: Head
    asked: int  # the log is from no earlier than this
    log: Log
    at_export: AtExport | None = None  # for the side's `as_of`, where reading has yet to begin
    keeps_ms: float = 0  # how long retention leaves a message alone, at least


async def settle(store: Store, cluster: Cluster, topics: Sequence[TopicSettings]) -> Head:
    def head_and_time() -> tuple[Head, int]:
        with store.pinned() as connection:
            return store.read_head(connection), connection.now()

    before, asked = await in_thread(head_and_time)
    surveys = [await take_survey(cluster, topic, store, before, asked) for topic in topics]
    return await in_thread(_store, store, surveys)


async def take_survey(
    cluster: Cluster, topic: TopicSettings, store: Store | None, before: Head, asked: int
) -> TopicSurvey:
    log = await cluster.log(topic.name)
    stored, as_of = before.topics.get(topic.name), before.sides[topic.side].as_of
    if store is None or as_of is None or (stored and stored.positions):
        return TopicSurvey(topic.side, before, asked, log)
    try:
        config = await cluster.config(topic.name)
    except Unavailable:
        raise
    except AuditError:  # an ACL may forbid reading it
        config = {}
    former = stored.read_before(log.id) if stored else {}
    start = await at_export(
        cluster,
        log,
        as_of,
        seen=await in_thread(sightings.around, store, topic.name, as_of),
        reached={each: at.offset for each, at in former.items() if 0 < at.read_at <= as_of},
        brokers_stamp=config.get("message.timestamp.type") == "LogAppendTime",
        now=times.now(),
    )
    # Where age removes nothing, whatever is gone went for another reason.
    by_age = (
        "delete" in config.get("cleanup.policy", "") and int(config.get("retention.bytes", 0)) < 0
    )
    keeps_ms = int(config.get("retention.ms", 0)) if by_age else 0
    return TopicSurvey(topic.side, before, asked, log, start, keeps_ms)


async def look(store: Store, settings: Settings, topics: Sequence[TopicSettings]) -> None:
    """Record where the topics end now, without reading them."""
    async with connected(settings) as cluster:
        with store.pinned() as connection:
            asked = connection.now()
        _record(store, [await cluster.log(topic.name) for topic in topics], asked)


def _record(store: Store, logs: Sequence[Log], asked: int) -> None:
    with store.pinned() as connection:
        answered = connection.now()
    for log in logs:
        ends, stable = ([at[each] for each in sorted(at)] for at in (log.ends, log.stable))
        sightings.record(store, log.name, Sighting(asked, answered, log.id, ends, stable))


def _store(store: Store, surveys: Sequence[TopicSurvey]) -> Head:
    def changed(head: Head, now: int) -> bool:
        old = head.model_copy(deep=True)
        for survey in surveys:
            apply_survey(survey, head, now)
        return head != old

    def work(transaction: Transaction) -> Head:
        if changed(transaction.head, transaction.now):
            transaction.head.sequence += 1
            transaction.commit()
        return transaction.head

    _record(store, [survey.log for survey in surveys], surveys[0].asked)
    before = head = surveys[0].before
    if changed(before.model_copy(deep=True), 0):
        head = committing(store, work)
    for side, state in head.sides.items():
        log_losses(side, state.lost[len(before.sides[side].lost) :])
    return head


def log_losses(side: Side, losses: Iterable[Lost]) -> None:
    for lost in losses:
        logger.error("Load the %s side again: in topic %s, %s", side, lost.topic, lost.reason)


def apply_survey(survey: TopicSurvey, head: Head, now: int) -> None:
    log, side = survey.log, head.sides[survey.side]
    topic = head.topics.setdefault(log.name, Topic(side=survey.side))
    if not topic.was_read:
        topic.side = survey.side  # it was only expected, perhaps on the wrong side
    if topic.side != survey.side:
        raise BadInput(
            f"topic {log.name} is bound to this audit's {topic.side} side: "
            f"to read it as the {survey.side} side, use another {spelled('--audit')}"
        )
    topic.detached = False
    before = survey.before.topics.get(log.name) or Topic(side=survey.side)
    same_side = side.generation == survey.before.sides[survey.side].generation
    if not same_side or (topic.epoch, topic.id) != (before.epoch, before.id):
        return  # a load or another worker came between, and the next survey will see to it

    if not topic.positions:
        _begin(survey, topic, side, now)
    elif not may_be_same(topic.id, log.id):
        side.lost.append(Lost(topic=log.name, reason="the topic was deleted and made again"))
        topic.positions, topic.starts, topic.remade_at = {}, {}, now
        topic.id, topic.former_id, topic.epoch = log.id, None, unique()
    elif not is_current(topic.id, log.id):
        topic.id, topic.former_id = log.id, topic.id

    for partition, start in log.starts.items():
        known = before.positions.get(partition)
        position = topic.positions.setdefault(partition, Position(offset=0, read_at=now))
        if topic.epoch != before.epoch or position.offset == (known.offset if known else 0):
            _keep_within(log, partition, position, side, fresh=not before.positions)
        if partition not in topic.starts or topic.starts[partition].offset < start:
            topic.starts[partition] = Start(offset=start, since=now)


def _begin(survey: TopicSurvey, topic: Topic, side: SideState, now: int) -> None:
    """Give every partition its first position: at the export if there was one, else the start."""
    log, as_of = survey.log, side.as_of
    offsets, unproven = survey.at_export or (log.starts, set())
    topic.id, topic.epoch = log.id, unique()
    topic.positions = {each: Position(offset=at, read_at=now) for each, at in offsets.items()}
    for each, earlier in topic.read_before(log.id).items():
        if earlier.offset <= log.ends.get(each, -1):  # a log that has shrunk reuses its offsets
            topic.positions[each].rejected = earlier.rejected
    for each in unproven:
        topic.positions[each].unproven = Start(offset=log.ends[each], since=survey.asked)
    if as_of is not None and as_of < (topic.remade_at or 0):
        reason = f"the topic was made again after {times.iso(as_of)}"
        side.lost.append(Lost(topic=log.name, reason=reason))
    for partition, start in log.starts.items():
        if start == 0 or offsets[partition] > start:
            continue  # nothing is gone, or a message from before the export is still there
        if as_of is None:
            former = topic.read_before(log.id).get(partition)
            lost = side.loaded_at is None or bool(former and former.offset < start)
            reason = "retention removed the first events"
        else:
            if seen := topic.starts.get(partition):
                lost = seen.offset != start or seen.since > as_of
            else:
                lost = now - as_of >= survey.keeps_ms
            reason = f"retention may have removed events from after {times.iso(as_of)}"
        if lost:
            _lose(side, log, partition, 0 if as_of is None else None, start, reason)


def _keep_within(log: Log, partition: int, at: Position, side: SideState, *, fresh: bool) -> None:
    start, end = log.starts[partition], log.ends[partition]
    if at.offset < start:
        _lose(side, log, partition, at.offset, start, "retention removed unread events")
        at.offset = start
    elif at.offset > end and not fresh:  # a first position may be younger than `end`
        _lose(side, log, partition, end, at.offset, "the log no longer has events that were read")
        at.offset, at.rejected = end, None


def _lose(
    side: SideState, log: Log, partition: int, start: int | None, end: int, reason: str
) -> None:
    side.lose(Lost(topic=log.name, partition=partition, start=start, end=end, reason=reason))
