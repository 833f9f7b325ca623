"""Reports in the format of Senzing's sz_audit, which sz_explorer can load."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TypedDict

import polars as pl

from g2audit_stream.core import ids, spill
from g2audit_stream.core.listing import listing
from g2audit_stream.core.scores import Figures, Score
from g2audit_stream.errors import BadInput
from g2audit_stream.formats import spreadsheet

SAMPLES = 500
_KIND = ("category", "sub_category")
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # ranking by its multiples, modulo 1, spreads a sample evenly

_result = pl.col("result")
# A finding's categories are joined with "+" in this order.
_CATEGORIES = {
    "MISSING": _result == "missing",
    "SPLIT": _result == "new negative",
    "MERGE": pl.col("mixed"),
}


class _SubCategory(TypedDict):
    COUNT: int
    SAMPLE: list[list[dict[str, str | int]]]


def report_paths(root: str | Path) -> tuple[Path, Path]:
    return Path(f"{root}.csv"), Path(f"{root}.json")


def check_report_replaceable(root: str | Path) -> None:
    """`-o truth` would replace a truth set, and `-o package` a package.json."""
    table, summary = report_paths(root)
    spreadsheet.check_own(table, _columns(), "report")
    with suppress(OSError):  # writing will name what is wrong with the path
        if summary.is_file():
            with summary.open("rb") as file:
                start = file.read(64)
            if start and b'"SOURCE"' not in start:
                raise BadInput(f"{summary} exists and is not an earlier report: name another file")


def write_report(
    root: str | Path,
    records: spill.Groups,
    figures: Figures,
    related: spill.Frames | None = None,
) -> None:
    """Write ROOT.csv and ROOT.json from the rows of `with_match_keys`, `by_prior`.

    `related` has the newer side's relationships between entities.
    """
    samples = _Samples()

    def written() -> Iterator[pl.DataFrame]:
        for listed in listing(records):
            findings = _findings(rows := _with_newer_score(listed, related))
            rows = rows.with_columns(findings["category"].gather(rows["finding"].rle_id()))
            samples.add(findings, rows)
            yield from spill.slices(rows)

    entities, pairs = figures.entities, figures.pairs
    summary: dict[str, object] = {
        "SOURCE": "sz_audit",
        "ENTITY": {
            "PRIOR_COUNT": entities.prior,
            "NEWER_COUNT": entities.newer,
            "COMMON_COUNT": entities.common,
            **_rounded(figures.scores.entity),
        },
        "PAIRS": {
            "PRIOR_COUNT": pairs.prior,
            "NEWER_COUNT": pairs.newer,
            "COMMON_COUNT": pairs.common,
            "SAME_POSITIVE": pairs.common,
            "NEW_POSITIVE": pairs.new_positive,
            "NEW_NEGATIVE": pairs.new_negative,
            **_rounded(figures.scores.pairwise),
        },
    }
    csv_path, json_path = report_paths(root)
    with spreadsheet.replacing(json_path) as draft:

        def then_summary() -> Iterator[pl.DataFrame]:
            """Neither file is replaced until both are whole."""
            yield from spill.mapped(_table, written())
            summary["AUDIT"] = samples.by_category()
            # ASCII, since sz_explorer opens it in the locale's encoding.
            draft.write_text(json.dumps(summary), "ascii")

        spreadsheet.write_csv(then_summary(), csv_path)


def _rounded(score: Score) -> dict[str, float]:
    values = {"PRECISION": score.precision, "RECALL": score.recall, "F1-SCORE": score.f1}
    return {name: round(value or 0.0, 5) for name, value in values.items()}


def _one_or_multiple(text: pl.Expr) -> pl.Expr:
    """Of a group's values, the only one, or `multiple`. Null if it has none."""
    return pl.when(text.min() != text.max()).then(pl.lit("multiple")).otherwise(text.min())


