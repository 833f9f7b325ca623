"""An audit on Kvrocks that is larger than Kvrocks' memory: write it, and stream moves."""

import re
import resource
import time
from functools import partial

import polars as pl

from benchmarks.harness import ROOT, check, row, scratch, table
from benchmarks.memory_limit import held
from benchmarks.rig import Rig, broker
from benchmarks.workloads import SHAPES, Workload
from g2audit_stream import connect
from g2audit_stream.core.recount import side_by_side
from g2audit_stream.core.recount_parts import totals_of
from g2audit_stream.core.scoring import figures
from g2audit_stream.core.sides import SIDES
from g2audit_stream.core.spill import Spool
from g2audit_stream.core.state import RECORDS
from g2audit_stream.pipeline import rebuild
from g2audit_stream.pipeline.logged import LoadLog
from g2audit_stream.store.generations import staging
from g2audit_stream.store.numbered import CLAIMS
from g2audit_stream.store.schema import SideState
from tests.servers import wait_until
from tests.servers.kvrocks import KvrocksServer

BLOCK, MOST_MOVES = 500_000, 1_000_000
BYTES_A_RECORD = 80  # 4 GB for 50,000,000
_LEAST_MB, _SHIPPED_MB = 400, 4000
_SCALED = ("block_cache_size", "write_buffer_size", "max_total_wal_size")
_SCALED += ("max_bytes_for_level_base",)


def simulate(records, seed):
    """The truth, the moves in a random order, and the figures after them.

    It is made in blocks that share no id, so that only one is in memory at a time.
    """
    truths, moves, share = Spool(), [], min(0.1, MOST_MOVES / records)

    def block(start):
        def own(rows):
            return rows.with_columns(pl.col("record", "entity") + f"-{start // BLOCK}")

        size = min(BLOCK, records - start)
        work = Workload(SHAPES["standard"], size, seed + start)
        work.engine.entity[:] = work.engine.truth
        moves.append(own(work.moves(int(size * share))).with_row_index("turn"))
        truth = own(work.engine.truth_map())
        truths.add(truth.select("record", "entity"))
        return side_by_side(truth, own(work.engine.export()))

    expected = figures(totals_of(map(block, range(0, records, BLOCK))))
    number = pl.int_range(pl.len(), dtype=pl.UInt32)
    mixed = pl.concat(moves).sort("turn").drop("turn").with_columns(event=number, message=number)
    return truths, mixed, expected


def write_both_sides(store, truths):
    """What two first loads of one file leave, but written once, by the code that ends a load."""
    given = {
        "record": pl.col("record"),
        **dict.fromkeys(SIDES, pl.col("entity")),
        "seen": pl.lit(0),
    }
    columns = {name: given.get(name, pl.lit(None)).cast(kind) for name, kind in RECORDS.items()}

    def begin(head):
        for side in SIDES:
            head.sides[side] = SideState(generation=head.generation, loaded_at=stage.now)

    store.create()
    with staging(store, "newer") as stage:
        stored = rebuild.scan(stage, str, truths)
        stage.change(begin)
        claims = dict.fromkeys(SIDES, Spool([CLAIMS.to_frame()]))
        records = rebuild.FromText(stage, truths.select(**columns), claims, stored.count)
        written = rebuild.write_tables(stage, records, stored.count, str)
        rebuild.finish(stage, stored, written, LoadLog(stage), str)


def scaled(megabytes):
    shipped = dict(re.findall(r"(?m)^(\S+) (\d+)$", (ROOT / "deploy/kvrocks.conf").read_text()))
    names = (f"rocksdb.{name}" for name in _SCALED)
    return {name: max(4, int(shipped[name]) * megabytes // _SHIPPED_MB) for name in names}


def main(options):
    records = options.records
    megabytes = max(_LEAST_MB, records * BYTES_A_RECORD // 10**6)
    table(
        f"Kvrocks: {records:,} records, in {megabytes:,} MB",
        *("Step", "Seconds", "A second", "Peak resident MB", "With page cache", "Disk MB"),
    )
    truths, moves, expected = simulate(records, options.seed)
    with (
        scratch() as folder,
        KvrocksServer(folder, scaled(megabytes)) as server,
        connect(server.url) as client,
    ):

        def step(name, count, work):
            with held(server.child.pid, server.data, megabytes * 10**6) as peaks:
                seconds = work()
            sizes = (f"{size / 1e6:,.0f}" for size in vars(peaks).values())
            row(name, f"{seconds:,.0f}", f"{count / seconds:,.0f}", *sizes)
            check("Kvrocks' staying within its memory", peaks.resident < megabytes * 10**6, True)

        def is_busy():
            return server.call("INFO", "rocksdb")["num_running_compactions"]

        def write():
            began = time.perf_counter()
            write_both_sides(audit.store, truths)
            wait_until(lambda: not is_busy(), 3600, interval=0.5)
            return time.perf_counter() - began

        audit = client.audit("bench")
        step("Write both sides", records, write)
        with broker() as kafka:
            bench = Rig(kafka, client, ("--redis", server.url))
            bench.audit = audit
            bench.start()
            with bench.worker:
                step(f"Stream {len(moves):,} moves", len(moves), partial(bench.stream, moves))
        bench.check_counts(expected)
        own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(f"\nThe counts are exact. This process, which wrote them, peaked at {own:,.0f} MB.")
