"""Events a second from Kafka to a snapshot, beside Pathway and DBSP on the same events."""

import json
from dataclasses import asdict
from operator import attrgetter
from typing import NamedTuple

import polars as pl

from benchmarks.harness import ROOT, check, peer, row, run, scratch, spread, table
from benchmarks.rig import broker, rig
from benchmarks.workloads import SHAPES, Workload
from g2audit_stream.formats.events.encode import encode
from g2audit_stream.formats.files.writer import write_entity_map

DBSP = ROOT / ".tools/dbsp/target/release/dbsp_audit"  # `make bench` builds it, if it has cargo


class Rates(NamedTuple):
    load: float
    moves: float
    bytes_a_record: float | None = None
    worker_mb: float | None = None


def ours(kafka, prior, load, moves, expected):
    with rig(kafka) as bench:
        bench.load("prior", prior)
        bench.start()
        rates = [len(events) / bench.stream(events) for events in (load, moves)]
        bench.check_counts(expected)
        return Rates(*rates, bench.redis_bytes() / len(prior), bench.worker_peak_mb())


def peers_files(folder, prior, load, moves):
    """The peers take no whole-entity events, so each record in them is an event of its own."""
    paths = [folder / name for name in ("prior.csv", "load", "moves")]
    write_entity_map(prior, paths[0])
    for path, events in zip(paths[1:], (load, moves), strict=True):
        rows = events.filter(pl.col("record").is_not_null()).select(prior.columns)
        path.write_bytes(b"\n".join(encode(rows).values) + b"\n")
    return paths


def pathway(paths, expected):
    goal = paths[0].with_name("expected.json")
    goal.write_text(json.dumps(asdict(expected)))
    found = json.loads(run(*peer("pathway_audit.py"), *paths, goal, PATHWAY_THREADS="2")[1])
    return Rates(found["load"], found["moves"], found["peak_mb"] * 2**20 / expected.records.shared)


def dbsp(paths, expected):
    found = json.loads(run(DBSP, *paths)[1])
    rates = Rates(found.pop("load"), found.pop("moves"))
    check("DBSP's totals", found, {name: attrgetter(name)(expected) for name in found})
    return rates


def ratio(mine, *theirs):
    """To the fastest of them, in each run."""
    return spread([own / max(others) for own, *others in zip(mine, *theirs, strict=True)], ".2f")


def main(options):
    peers = {"Pathway": pathway} | ({"DBSP": dbsp} if DBSP.exists() else {})
    table(
        f"Streaming: {options.records:,} records, in records a second",
        *("Shape", "First load", *peers, *(f"Ratio to {name}" for name in peers)),
        *("Moves", *peers, "Ratio to the faster" if "DBSP" in peers else "Ratio"),
        *("Bytes a record", "Pathway", "Worker's peak MB"),
    )
    with broker() as kafka:
        for name, shape in SHAPES.items():
            if options.shape not in name:
                continue
            runs = []
            for seed in range(options.runs):
                work = Workload(shape, options.records, options.seed + seed)
                inputs = (work.engine.truth_map(), work.first_load(), work.moves())
                expected = work.expected()
                us = ours(kafka, *inputs, expected)
                with scratch() as folder:
                    paths = peers_files(folder, *inputs)
                    runs.append([us, *(each(paths, expected) for each in peers.values())])
            # For each field, a list for each program, with a value for each run.
            load, moves, size, peak = (
                [[getattr(each, field) for each in own] for own in zip(*runs, strict=True)]
                for field in Rates._fields
            )
            row(
                name,
                *(spread(rates, ranged=False) for rates in load),
                *(ratio(load[0], rates) for rates in load[1:]),
                *(spread(rates, ranged=False) for rates in moves),
                ratio(*moves),
                *(spread(sizes, ranged=False) for sizes in size[:2]),
                f"{max(peak[0]):.0f}",
            )
