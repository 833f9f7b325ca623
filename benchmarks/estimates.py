"""How good the estimates from 400 labelled entities are, where the truth is known."""

import json

import numpy as np
import polars as pl

from benchmarks.harness import peer, row, run, scratch, table
from g2audit_stream import compare
from g2audit_stream.core.estimate import estimate
from g2audit_stream.formats.files.writer import write_entity_map
from g2audit_stream.simulation.engine import Engine, Population

SAMPLE, TRIALS, PEER_SAMPLES = 400, 500, 10
POPULATIONS = {
    "heavy-tailed sizes": Population(200_000),
    "light-tailed sizes": Population(200_000, pareto=3, smallest=2, largest=20),
}


def erring_engine(population):
    """4% of entities are glued to another, and 5% of records fall out of theirs."""
    engine = Engine(population, seed=11)
    rng, entities = engine.random, engine.truth.max() + 1
    target = np.where(
        rng.random(entities) < 0.04, rng.integers(entities, size=entities), np.arange(entities)
    )
    engine.entity[:] = target[engine.truth]
    fallen = np.flatnonzero(rng.random(population.records) < 0.05)
    engine.entity[fallen] = engine.new_entities(len(fallen))
    return engine


def draw(engine, drawing):
    """True entities, with repeats."""
    if drawing == "records":
        return engine.random.choice(engine.truth, SAMPLE)
    return engine.random.integers(engine.truth.max() + 1, size=SAMPLE)


def trials(engine, drawing):
    records = pl.DataFrame({"prior": engine.truth, "newer": engine.entity}).with_columns(
        size=pl.len().over("newer").cast(pl.Int64), first=pl.col("prior").is_first_distinct()
    )
    for _ in range(TRIALS):
        drawn = pl.Series("prior", draw(engine, drawing)).value_counts()
        sample = records.join(drawn, on="prior").with_columns(
            draws=pl.col("count") * pl.col("first")
        )
        yield estimate(sample, drawing)


def gaps_to_peer(engine, drawing, folder):
    """In our standard errors. The peer takes no repeats, so these samples have none."""
    samples = [folder / f"sample-{n}.csv" for n in range(PEER_SAMPLES)]
    for path in samples:
        distinct = list(dict.fromkeys([*draw(engine, drawing), *draw(engine, drawing)]))[:SAMPLE]
        write_entity_map(engine.truth_map(np.flatnonzero(np.isin(engine.truth, distinct))), path)
    newer = folder / "newer.csv"
    theirs = json.loads(run(*peer("er_evaluation_estimates.py"), newer, drawing, *samples)[1])
    for path, ((precision, _), (recall, _)) in zip(samples, theirs, strict=True):
        ours = compare(path, newer, sample=drawing).scores.estimated
        yield (
            abs(ours.precision - precision) / ours.precision_error,
            abs(ours.recall - recall) / ours.recall_error,
        )


def main(options):
    table(
        f"Estimates from {SAMPLE} entities, in {TRIALS} trials",
        *("Population", "Drawn by", "Score", "Truth", "Bias", "Mean standard error"),
        *("Truth within 1.96 errors", "Largest gap to er-evaluation, in errors"),
    )
    for name, population in POPULATIONS.items():
        engine = erring_engine(population)
        with scratch() as folder:
            write_entity_map(engine.truth_map(), folder / "truth.csv")
            write_entity_map(engine.export(), folder / "newer.csv")
            truth = compare(folder / "truth.csv", folder / "newer.csv").scores.pairwise
            for drawing in ("entities", "records"):
                found = list(trials(engine, drawing))
                gaps = np.max(list(gaps_to_peer(engine, drawing, folder)), axis=0)
                for score, gap in zip(("precision", "recall"), gaps, strict=True):
                    true = getattr(truth, score)
                    off = np.array([getattr(each, score) for each in found]) - true
                    errors = np.array([getattr(each, f"{score}_error") for each in found])
                    held = np.mean(np.abs(off) <= 1.96 * errors)
                    figures = f"{true:.3f}", f"{off.mean():+.4f}", f"{errors.mean():.3f}"
                    row(name, drawing, score, *figures, f"{held:.0%}", f"{gap:.2f}")
                if gaps.max() >= 1:
                    raise SystemExit("an estimate is a standard error or more from er-evaluation's")