def _with_newer_score(rows: pl.DataFrame, related: spill.Frames | None) -> pl.DataFrame:
    relation: pl.Expr = pl.lit("not related")
    if related is not None:
        # Senzing lists a relationship from either end, or from both.
        key = pl.lit("related on: ") + pl.col("match_key").fill_null("unspecified")
        ends = ("entity", "related_entity")
        wanted = rows.filter(_result == "new negative").select("anchor", "newer").unique()
        both_ways = pl.concat(
            piece.select(anchor=one, newer=other, relation=key).join(
                wanted, wanted.columns, "semi", maintain_order="left"
            )
            for one, other in (ends, ends[::-1])
            for piece in related
        ).unique(["anchor", "newer"], keep="first")
        rows = rows.join(both_ways, on=["anchor", "newer"], how="left", maintain_order="left")
        relation = pl.col("relation").fill_null(relation)
    own = pl.col("newer_match_key")
    # An entity's first record has no match key, so it takes that of the others.
    borrowed = pl.lit("multiple")
    if rows["newer_match_key"].count():
        borrowed = _one_or_multiple(own).over("finding", "newer").fill_null(borrowed)
    return rows.with_columns(
        newer_score=pl.when(_result == "new negative")
        .then(relation)
        .when(_result == "new positive")
        .then(own.fill_null(borrowed))
        .when(_result == "missing")
        .then(own)
    )


def _findings(rows: pl.DataFrame) -> pl.DataFrame:
    has = [pl.when(pl.col(name)).then(pl.lit(name)) for name in _CATEGORIES]
    return (
        rows.group_by("finding", maintain_order=True)
        .agg(
            *(shows.any().alias(name) for name, shows in _CATEGORIES.items()),
            key=_one_or_multiple(pl.col("newer_score")),
        )
        .select(
            "finding",
            category=pl.concat_str(has, separator="+", ignore_nulls=True),
            sub_category=ids.plain(pl.col("key")).fill_null("none"),
        )
    )


def _entity_id(entity: pl.Expr) -> pl.Expr:
    return pl.when(entity.is_null()).then(pl.lit("unknown")).otherwise(ids.entity_id_of(entity))


def _columns() -> dict[str, pl.Expr | str]:
    left_behind = (_result == "new negative") | (_result == "missing")
    return {
        "AUDIT_ID": "finding",
        "AUDIT_CATEGORY": "category",
        "AUDIT_RESULT": "result",
        "DATA_SOURCE": ids.data_source_of(pl.col("record")).replace("", None),
        "RECORD_ID": ids.record_id_of(pl.col("record")),
        "PRIOR_ID": _entity_id(pl.col("prior")),
        "PRIOR_SCORE": ids.plain(pl.when(left_behind).then("prior_match_key")),
        "NEWER_ID": _entity_id(pl.col("newer")),
        "NEWER_SCORE": ids.plain(pl.col("newer_score")),
    }


def _table(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.lazy().select(**_columns()).collect(engine="streaming")


class _Samples:
    """Each sub-category's count, and up to SAMPLES of its findings, spread over the report."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str]]()
        self._findings: list[pl.DataFrame] = []
        self._rows: list[pl.DataFrame] = []

    def add(self, findings: pl.DataFrame, rows: pl.DataFrame) -> None:
        for category, name, count in findings.group_by(_KIND).len().iter_rows():
            self._counts[category, name] += count
        turn = (pl.col("finding") * _GOLDEN_RATIO % 1).rank("ordinal").over(_KIND)
        self._findings = [kept := pl.concat([*self._findings, findings]).filter(turn <= SAMPLES)]
        is_kept = pl.col("finding").is_in(kept["finding"].implode())
        self._rows = [spill.compact(pl.concat(e.filter(is_kept) for e in (*self._rows, rows)))]

    def by_category(self) -> dict[str, object]:
        # sz_explorer takes any other NEWER_ID for a number, and fails on a lone record's blank.
        newer = pl.col("NEWER_ID").fill_null("").replace("", "unknown")
        rows = _table(self._rows[0]).with_columns(newer).fill_null("")
        samples = groupby(rows.iter_rows(named=True), itemgetter("AUDIT_ID"))
        subs: dict[str, dict[str, _SubCategory]] = {}
        for (category, name), (_, sample) in zip(
            self._findings[0].select(_KIND).iter_rows(), samples, strict=True
        ):
            blank: _SubCategory = {"COUNT": self._counts[category, name], "SAMPLE": []}
            subs.setdefault(category, {}).setdefault(name, blank)["SAMPLE"].append(list(sample))
        return {
            category: {"COUNT": sum(sub["COUNT"] for sub in own.values()), "SUB_CATEGORY": own}
            for category, own in subs.items()
        }
