"""The jobs that use the Python API alone: the drops, and a real engine's results as first loads."""

from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from benchmarks.alerts.drops import BAD_KEY, DROPS, Scene
from benchmarks.alerts.run import RULES, redis_client
from benchmarks.alerts.scenarios import IN_TIME, Results
from g2audit_stream import times
from g2audit_stream.alerts.evaluator import Evaluator

LOAD_SECONDS = (100, 1800)
_BATCHES = 100


class Watch:
    """The default rules on a simulated clock. `series` has the snapshot at each look."""

    def __init__(self, audit):
        self.audit, self.now = audit, times.now()
        self.opened, self.series = [], []
        self.restart()

    def restart(self):
        self._evaluator = Evaluator(self.audit.store, RULES, "", ())

    def wait(self, seconds, step):
        for _ in range(seconds // step):
            self.now += step * 1000
            self.series.append(replace(self.audit.snapshot(), time=times.iso(self.now)))
            for notice in self._evaluator.look(self.now):
                if notice.event == "opened":
                    self.opened.append((notice.incident, len(self.series) - 1))
            if problem := self.audit.alerts.why_unchecked():
                raise RuntimeError(problem)

    def open(self):
        return {incident.rule: incident for incident in self.audit.alerts.list(open_only=True)}


@contextmanager
def _scene(client, seed):
    watch = Watch(client.audit("scene"))
    yield Scene(watch.audit, watch.wait, seed), watch
    watch.audit.delete()


@dataclass
class Dropped:
    before: float
    after: float
    at_opening: float | None
    quiet_before: bool
    caught: bool
    key_named: bool
    stayed_open: bool  # through an hour, a repair and a restart
    adopted: bool  # which ended it, and nothing opened in the next hour


def drops(options, seed):
    results = Results()
    with redis_client() as (_, client):
        for number, (name, drop) in enumerate(DROPS.items()):
            with _scene(client, [*seed, number]) as (scene, watch):
                results.drops[name,] = _dropped(drop, scene, watch)
    return results


def _dropped(drop, scene, watch):
    def score(at):
        return _score(watch.series[at], drop.rule)

    playing = drop.play(scene)
    next(playing)
    before, quiet_before = score(-1), not watch.opened
    next(playing, None)
    watch.wait(IN_TIME, 1)
    incident, after = watch.open().get(drop.rule), score(-1)
    at_opening = next((score(at) for each, at in watch.opened if each.rule == drop.rule), None)
    key_named = bool(incident) and [c.name for c in incident.evidence.match_keys[:1]] == [BAD_KEY]

    watch.audit.repair()
    watch.restart()
    watch.wait(3600, 300)
    stayed_open = bool(incident) and incident.id in {each.id for each in watch.open().values()}
    watch.audit.alerts.adopt()
    watch.wait(3600, 300)
    adopted = not any(RULES[rule].has_reference for rule in watch.open())
    return Dropped(
        before, after, at_opening, quiet_before, bool(incident), key_named, stayed_open, adopted
    )


def _score(snapshot, rule):
    if rule.startswith("coverage"):
        return snapshot.records.coverage
    return getattr(snapshot.scores.headline, "recall" if "recall" in rule else "precision")


@dataclass
class Alarm:
    rule: str
    summary: str
    # The deepest fall of the rule's score between the fault's start and the incident's opening,
    # from its best on a third of the records or more.
    fall: float


def real_results(options, seed):
    results, random = Results(), np.random.default_rng(seed)
    with redis_client() as (_, client):
        for path in sorted(options.results.glob("*.csv")) if options.results else ():
            rows = pl.read_csv(path, infer_schema=False)
            truth, clusters, sources = (
                rows[name].rank("dense").to_numpy() for name in ("truth", "cluster", "source")
            )
            orders = {
                "random order": np.zeros_like(truth),
                "by true entity": random.permutation(len(rows) + 1)[truth],
                "by cluster": random.permutation(len(rows) + 1)[clusters],
                "source by source": sources,
            }
            for order, ranks in orders.items():
                for seconds in LOAD_SECONDS:
                    with _scene(client, 0) as (scene, watch):
                        scene.begin(truth, sources)
                        scene.plan = clusters
                        records = np.lexsort((random.random(len(rows)), ranks))
                        for part in np.array_split(records, _BATCHES):
                            scene.send(part)
                            watch.wait(*[seconds // _BATCHES] * 2)
                        watch.wait(120, 10)
                        alarms = [_alarm(watch.series[: at + 1], each) for each, at in watch.opened]
                        results.real[path.stem, order, seconds] = alarms
    return results


def _alarm(series, incident):
    def fall_at(now):
        earlier = (
            e for e in series if e.time <= now.time and 3 * e.records.shared >= now.records.shared
        )
        best = max(_score(each, incident.rule) or 0 for each in earlier)
        return best - (_score(now, incident.rule) or 0)

    fall = max(fall_at(each) for each in series if each.time >= incident.began)
    return Alarm(incident.rule, incident.summary, fall)
