"""Under a steady stream: from an event to its snapshot, and the time that queries take."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np

from benchmarks.harness import row, table
from benchmarks.rig import broker, rig
from benchmarks.scale import running
from g2audit_stream.formats.events.encode import encode
from g2audit_stream.stream.sender import murmur2

SECONDS, TICK, PARTITIONS = 20, 0.01, 3


async def produce(bench, keys, values):
    """When each tick's events were due. A late send counts against us."""
    per_tick = round(len(keys) / SECONDS * TICK)
    async with bench.producer() as (_, sender):
        due = time.perf_counter() + TICK * np.arange(1, len(keys) // per_tick + 1)
        sent = 0
        while sent < len(due):
            await asyncio.sleep(due[sent] - time.perf_counter())
            ready = max(sent + 1, np.searchsorted(due, time.perf_counter()))
            part = slice(sent * per_tick, ready * per_tick)
            await sender.send(keys[part], values[part])
            sent = ready
    return due


def under_load(bench, work, rate, ask):
    """Calls `ask` again and again from a thread while the events are sent and read."""
    keys, values = encode(work.moves(rate * SECONDS))
    goal, asking = bench.audit.snapshot().stream.events + len(keys), True

    def keep_asking():
        get = bench.getter()
        for turn in count():
            last = not asking
            ask(get, turn)
            if last:
                return
            time.sleep(TICK)

    bench.settle()
    with ThreadPoolExecutor(1) as pool:
        asker = pool.submit(keep_asking)
        try:
            due = asyncio.run(produce(bench, keys, values))
            bench.wait_for_events(goal)
        finally:
            asking = False
        asker.result()
    bench.check_counts(work.expected())
    return keys, due


def to_snapshot(bench, work, rate):
    """For each event: until the first answer over HTTP whose position is past it."""
    seen = []

    def ask(get, _):
        positions = get("/snapshot")["stream"]["positions"][bench.topic]
        seen.append((time.perf_counter(), *(positions[str(p)] for p in range(PARTITIONS))))

    under_load(bench, work, rate, lambda *_: None)  # untimed, while the broker's JVM compiles
    first = bench.audit.snapshot().stream.positions[bench.topic]
    keys, due = under_load(bench, work, rate, ask)
    answered, *positions = np.array(seen).T
    partitions, due = (murmur2(keys) & 0x7FFFFFFF) % PARTITIONS, due.repeat(len(keys) // len(due))
    for partition, reached in enumerate(positions):
        sent = due[partitions == partition]
        offsets = first[str(partition)] + np.arange(len(sent))
        yield from answered[np.searchsorted(reached, offsets, "right")] - sent


def queries(bench, work, rate):
    records = work.engine.random.integers(len(work.engine.truth), size=100_000)
    paths = {
        "Snapshot": "/snapshot",
        "A page of 50 findings": "/findings",
        "A record lookup": "/record?data_source=CRM&record_id={}",
    }
    taken = {name: [] for name in paths}

    def ask(get, turn):
        name, began = list(paths)[turn % len(paths)], time.perf_counter()
        get(paths[name].format(records[turn]))
        taken[name].append(time.perf_counter() - began)

    under_load(bench, work, rate, ask)
    return taken


def main(options):
    rate = options.rate
    table(
        f"Latency in ms, at {rate:,} events a second on {options.records:,} records",
        *("What", "Samples", "Median", "99th percentile", "Slowest"),
    )
    with broker() as kafka, rig(kafka) as bench:
        work = running(bench, options.records, options.seed)
        taken = {"Event to snapshot": list(to_snapshot(bench, work, rate))} | queries(
            bench, work, rate
        )
    for name, seconds in taken.items():
        row(
            name,
            f"{len(seconds):,}",
            *(f"{1000 * s:.1f}" for s in np.percentile(seconds, [50, 99, 100])),
        )
