"""Where the demo plays: a Redis, an audit and a topic that hold nothing of a user's."""

import asyncio
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from aiokafka.admin import AIOKafkaAdminClient
from pydantic import ValidationError

from g2audit_stream import times
from g2audit_stream.api import Audit, Client
from g2audit_stream.cli.demo.story import Story
from g2audit_stream.errors import AuditError, BadInput, Conflict, NotFound
from g2audit_stream.kafka.admin import briefly, connected
from g2audit_stream.kafka.group import group_of
from g2audit_stream.logs import log
from g2audit_stream.pipeline import load
from g2audit_stream.settings import Settings, first_problem
from g2audit_stream.store.redis import embedded
from g2audit_stream.store.store import Store

AUDIT = "demo"

# This key holds the generations of the sides that the demo loaded, so that an audit stops being
# the demo's once a user loads a file into it.
_MARK = "demo"
_DELETE_SECONDS = 5


@dataclass(frozen=True)
class Stage:
    settings: Settings
    audit: Audit
    topic: str | None  # with none, events go over HTTP
    serves: bool  # or a separate `serve` does


@contextmanager
def alone(
    story: Story, *, audit: str | None, redis: str | None, kafka: str | None, port: int | None
) -> Iterator[Stage]:
    """Reads no variable and no file, since those name a user's real servers and receivers."""
    topic = f"g2audit-demo-{secrets.token_hex(4)}" if kafka else None
    given = {
        "audit": audit or AUDIT,
        "kafka": kafka,
        "topic": topic,
        "kafka_outputs": False,  # real audits share those topics, and somebody reads them
        "log_level": "error",
    }
    with ExitStack() as stack:
        if not redis:
            folder = stack.enter_context(TemporaryDirectory(prefix="g2audit-demo-"))
            redis = stack.enter_context(embedded.start(Path(folder))).url
        try:
            chosen = {"redis": redis, "port": _free_port() if port is None else port}
            settings = Settings.model_validate(given | chosen)
        except ValidationError as error:
            raise BadInput(f"setting {first_problem(error)}") from None
        own = stack.enter_context(Client(settings)).audit()
        if own.store.exists() and not _is_the_demos(own.store):
            raise _not_ours(own.store)
        if topic:
            stack.callback(lambda: asyncio.run(_leave_kafka(settings, topic)))
            asyncio.run(_open_topic(settings, topic))
        with suppress(NotFound):
            own.store.delete()  # with the last run's topic and history
        _load(own.store, story)
        yield Stage(settings, own, topic, serves=True)


@contextmanager
def beside_a_worker(story: Story, settings: Settings) -> Iterator[Stage]:
    topics = settings.topics
    if not settings.kafka or [(t.side, t.format) for t in topics] != [("newer", "native")]:
        raise BadInput(
            "--engine-only needs --kafka HOST:PORT and one --topic NAME, "
            "of native events for the newer side"
        )
    topic = topics[0].name
    with Client(settings) as client:
        store = client.audit().store
        rerun = store.exists() and _is_the_demos(store)
        if not rerun and store.exists() and not _is_empty(store):
            raise _not_ours(store)
        known = rerun and topic in store.head().topics
        if asyncio.run(_open_topic(settings, topic)) and not known:
            raise Conflict(
                f"topic {topic} has events that are not the demo's: name a new one with --topic"
            )
        _load(store, story)
        yield Stage(settings, client.audit(), topic, serves=False)


def _is_the_demos(store: Store) -> bool:
    return bool(store.call("GET", store.keys.of(_MARK)) == _generations(store))


def _generations(store: Store) -> bytes:
    return " ".join(side.generation for side in store.head().sides.values()).encode()


def _is_empty(store: Store) -> bool:
    head = store.head()
    return not (head.totals.prior.records or head.totals.newer.records or head.events)


def _not_ours(store: Store) -> Conflict:
    return Conflict(
        f"audit {store.audit} was not made by the demo, which would replace it: "
        "name another with --audit"
    )


def _load(store: Store, story: Story) -> None:
    store.create()
    try:
        load.load_side(store, "prior", story.truth, progress=log.debug)
        load.load_side(store, "newer", story.export, as_of=times.now(), progress=log.debug)
    finally:
        store.call("SET", store.keys.of(_MARK), _generations(store))


def _free_port() -> int:
    usual = Settings.model_construct()
    try:
        probe = socket.create_server((usual.host, usual.port))
    except OSError:
        probe = socket.create_server((usual.host, 0))
    with probe:
        return int(probe.getsockname()[1])


async def _open_topic(settings: Settings, topic: str) -> int:
    """Create it if it is missing, and count the messages that it has ever had."""
    async with connected(settings) as cluster:
        await cluster.ensure(topic, {})
        return sum((await cluster.log(topic)).ends.values())


async def _leave_kafka(settings: Settings, topic: str) -> None:
    """Delete the topic, and the consumer group unless a real audit of this name has used it."""
    group, left = group_of(settings.audit), f"topic {topic}"
    try:
        async with connected(settings) as cluster:
            admin = AIOKafkaAdminClient(**cluster.options)
            try:
                with cluster.guard("delete it"):
                    async with asyncio.timeout(_DELETE_SECONDS):
                        await admin.start()
                        await admin.delete_topics([topic])
                        left = f"consumer group {group}"
                        if group in (name for name, *_ in await admin.list_consumer_groups()):
                            offsets = await admin.list_consumer_group_offsets(group)
                            if all(each.topic == topic for each in offsets):
                                await cluster.delete_group(group)
            finally:
                await briefly(admin.close())
    except AuditError as error:
        log.error("The demo's %s is left: %s", left, error)
