"""Events a second from Kafka to a snapshot, beside Pathway on the same events."""

import json
from dataclasses import asdict
from typing import NamedTuple

import polars as pl

from benchmarks.harness import peer, row, run, scratch, spread, table
from benchmarks.rig import broker, rig
from benchmarks.workloads import SHAPES, Workload
from g2audit_stream.formats.events.encode import encode
from g2audit_stream.formats.files.writer import write_entity_map


class Rates(NamedTuple):
    load: float
    moves: float
    bytes_a_record: float
    worker_mb: float | None = None


def ours(kafka, prior, load, moves, expected):
    with rig(kafka) as bench:
        bench.load("prior", prior)
        bench.start()
        rates = [len(events) / bench.stream(events) for events in (load, moves)]
        bench.check_counts(expected)
        return Rates(*rates, bench.redis_bytes() / len(prior), bench.worker_peak_mb())


def pathway(prior, load, moves, expected):
    """It takes no whole-entity events, so it gets each record in them as an event of its own."""
    with scratch() as folder:
        paths = [folder / name for name in ("prior.csv", "load", "moves", "expected.json")]
        write_entity_map(prior, paths[0])
        for path, events in zip(paths[1:], (load, moves), strict=False):
            rows = events.filter(pl.col("record").is_not_null()).select(prior.columns)
            path.write_bytes(b"\n".join(encode(rows).values) + b"\n")
        paths[3].write_text(json.dumps(asdict(expected)))
        found = json.loads(run(*peer("pathway_audit.py"), *paths, PATHWAY_THREADS="2")[1])
    return Rates(found["load"], found["moves"], found["peak_mb"] * 2**20 / len(prior))


def main(options):
    table(
        f"Streaming: {options.records:,} records, in records a second",
        *("Shape", "First load", "Pathway", "Ratio", "Moves", "Pathway", "Ratio"),
        *("Bytes a record", "Pathway", "Worker's peak MB"),
    )
    with broker() as kafka:
        for name, shape in SHAPES.items():
            if options.shape not in name:
                continue
            us, them = [], []
            for seed in range(options.runs):
                work = Workload(shape, options.records, options.seed + seed)
                inputs = (work.engine.truth_map(), work.first_load(), work.moves(), work.expected())
                us.append(ours(kafka, *inputs))
                them.append(pathway(*inputs))
            cells = []
            for field in ("load", "moves", "bytes_a_record"):
                mine, theirs = ([getattr(each, field) for each in runs] for runs in (us, them))
                ratios = [a / b for a, b in zip(mine, theirs, strict=True)]
                cells += [
                    spread(mine, ranged=False),
                    spread(theirs, ranged=False),
                    spread(ratios, ".2f"),
                ]
            row(name, *cells[:-1], f"{max(each.worker_mb for each in us):.0f}")
