"""The incremental audit written for Pathway, as a peer to time against.

    PATHWAY_THREADS=2 python pathway_audit.py PRIOR.csv LOAD.jsonl MOVES.jsonl EXPECTED.json

Feeds LOAD, then MOVES (assignment events), and prints events per second for each as JSON. MOVES
counts as done when every total equals EXPECTED, a snapshot. Pathway reads local files and keeps its
state in memory: it pays for no broker and no durability.

Needs: pathway==0.33.0, opentelemetry-sdk==1.39.* (Pathway fails to import with newer ones).
"""

import json
import logging
import os
import resource
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import pathway as pw


class Prior(pw.Schema):
    CLUSTER_ID: str
    DATA_SOURCE: str
    RECORD_ID: str


class Event(pw.Schema):
    data_source: str
    record_id: str
    entity_id: str
    position: int


def totals(prior: pw.Table, events: pw.Table) -> dict[str, pw.Table]:
    """One single-row table for each total."""
    this, count, add = pw.this, pw.reducers.count, pw.reducers.sum
    newer = events.groupby(this.data_source, this.record_id).reduce(
        this.data_source, this.record_id, n=pw.reducers.argmax(this.position, this.entity_id)
    )
    shared = newer.join(
        prior, newer.data_source == prior.DATA_SOURCE, newer.record_id == prior.RECORD_ID
    ).select(p=prior.CLUSTER_ID, n=newer.n)
    cells = shared.groupby(this.p, this.n).reduce(this.p, this.n, size=count())
    rows = cells.groupby(this.p).reduce(this.p, size=add(this.size), degree=count())
    cols = cells.groupby(this.n).reduce(this.n, size=add(this.size), degree=count())

    def pairs(table: pw.Table) -> pw.Table:
        return table.select(x=this.size * (this.size - 1) // 2).reduce(value=add(this.x))

    def flagged(own: str, other: str, table: pw.Table) -> pw.Table:
        edges = cells.join(table, cells[other] == table[other]).select(
            key=cells[own], wide=pw.if_else(table.degree > 1, 1, 0)
        )
        return edges.groupby(this.key).reduce(degree=count(), wide=add(this.wide))

    priors, newers = flagged("p", "n", cols), flagged("n", "p", rows)
    kinds = {
        "entities.common": priors.filter((this.degree == 1) & (this.wide == 0)),
        "entities.split": priors.filter((this.degree > 1) & (this.wide == 0)),
        "entities.overlapped": priors.filter((this.degree > 1) & (this.wide > 0)),
        "entities.merged": newers.filter((this.degree > 1) & (this.wide < this.degree)),
        "records.shared": shared,
    }
    return {
        "pairs.prior": pairs(rows),
        "pairs.newer": pairs(cols),
        "pairs.common": pairs(cells),
        **{name: table.reduce(value=count()) for name, table in kinds.items()},
    }


def main() -> None:
    prior_path, load_path, moves_path, expected_path = sys.argv[1:]
    expected = json.loads(Path(expected_path).read_text())
    scratch = Path(tempfile.mkdtemp())
    inbox = scratch / "inbox"
    inbox.mkdir()
    sizes, position = {}, 0
    for phase, path in (("load", load_path), ("moves", moves_path)):
        with Path(path).open() as lines, (scratch / phase).open("w") as out:
            start = position
            for position, line in enumerate(lines, start + 1):
                print(json.dumps({**json.loads(line), "position": position}), file=out)
        sizes[phase] = position - start

    tables = totals(
        pw.io.csv.read(prior_path, schema=Prior, mode="static"),
        pw.io.jsonlines.read(inbox, schema=Event, autocommit_duration_ms=500),
    )
    seen: Counter[str] = Counter()
    for name, table in tables.items():
        pw.io.subscribe(
            table,
            lambda key, row, time, is_addition, name=name: seen.update(
                {name: row["value"] if is_addition else -row["value"]}
            ),
        )
    final = {name: expected[name.split(".")[0]][name.split(".")[1]] for name in tables}

    def drive() -> None:
        rates = {}
        for phase, goal in (("load", {"records.shared": sizes["load"]}), ("moves", final)):
            time.sleep(1 + sizes["load"] / 100_000)  # let earlier work settle, untimed
            started = time.perf_counter()
            (scratch / phase).rename(inbox / phase)
            while any(seen[name] != value for name, value in goal.items()):
                time.sleep(0.01)
            rates[phase] = round(sizes[phase] / (time.perf_counter() - started))
        rates["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(json.dumps(rates), flush=True)
        for path in inbox.iterdir():
            path.unlink()
        os._exit(0)  # pw.run has no way to stop a streaming run

    threading.Thread(target=drive, daemon=True).start()
    logging.disable(logging.INFO)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE)


if __name__ == "__main__":
    main()
