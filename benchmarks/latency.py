"""Under a steady stream: the time that queries take, and from an event to its snapshot."""

import asyncio
import json
import time

import numpy as np

from benchmarks.askers import Asker, asking
from benchmarks.harness import row, table
from benchmarks.rig import broker, rig
from benchmarks.scale import running
from g2audit_stream.formats.events.encode import encode
from g2audit_stream.kafka.producer import murmur2

TICK, PARTITIONS, WARM_SECONDS = 0.01, 3, 20
QUERIES = {
    "Snapshot": "/snapshot",
    "A page of 50 findings": "/findings",
    "The same, by recency": "/findings?order=recent",
    "A record lookup": "/record?data_source=CRM&record_id={}",
}
WATCHING = Asker(["/snapshot"], TICK, keeps_bodies=True)
HEAVY = [
    Asker(["/breakdown", "/export?side=newer"], 0),
    Asker(["/findings?limit=500", "/findings?match_key=ABSENT", "/history?limit=5000"], 0),
]


async def produce(bench, keys, values, rate):
    """When each event was due. A late send counts against us."""
    per_tick = round(rate * TICK)
    async with bench.producer() as (_, sender):
        due = time.perf_counter() + TICK * np.arange(1, len(keys) // per_tick + 1)
        sent = 0
        while sent < len(due):
            await asyncio.sleep(due[sent] - time.perf_counter())
            ready = max(sent + 1, np.searchsorted(due, time.perf_counter()))
            part = slice(sent * per_tick, ready * per_tick)
            await sender.send(keys[part], values[part])
            sent = ready
    return due.repeat(per_tick)


def under_load(bench, work, rate, seconds, askers):
    """The events' keys and due times, and the first asker's answers."""
    keys, values = encode(work.moves(rate * seconds))
    goal = bench.audit.snapshot().stream.events + len(keys)
    with asking(bench, len(work.engine.truth), askers) as answers:
        due = asyncio.run(produce(bench, keys, values, rate))
        bench.wait_for_events(goal)
    bench.check_counts(work.expected())
    return keys, due, answers[0]


def queries(bench, work, rate, seconds):
    _, due, answers = under_load(bench, work, rate, seconds, [Asker([*QUERIES.values()], TICK)])
    loaded = [answer for answer in answers if due[0] < answer.asked < due[-1]]
    return {
        name: [answer.answered - answer.asked for answer in loaded if answer.path == path]
        for name, path in QUERIES.items()
    }


def in_a_backlog(bench, work, *_):
    events = work.moves()
    with asking(bench, len(work.engine.truth), [Asker(["/findings"], TICK)]) as answers:
        began = -bench.stream(events) + time.perf_counter()
    bench.check_counts(work.expected())
    taken = [answer.answered - answer.asked for answer in answers[0] if answer.asked > began]
    return {"A page of 50 findings, during a backlog": taken}


def to_snapshot(bench, work, rate, seconds, others=()):
    """For each event: until the first answer over HTTP whose position is past it."""
    first = bench.audit.snapshot().stream.positions[bench.topic]
    keys, due, answers = under_load(bench, work, rate, seconds, [WATCHING, *others])
    answered = np.array([answer.answered for answer in answers])
    seen = [json.loads(answer.body)["stream"]["positions"][bench.topic] for answer in answers]
    partitions = (murmur2(keys) & 0x7FFFFFFF) % PARTITIONS
    for partition in range(PARTITIONS):
        sent = due[partitions == partition]
        offsets = first[str(partition)] + np.arange(len(sent))
        reached = [positions[str(partition)] for positions in seen]
        yield from answered[np.searchsorted(reached, offsets, "right")] - sent


def measure(kafka, options):
    """Each part has an audit of its own, so that the moves of one do not scramble the next."""
    rate, seconds = options.rate, options.seconds
    # The broker's JVM compiles for minutes, so the parts that depend least on it come first.
    parts = [
        in_a_backlog,
        lambda *same: {"Event to snapshot, beside heavy queries": list(to_snapshot(*same, HEAVY))},
        lambda *same: {"Event to snapshot": list(to_snapshot(*same))},
        queries,
    ]
    for part in parts:
        with rig(kafka, embedded=options.embedded) as bench:
            work = running(bench, options.records, options.seed)
            bench.settle()
            under_load(bench, work, rate, WARM_SECONDS, [WATCHING])
            rewrites = bench.redis.info()["aof_rewrites"]
            for name, taken in part(bench, work, rate, seconds).items():
                yield name, taken, bench.redis.info()["aof_rewrites"] - rewrites


def main(options):
    table(
        f"Latency in ms, at {options.rate:,} events a second on {options.records:,} records"
        + ", with the embedded server" * options.embedded,
        *("What", "Samples", "Median", "99th percentile", "Slowest", "AOF rewrites"),
    )
    with broker() as kafka:
        for name, taken, rewrites in measure(kafka, options):
            figures = (f"{1000 * each:.1f}" for each in np.percentile(taken, [50, 99, 100]))
            row(name, f"{len(taken):,}", *figures, rewrites)
