"""The tables, and which of their rows must hold."""

from collections import Counter
from statistics import median

from benchmarks.alerts import scenarios
from benchmarks.alerts.drops import DROPS
from benchmarks.alerts.run import RULES
from benchmarks.harness import row, spread, table


def show(results, options):
    """Gives the failures."""
    last = options.seed + options.seeds - 1
    print(f"\nAlerts on {options.records:,} records, with seeds {options.seed} to {last}.")
    failures = []
    if _rows(results, "faults"):
        failures += _faults(results)
    if _rows(results, "alarms"):
        failures += _alarms(results, options)
    if _rows(results, "falls"):
        _falls(results)
    if _rows(results, "smallest"):
        _smallest(results)
    if _rows(results, "glued"):
        failures += _glued(results)
    if _rows(results, "drops"):
        failures += _drops(results)
    if _rows(results, "real"):
        failures += _real(results)
    return failures


def _rows(results, part, labels=2):
    rows = {}
    for each in results:
        for key, value in getattr(each, part).items():
            rows.setdefault(key[:labels], []).append(value)
    return rows


def _of(outcomes, *qualities):
    return [f"{sum(bool(getattr(o, q)) for o in outcomes)} of {len(outcomes)}" for q in qualities]


def _seconds(outcomes):
    seconds = [outcome.seconds for outcome in outcomes if outcome.seconds]
    return spread(seconds, ranged=len(set(seconds)) > 1) if seconds else "-"


def _faulty(outcomes):
    return (
        f"{sum(o.entities_faulty for o in outcomes)} of {sum(o.entities_named for o in outcomes)}"
    )


def _faults(results):
    table(
        f"Faults of {scenarios.MISTAKES} mistakes, at true precision 0.90, 0.97 and 1.0",
        *("Traffic", "Fault", "Seconds", f"Caught in {scenarios.IN_TIME} s", "Stays open"),
        *(
            "Resolves",
            "Key named",
            "Named entities that are faulty",
            "Plain threshold",
            "Burst in the totals",
        ),
    )
    rows, joins = _rows(results, "faults"), {}
    musts = ("caught", "stayed_open", "resolved")
    for (traffic, fault), outcomes in rows.items():
        has_key = scenarios.FAULTS[fault][1] is not None
        named = _of(outcomes, "key_named") if has_key else ["-"]
        plain = _of(outcomes, "by_threshold", "by_totals")
        row(
            traffic,
            fault,
            _seconds(outcomes),
            *_of(outcomes, *musts),
            *named,
            _faulty(outcomes),
            *plain,
        )
        if has_key:
            joins.setdefault(traffic, []).extend(outcomes)
        if traffic in ("idle", "churn"):
            names = "key_named" if fault == "wrong merges" else "entities_faulty"
            for quality in (*musts, names):
                if not all(getattr(outcome, quality) for outcome in outcomes):
                    yield f"{fault}, {traffic}: {quality.replace('_', ' ')}"
    table(
        "The three faults of precision, together",
        *("Traffic", "Default rules", "Plain threshold", "Burst in the totals"),
    )
    for traffic, outcomes in joins.items():
        row(traffic, *_of(outcomes, "caught", "by_threshold", "by_totals"))


def _alarms(results, options):
    table(
        f"False alarms. The long churn is committed {options.step} s at a time",
        *("Healthy scenario", "Runs", "Default rules", "Plain threshold", "Burst in the totals"),
    )
    for (name,), runs in _rows(results, "alarms", 1).items():
        ours, *plain = zip(*runs, strict=True)
        summaries = [summary for each in ours for summary in each]
        row(name, len(runs), len(summaries), *("-" if None in c else sum(c) for c in plain))
        yield from (f"{name}: no alert, but: {summary}" for summary in summaries)


def _falls(results):
    table("Real falls that healthy churn made", "Records", "Rule", "Score", "Errors")
    for (records,), runs in _rows(results, "falls").items():
        falls = [fall for run in runs for fall in run]
        for rule, best, score, before, after in falls:
            row(records, f"`{rule}`", f"{best:.3f} to {score:.3f}", f"{before} to {after}")
        if not falls:
            row(records, "none", "-", "-")


def _smallest(results):
    table(
        "Wrong merges under churn, at true precision 0.97",
        "New records a second",
        "Made under",
        f"Fewest caught in {scenarios.TRIES} tries of {scenarios.TRIES}, by seed",
        f"{scenarios.SLOW_MISTAKES} over {scenarios.SLOW_SECONDS} s: caught",
        "Seconds",
    )
    slow = _rows(results, "slow")
    for (rate, key), sizes in _rows(results, "smallest").items():
        fewest = ", ".join(str(size or f"over {scenarios.SIZES[0]}") for size in sizes)
        row(f"{rate:,}", key, fewest, *_of(slow[rate, key], "seconds"), _seconds(slow[rate, key]))


def _glued(results):
    table(
        f"A frozen baseline, with {scenarios.GLUED:.0%} of 100 new records a second misplaced",
        *("Glued", "Under", "Seconds", f"Noticed in {scenarios.GLUE_SECONDS} s"),
        *("Key named", "Named entities that are faulty"),
    )
    for (how, key), outcomes in _rows(results, "glued").items():
        named = _of(outcomes, "key_named") if scenarios.KEYS[key] else ["-"]
        row(how, key, _seconds(outcomes), *_of(outcomes, "seconds"), *named, _faulty(outcomes))
        if key == "rare key" and not all(o.entities_faulty and o.key_named for o in outcomes):
            yield f"glued {how}: noticed and named"


def _drops(results):
    table(
        "Damage that comes with growth, a load or a repair. Scores are medians",
        *("Scenario", "Rule", "Score", "When it opened", "Quiet before", "Caught"),
        *("Stays open", "Ends when adopted", "Key named"),
    )
    musts = ("quiet_before", "caught", "stayed_open", "adopted")
    for (name,), outcomes in _rows(results, "drops").items():
        drop = DROPS[name]
        before, after, opening = (
            f"{median(getattr(outcome, when) or 0 for outcome in outcomes):.3f}"
            for when in ("before", "after", "at_opening")
        )
        named = _of(outcomes, "key_named") if drop.has_key else ["-"]
        row(name, f"`{drop.rule}`", f"{before} to {after}", opening, *_of(outcomes, *musts), *named)
        for quality in (*musts, *["key_named"] * drop.has_key):
            if not all(getattr(outcome, quality) for outcome in outcomes):
                yield f"{name}: {quality.replace('_', ' ')}"


def _real(results):
    table(
        "Splink's results as first loads",
        *("Data", "Order", "Runs", "Incidents", "Least fall in the score", "False alarms"),
    )
    for (data, order), runs in _rows(results, "real").items():
        alarms = [alarm for run in runs for alarm in run]
        false = [alarm for alarm in alarms if alarm.fall < RULES["precision_fall"].by]
        counted = sorted(Counter(alarm.rule for alarm in alarms).items())
        incidents = ", ".join(f"{count} `{rule}`" for rule, count in counted)
        least = f"{min(alarm.fall for alarm in alarms):.3f}" if alarms else "-"
        row(data, order, len(runs), incidents or 0, least, len(false))
        yield from (f"{data}, {order}: fell {a.fall:.3f}, but {a.rule}: {a.summary}" for a in false)
