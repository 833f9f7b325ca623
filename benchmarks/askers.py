"""HTTP clients, each in a process of its own, so that none waits for the producer's interpreter."""

import http.client
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from typing import NamedTuple

from benchmarks.harness import check


class Asker(NamedTuple):
    """GETs its paths in turn, on one connection. `{}` in a path is a random record's id."""

    paths: list[str]
    pause: float
    keeps_bodies: bool = False


class Answer(NamedTuple):
    path: str
    asked: float
    answered: float
    body: bytes


@contextmanager
def asking(bench, records, askers):
    """Gives a list, which after the block holds each asker's answers."""
    context, answers = multiprocessing.get_context("spawn"), []
    signals = context.Barrier(len(askers) + 1), context.Event()
    place = bench.port, f"/audits/{bench.audit.store.audit}"
    with ProcessPoolExecutor(len(askers), context, _adopt, signals) as pool:
        running = [pool.submit(_ask, *place, records, asker) for asker in askers]
        signals[0].wait(60)
        try:
            yield answers
        finally:
            signals[1].set()
        answers += [each.result() for each in running]


def _adopt(ready, done):
    global _ready, _done
    _ready, _done = ready, done


def _ask(port, prefix, records, asker):
    connection, answers = http.client.HTTPConnection("127.0.0.1", port), []
    _ready.wait()
    for path in cycle(asker.paths):
        is_last, url = _done.is_set(), prefix + path.format(random.randrange(records))
        asked = time.perf_counter()
        connection.request("GET", url)
        answer = connection.getresponse()
        body = answer.read()
        answers.append(Answer(path, asked, time.perf_counter(), body * asker.keeps_bodies))
        check(f"the status of {url}", answer.status, 200)
        if is_last:
            break
        time.sleep(asker.pause)
    return answers
