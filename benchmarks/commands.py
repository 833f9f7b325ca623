"""Whole commands, start-up included, beside hand-written DuckDB SQL on the same two files."""

import json
import shlex
from ast import literal_eval
from collections import defaultdict
from statistics import median

from benchmarks.harness import G2AUDIT, check, peer, row, run, scratch, table
from benchmarks.rig import redis_server
from benchmarks.workloads import SHAPES, Workload
from g2audit_stream.formats.files.writer import write_entity_map

# In this order, since each of those on state builds on the one before.
COMMANDS = {
    "compare --json": "compare -p {0}/p.csv -n {0}/n.csv --json",
    "compare -o": "compare -p {0}/p.csv -n {0}/n.csv -o {0}/compared --json",
    "load --prior": "load --prior {0}/p.csv",
    "load --newer": "load --newer {0}/n.csv --json",
    "verify": "verify",
    "export -o": "export -o {0}/exported",
    "snapshot": "snapshot",
    "freeze": "freeze",
    "--help": "--help",
}


def timings(folder, commands, runs):
    seconds = defaultdict(list)
    for _ in range(runs):
        taken, output = run(*peer("duckdb_audit.py"), folder / "p.csv", folder / "n.csv")
        seconds["DuckDB"].append(taken)
        expected = literal_eval(output.splitlines()[-1])
        with redis_server() as redis:
            for name, arguments in commands.items():
                command = shlex.split(arguments.format(shlex.quote(str(folder))))
                taken, output = run(G2AUDIT, *command, G2AUDIT_REDIS=redis.url)
                seconds[name].append(taken)
                if "--json" in command:
                    pairs, entities = (
                        list(json.loads(output)[part].values()) for part in ("pairs", "entities")
                    )
                    check(name, (*pairs[:3], *entities[2:6]), expected)
    return {name: median(values) for name, values in seconds.items()}


def main(options):
    size, columns = options.records, {}
    commands = dict(list(COMMANDS.items())[: 1 if options.compare_only else None])
    cases = {
        f"{size // 1000:,}": ("standard", size // 1000, options.runs),
        f"{size:,}": ("standard", size, options.runs),
        f"{size:,}, long ids": ("long ids, with match keys", size, options.runs),
        f"{10 * size:,}": ("standard", 10 * size, options.runs if options.compare_only else 1),
    }
    for title, (shape, records, runs) in cases.items():
        work = Workload(SHAPES[shape], records, options.seed)
        work.first_load()
        work.moves(records * 3 // 10)
        with scratch() as folder:
            write_entity_map(work.engine.truth_map(), folder / "p.csv")
            # In another order, since files in the same order need no join.
            shuffled = work.engine.export().sample(fraction=1, shuffle=True, seed=options.seed)
            write_entity_map(shuffled, folder / "n.csv")
            columns[title] = timings(folder, commands, runs)
    table("Commands, in seconds (and times DuckDB's), by records", "Command", *columns)
    for name in ("DuckDB", *commands):
        row(name, *(f"{c[name]:.2f} ({c[name] / c['DuckDB']:.2f})" for c in columns.values()))
