"""A worker with default settings on its own Redis and topic, and a producer that feeds it."""

import asyncio
import os
import re
import time
import uuid
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict
from pathlib import Path

from aiokafka import AIOKafkaProducer

from benchmarks.harness import check, scratch
from g2audit_stream import connect
from g2audit_stream.formats.events.encode import encode
from g2audit_stream.kafka.admin import connected
from g2audit_stream.kafka.producer import Sender, producing
from g2audit_stream.pipeline.load import load_side
from g2audit_stream.settings import load_settings
from tests.servers import free_port, wait_until
from tests.servers.kafka import Kafka
from tests.servers.process import Process
from tests.servers.redis import RedisServer


@contextmanager
def broker():
    with scratch() as folder, Kafka(folder, quick=False) as kafka:
        yield kafka


@contextmanager
def redis_server():
    """Persistent, as the compose file runs it."""
    config = {"appendonly": "yes", "appendfsync": "always", "auto_aof_rewrite_min_size": "1gb"}
    with scratch() as folder, RedisServer(folder, **config) as server:
        yield server


@contextmanager
def rig(kafka, *, embedded=False):
    with (
        scratch() if embedded else redis_server() as place,
        connect(data_dir=place) if embedded else connect(place.url) as client,
    ):
        check("the use of the embedded server", client.embedded is not None, embedded)
        made = Rig(kafka, client, ("--data-dir", place) if embedded else ("--redis", place.url))
        try:
            yield made
        finally:
            if made.worker:
                made.worker.close()
            kafka.delete_topic(made.topic)


def wait_for_rest(redis):
    """Let Redis finish rewriting its log and freeing the tables that a load replaced, as the
    peers are left to finish their earlier work."""
    busy = ("aof_rewrite_in_progress", "lazyfree_pending_objects")
    wait_until(lambda: not any(map(redis.info().get, busy)), 300)


class Rig:
    def __init__(self, kafka, client, redis_flags):
        self.kafka, self.redis_flags = kafka, redis_flags
        self.audit = client.audit(f"bench-{uuid.uuid4().hex[:8]}")
        self.redis = client.server.node("any")
        self.topic, self.port = kafka.create_topic(), free_port()
        self.worker = None

    def load(self, side, entity_map):
        load_side(self.audit.store, side, entity_map, progress=lambda step: None)

    def launch(self):
        self.worker = Process(
            *("serve", "--audit", self.audit.store.audit, *self.redis_flags),
            *("--kafka", self.kafka.address, "--topic", self.topic, "--port", str(self.port)),
        )

    def start(self):
        self.launch()
        self.worker.wait_for_log("Partitions here")

    def settle(self):
        wait_for_rest(self.redis)
        time.sleep(1)

    @asynccontextmanager
    async def producer(self, **options):
        async with connected(load_settings(kafka=self.kafka.address)) as cluster:
            producer = AIOKafkaProducer(**cluster.options, max_batch_size=2**18, **options)
            async with producing(cluster, producer):
                yield producer, Sender(cluster, producer, self.topic, None)

    def stream(self, events, messages=encode):
        """Seconds from the moment that all of `events` can be read, to their snapshot."""
        goal = self.audit.snapshot().stream.events + events["event"].n_unique()

        async def release():
            # One transaction makes them appear at once, so the producer's work is not timed.
            async with self.producer(
                transactional_id=self.topic, transaction_timeout_ms=600_000
            ) as (producer, sender):
                await producer.begin_transaction()
                await sender.send(*messages(events))
                await asyncio.to_thread(self.settle)
                began = time.perf_counter()
                await producer.commit_transaction()
                return began

        began = asyncio.run(release())
        self.wait_for_events(goal)
        return time.perf_counter() - began

    def wait_for_events(self, count):
        while self.audit.snapshot().stream.events < count:
            check("the worker's state", self.worker.alive or self.worker.log, True)
            time.sleep(0.02)

    def check_counts(self, expected):
        found = asdict(self.audit.snapshot())
        check("the snapshot", {name: found[name] for name in vars(expected)}, asdict(expected))

    def redis_bytes(self):
        """Without the change log, which has a limit of its own."""
        info, log = self.redis.info(), self.audit.store.keys.changes
        logged = self.redis.memory_usage(log, samples=0) or 0
        return info["used_memory"] - info["used_memory_startup"] - logged

    def worker_cpu_seconds(self):
        pids = [self.worker.pid, *self.worker.children()]
        stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
        return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")

    def worker_peak_mb(self):
        """The sum over its processes, which counts the libraries that they share twice."""
        pids = [self.worker.pid, *self.worker.children()]
        statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
        return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) * 1024 / 1e6
