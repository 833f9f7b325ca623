"""How soon the default alert rules catch a fault, and how often they cry wolf.

The rules were tuned on other random streams than any that a seed gives here.

Events go through the real tally, Redis and rules, and only the clock is simulated. A day is made
affordable by committing each `--step` seconds of its churn as one batch, with one look after it.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

from benchmarks.alerts import report, scenarios, watched

PRECISIONS = (0.9, 0.97, 1.0)
JOBS = {
    "smallest": (scenarios.smallest_faults,),
    **{str(precision): (scenarios.at_precision, precision) for precision in PRECISIONS},
    "small": (scenarios.small_audits,),
    "frozen": (scenarios.past_the_baseline,),
    "drops": (watched.drops,),
    "real": (watched.real_results,),
}

parser = argparse.ArgumentParser("python -m benchmarks.alerts", description=__doc__)
parser.add_argument("--records", type=int, default=1_000_000)
parser.add_argument("--seed", type=int, default=100)
parser.add_argument("--seeds", type=int, default=1, help="how many to run")
parser.add_argument("--hours", type=int, default=24, help="of healthy churn")
parser.add_argument("--step", type=int, default=60, help="seconds of that churn in one commit")
parser.add_argument("--results", type=Path, help="a folder from peers/splink_results.py")
parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
parser.add_argument("--processes", type=int, default=min(os.cpu_count(), len(JOBS)))


def main(options=None):
    """`options` are those that all benchmarks share."""
    options = parser.parse_args([] if options else None, options)
    with (
        patch.dict(os.environ, POLARS_MAX_THREADS="1"),  # the jobs already fill the cores
        ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool,
    ):
        jobs = [
            pool.submit(job, options, [number, seed], *arguments)
            for seed in range(options.seed, options.seed + options.seeds)
            for number, (name, (job, *arguments)) in enumerate(JOBS.items())
            if name in options.only
        ]
        results = [job.result() for job in jobs]
    if failures := report.show(results, options):
        raise SystemExit("\n".join(["These must hold, and did not:", *failures]))
