"""Each command's time and memory on audits that do not fit its limit, and how long writers wait."""

import json
import os
import shlex
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import polars as pl

from benchmarks.harness import G2AUDIT, check, row, scratch, table
from benchmarks.rig import broker, redis_server, wait_for_rest
from benchmarks.workloads import SHAPES, Workload
from g2audit_stream import connect
from g2audit_stream.formats.files.writer import write_entity_map

# In this order, since each of those on state builds on the one before.
COMMANDS = {
    "compare --json": "compare -p {0}/p.csv -n {0}/n.csv --json",
    "compare -o": "compare -p {0}/p.csv -n {0}/n.csv -o {0}/report --json",
    "publish": "publish {0}/n.csv --kafka {1} --topic {2}",
    "load --prior": "load --prior {0}/p.csv",
    "load --newer": "load --newer {0}/n.csv --json",
    "verify": "verify",
    "export -o": "export -o {0}/report",
    "freeze": "freeze",
}
_SMALL, _LARGE = 3, 30  # copies of the standard workload
_PAIRS = ("prior", "newer", "common")


def main(options):
    """Each command runs on the large audit between its runs on small ones, so that a slow spell of
    the machine hits both sizes."""
    sizes = [_SMALL] * options.runs
    sizes.insert(1, _LARGE)
    records = (f"{copies * options.records:,}" for copies in (_SMALL, _LARGE))
    title = "Large audits: time, time a record, peak memory, and the longest write meanwhile"
    table(title, "Command", *records, "Ratio of the times a record")
    with broker() as kafka, ExitStack() as stack:
        folders = {copies: stack.enter_context(scratch()) for copies in (_SMALL, _LARGE)}
        expected = {copies: _write_files(at, copies, options) for copies, at in folders.items()}
        servers = [stack.enter_context(redis_server()) for _ in sizes]
        for name, arguments in COMMANDS.items():
            found = {_SMALL: [], _LARGE: []}
            for copies, redis in zip(sizes, servers, strict=True):
                topic, folder = kafka.create_topic(), shlex.quote(str(folders[copies]))
                command = arguments.format(folder, kafka.address, topic)
                with connect(redis.url) as client:
                    seconds, peak, waited, output = _measured(command, redis.url, client.audit())
                    wait_for_rest(client.server.node("any"))
                kafka.delete_topic(topic)
                if "--json" in command:
                    check(name, [json.loads(output)["pairs"][n] for n in _PAIRS], expected[copies])
                each = seconds / copies / options.records * 1e6
                found[copies].append((seconds, each, peak, waited))
            small, large = (
                (*np.median(runs, axis=0)[:2], *np.max(runs, axis=0)[2:]) for runs in found.values()
            )
            cells = ("{:.1f} s, {:.2f} µs, {:,.0f} MB, {:.2f} s".format(*f) for f in (small, large))
            row(name, *cells, f"{large[1] / small[1]:.2f}")


def _write_files(folder, copies, options):
    """So many copies of one audit, which multiplies its pairs. Each size has ids of one length."""
    work = Workload(SHAPES["standard"], options.records, options.seed)
    work.first_load()
    work.moves(options.records * 3 // 10)
    shuffled = work.engine.export().sample(fraction=1, shuffle=True, seed=options.seed)
    for name, side in (("p.csv", work.engine.truth_map()), ("n.csv", shuffled)):
        with (folder / name).open("wb") as file:
            for copy in range(copies):
                write_entity_map(
                    side.with_columns(pl.col("record", "entity") + f"-{copy:02}"),
                    part := folder / "part.csv",
                )
                file.write(part.read_bytes().partition(b"\n")[2] if copy else part.read_bytes())
    return [getattr(work.expected().pairs, name) * copies for name in _PAIRS]


def _measured(command, redis_url, audit):
    done = threading.Event()

    def longest_write():
        longest = 0.0
        while not done.wait(0.1):
            began = time.perf_counter()
            audit.send([{"record_id": "probe", "entity_id": str(began)}])
            longest = max(longest, time.perf_counter() - began)
        return longest

    audit.store.create()
    with ThreadPoolExecutor(1) as beside, ExitStack() as stack:
        stack.callback(done.set)
        writer, began = beside.submit(longest_write), time.perf_counter()
        # A child's peak would begin at this process's size, so `time` stands between.
        timed = subprocess.run(
            ["/usr/bin/time", "-f", "%M", G2AUDIT, *shlex.split(command)],
            capture_output=True,
            text=True,
            env=os.environ | {"G2AUDIT_REDIS": redis_url},
        )
        seconds = time.perf_counter() - began
    check(command, timed.stderr if timed.returncode else "", "")
    return seconds, int(timed.stderr.split()[-1]) * 1024 / 1e6, writer.result(), timed.stdout
