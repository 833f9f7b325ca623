"""What the benchmarks share: peers, timing and tables."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]
G2AUDIT = Path(sys.executable).with_name("g2audit")


def peer(script):
    return [ROOT / ".tools/peers/bin/python", ROOT / "benchmarks/peers" / script]


def run(*command, **variables):
    """The seconds that a command took, and its output."""
    began = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | variables
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - began, done.stdout


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="g2audit-bench-") as folder:
        yield Path(folder)


def check(what, found, expected):
    if found != expected:
        raise SystemExit(f"{what} is wrong: {found} instead of {expected}")


def spread(values, form=",.0f", *, ranged=True):
    """The median, with the range."""
    middle = format(median(values), form)
    return (
        f"{middle} ({min(values):{form}} to {max(values):{form}})"
        if ranged and values[1:]
        else middle
    )


def table(title, *headers):
    print(f"\n## {title}\n")
    row(*headers)
    row(*["---"] * len(headers))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
