"""What labels cost the stream, and how soon their score follows it."""

import asyncio
import json
import time

import numpy as np
import polars as pl

from benchmarks.askers import Asker, asking
from benchmarks.harness import check, row, spread, table
from benchmarks.latency import TICK, produce
from benchmarks.rig import broker, rig
from benchmarks.workloads import SHAPES, Workload
from g2audit_stream import limits
from g2audit_stream.formats.events.encode import encode
from g2audit_stream.pipeline.labels import load_labels
from g2audit_stream.store.label_figure import drop_follower
from tests.servers import wait_until

PROBES_PER_SECOND = 10
_TURNS = 5  # for each run. The difference is smaller than one turn's noise.


class Labelled:
    """Half of the labels are true pairs, and half are random. `probes` records are kept aside."""

    def __init__(self, engine, count, probes):
        random, self.engine = np.random.default_rng(0), engine
        order = engine.truth.argsort()
        near = [np.c_[order[:-step], order[step:]] for step in (1, 2, 3)]
        same = np.concatenate(near)
        same = same[engine.truth[same[:, 0]] == engine.truth[same[:, 1]]][: count // 2]
        pairs = np.sort(np.r_[same, random.integers(len(order), size=(count, 2))], axis=1)
        first = np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_index=True)[1]
        pairs = pairs[np.sort(first)]
        self.left, self.right = pairs[pairs[:, 0] != pairs[:, 1]][: count - probes].T
        self.same, self.probes = engine.truth[self.left] == engine.truth[self.right], probes

    def frame(self):
        """A probe is a label whose second record is yet to come."""
        records = self.engine.truth_map()["record"]
        labels = pl.DataFrame(
            {"left": records[self.left], "right": records[self.right], "same": self.same}
        )
        late = [f"CRM\x1eprobe{n}" for n in range(self.probes)]
        return pl.concat([labels, pl.DataFrame({"left": records[0], "right": late, "same": False})])

    def check(self, labelled):
        together = self.engine.entity[self.left] == self.engine.entity[self.right]
        expected = [together & self.same, together & ~self.same, ~together & self.same]
        found = [labelled.true_positive, labelled.false_positive, labelled.false_negative]
        check("the labels' outcomes", found, [int(each.sum()) for each in expected])


def delays(bench, work, rate, seconds):
    """From when a probe's record is due in Kafka, to the first snapshot that judges its label."""
    keys, values = map(list, encode(work.moves(rate * seconds)))
    places = np.arange(seconds * PROBES_PER_SECOND) * (rate // PROBES_PER_SECOND)
    for number, place in reversed(list(enumerate(places))):
        event = {"data_source": "CRM", "record_id": f"probe{number}", "entity_id": None}
        keys.insert(place, b"probe")  # one partition keeps them in order
        values.insert(place, json.dumps(event).encode())
    whole = len(keys) // round(rate * TICK) * round(rate * TICK)
    with asking(bench, 1, [Asker(["/snapshot"], 2 * TICK, keeps_bodies=True)]) as answers:
        due = asyncio.run(produce(bench, keys[:whole], values[:whole], rate))
        asyncio.run(produce(bench, keys[whole:], values[whole:], 1 / TICK))
        time.sleep(3)
    left = [json.loads(answer.body)["scores"]["labelled"]["unjudged"] for answer in answers[0]]
    check("the probes that were never judged", left[-1], 0)
    judged = np.maximum.accumulate(len(places) - np.array(left))
    shown = np.array([answer.answered for answer in answers[0]])
    numbers = np.arange(len(places))
    return shown[judged.searchsorted(numbers + 1)] - due[places + numbers]


def started(bench, export, labels=None):
    bench.load("newer", export)
    if labels is not None:
        load_labels(bench.audit.store, labels, add=False)
    # An exact snapshot would follow the labels in this process too, on the worker's cores.
    drop_follower(bench.audit.store)
    bench.wait_for_events = lambda goal: wait_until(
        lambda: bench.audit.store.head().events >= goal, 300, interval=0.02
    )
    bench.launch()


def backlog(bench, moves, messages):
    """Moves a second, and the worker's CPU seconds for 100,000, until their labels are judged."""
    before = bench.worker_cpu_seconds()
    seconds = bench.stream(moves, lambda _: messages)
    time.sleep(1)
    return len(moves) / seconds, (bench.worker_cpu_seconds() - before) * 100_000 / len(moves)


def main(options):
    """Two workers read the same backlogs in turn, so that a slow spell of the machine hits both."""
    work = Workload(SHAPES["standard"], options.records, options.seed)
    work.first_load()
    count = min(limits.LABELS, options.records)
    labels = Labelled(work.engine, count, options.seconds * PROBES_PER_SECOND)
    with broker() as kafka, rig(kafka) as plain, rig(kafka) as labelled:
        started(plain, work.engine.export())
        started(labelled, work.engine.export(), labels.frame())
        found, warm_up = {plain: [], labelled: []}, work.moves(1000)
        for bench in found:
            bench.worker.wait_for_log("Partitions here")
            bench.stream(warm_up)
        for turn in range(_TURNS * options.runs):
            moves = work.moves(options.records // 4)
            messages = encode(moves)
            for bench in (plain, labelled)[:: -1 if turn % 2 else 1]:
                found[bench].append(backlog(bench, moves, messages))
        table(
            f"Labels: {options.records:,} records",
            *("Labels", "Moves a second", "CPU seconds for 100,000", "Worker's peak MB"),
        )
        for name, (bench, turns) in zip((0, count), found.items(), strict=True):
            rates, cpu = zip(*turns, strict=True)
            row(f"{name:,}", spread(rates), spread(cpu, ".2f"), f"{bench.worker_peak_mb():.0f}")
        ratios = np.divide(found[labelled], found[plain]).T.tolist()
        row("Ratio, turn by turn", *(spread(each, ".2f") for each in ratios), "")
        late = delays(labelled, work, options.rate, options.seconds)
        labels.check(labelled.audit.snapshot().scores.labelled)
    table(f"Seconds until a label is judged, at {options.rate:,} events a second", "Median (range)")
    row(spread(late.tolist(), ".2f"))
