"""A report's sections, in the words and tables that the commands print."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice

from g2audit_stream import times
from g2audit_stream.core import caveats
from g2audit_stream.core.attributes import Values, agreement
from g2audit_stream.core.change import Change
from g2audit_stream.core.gates import GateResult
from g2audit_stream.core.sides import OTHER
from g2audit_stream.core.sweep import Sweep
from g2audit_stream.formats.files.rows import counted
from g2audit_stream.queries.findings.categories import ERROR_OF, ERRORS, Error, counts_in, damage_in
from g2audit_stream.queries.snapshot import Snapshot
from g2audit_stream.reports import summary
from g2audit_stream.reports.blocks import (
    AgreementKey,
    Callout,
    Curve,
    Dots,
    Group,
    Lead,
    Outline,
    RecordGroups,
    ReportBlock,
    Section,
    Tone,
    Value,
)
from g2audit_stream.reports.model import (
    Changed,
    Report,
    Result,
    ShownFinding,
    ShownPart,
    ShownRecord,
)
from g2audit_stream.wording import change, render, segments
from g2audit_stream.wording import sweep as sweep_wording
from g2audit_stream.wording.table import Table

_CHARTED = 12  # segments
_CHANGED = 5  # rows of each of a change's lists
_STATUS_LINES = 8
_TONES: dict[Error, Tone] = {"joins": "positive", "splits": "negative"}
_WRONGLY: dict[Error, str] = {
    "joins": "together that the baseline has apart",
    "splits": "apart that the baseline has together",
}
_TERMS = (
    "An entity is a group of records that are taken for the same thing, and a match is any two "
    "records of one entity. Prior means the baseline, and newer the result that is judged."
)


def outline(report: Report) -> Outline:
    sections = [Section(title, list(filter(None, own))) for title, own in _sections(report)]
    written = times.iso(report.time)[:16].replace("T", " ")
    return Outline(
        report.title,
        f"Against {report.against}, on {written} UTC",
        [*_summary(report), _TERMS],
        [section for section in sections if section.blocks],
    )


def _summary(report: Report) -> Iterator[ReportBlock]:
    if report.verdicts:
        yield summary.of_gates(report.verdicts)
    if report.sweep:
        yield from summary.of_sweep(report.sweep)
    for best in report.results[:1]:
        status = [_status(best.figures)] if isinstance(best.figures, Snapshot) else []
        yield from (each for each in status if each.tone == "warning")
        if report.results[1:]:
            yield Lead(f"Of {len(report.results):,} results, {best.name} ranks first.")
        yield from summary.of_figures(best.figures, report.changed)
        yield from (each for each in status if each.tone != "warning")


def _status(snapshot: Snapshot) -> Callout:
    lines = islice(render.status(snapshot), _STATUS_LINES)
    words = " ".join(f"{line.strip().rstrip('.')}." for line in lines)
    return Callout("info" if snapshot.status == "live" else "warning", words)


def _sections(report: Report) -> Iterator[tuple[str, Iterable[ReportBlock]]]:
    if report.verdicts:
        yield "Gates", [_gates(report.verdicts)]
    if report.sweep:
        yield "Scores at each threshold", _sweep(report.sweep)
    if report.results[1:]:
        rows = [((n, each.name), each.figures) for n, each in enumerate(report.results, 1)]
        rest = f"The rest of this report is of {report.results[0].name}."
        yield "Ranking", [*render.summaries(("Rank", "Newer"), rows), rest]
    if report.changed:
        yield "What changed", _change(report.changed, report.results[0].figures.scores.labels_only)
    for best in report.results[:1]:
        yield "Segments", _segments(best)
        for error in ERRORS:
            yield f"Wrong {error}", _findings(best, error)
        yield "Contradicted labels", _contradicted(best)
        yield "All scores", render.figures(replace(best.figures, caveat=None))


def _gates(verdicts: Sequence[GateResult]) -> Table:
    rows = (
        (each.gate, f"Failed: {each.failure}" if each.failure else "Passed")
        for each in sorted(verdicts, key=lambda each: not each.failure)
    )
    return Table(("Gate", "Verdict"), rows)


def _sweep(sweep: Sweep) -> Iterator[ReportBlock]:
    yield Curve(sweep)
    if (marks := sweep_wording.marks(sweep, signed=False)).rows:
        yield marks
    yield from sweep_wording.remarks(sweep)


def _change(changed: Changed, labels_only: bool) -> Iterator[ReportBlock]:
    if changed.scores:
        yield from render.summaries(["Run"], [([name], own) for name, own in changed.scores])
    if labels_only:  # only a baseline judges the pairs that changed
        return
    if isinstance(found := changed.pairs, Change):
        first = slice(_CHANGED)
        found = replace(found, broken=found.broken[first], fixed=found.fixed[first])
        yield from change.tables(replace(found, match_keys=found.match_keys[first]))
    else:
        yield change.pairs(found)
        yield "The change log no longer has this run, so its entities cannot be listed."


def _segments(result: Result) -> Iterator[ReportBlock]:
    for _, grouped in groupby(result.segments, lambda row: row.by):
        rows = list(grouped)
        if scored := [row for row in rows if row.f1 is not None][:_CHARTED]:
            yield Dots(scored)
        yield from segments.tables(rows, _CHARTED, "those above have the most wrong pairs.")
    if result.segments:
        yield (
            "New positives are pairs that are wrongly joined, and new negatives wrongly split. "
            "Half of a pair goes with each of its records."
        )
    if result.segments and result.figures.scores.estimated:
        yield "The prior is a sample, so these describe its records, and are no estimates."


def _findings(result: Result, error: Error) -> Iterator[ReportBlock]:
    if not (shown := [each for each in result.findings if ERROR_OF[each.category] == error]):
        return
    counts, damage = counts_in(result.figures), damage_in(result.figures)
    pairs = damage[error] + damage.get("strangers", 0) * (error == "joins")
    count = sum(counts.get(category, 0) for category in ERRORS[error])
    which = f"The worst {len(shown)} follow." if count > len(shown) else ""
    yield (
        f"The result has {caveats.pairs(pairs)} of records {_WRONGLY[error]}, in "
        f"{counted(count, 'finding', 'findings')}. {which}"
    ).strip()
    if shown[0].parts[0].records[0].attributes:
        yield AgreementKey()
    yield from map(_finding, shown)


def _finding(finding: ShownFinding) -> RecordGroups:
    other, parts = OTHER[finding.side], finding.parts
    listed = [part for part in parts if part.size]
    notes = []
    if more := finding.degree - len(listed):
        records = finding.shared - sum(part.count for part in listed)
        notes.append(
            f"{counted(records, 'more record is', 'more records are')} in "
            f"{counted(more, f'other {other} entity', f'other {other} entities')}."
        )
    if unjudged := finding.size - finding.shared - sum(p.count for p in parts if not p.size):
        notes.append(f"The {other} side lacks {unjudged:,} more of its records.")
    compared = len(finding.unshown) + sum(len(part.records) for part in parts)
    if compared < finding.size and parts[0].records[0].attributes:
        notes.append(f"The marks on values count only {compared:,} of its records.")
    title = (
        f"{finding.side.capitalize()} entity {finding.entity_id}: {finding.size:,} records, "
        f"{counted(finding.damage, 'wrong pair', 'wrong pairs')}"
    )
    titles = list(map(_part_title, parts))
    headers, rows = _records([part.records for part in parts], finding.unshown)
    return RecordGroups(
        _TONES[ERROR_OF[finding.category]],
        finding.category,
        title,
        [f"{other.capitalize()} entity", *headers],
        list(map(Group, titles, rows)),
        " ".join(notes),
    )


def _part_title(part: ShownPart) -> str:
    if part.size and part.entity_id is None:
        return "Stands alone"
    count = counted(part.count, "record", "records")
    count = f"{part.count:,} of its {part.size:,} records" if part.size > part.count else count
    shown = f", {len(part.records)} shown" * (len(part.records) < part.count)
    return f"{part.entity_id or 'Strangers'}: {count}{shown}"


def _contradicted(result: Result) -> Iterator[ReportBlock]:
    if not (labelled := result.figures.scores.labelled):
        return
    kinds: dict[Error, tuple[int, str]] = {
        "joins": (labelled.false_positive, "labelled different, but together"),
        "splits": (labelled.false_negative, "labelled the same, but apart"),
    }
    shown = [pair for pairs in result.contradicted.values() for pair in pairs]
    if shown and shown[0][0].attributes:
        yield AgreementKey()
    for error, (count, words) in kinds.items():
        if pairs := result.contradicted[error]:
            headers, rows = _records(pairs, None)
            groups = [Group(f"Pair {n}", own) for n, own in enumerate(rows, 1)]
            title = f"{caveats.pairs(count)} {words}"
            note = f"These are the first {len(pairs)}." * (count > len(pairs))
            yield RecordGroups(_TONES[error], error, title, ["Pair", *headers], groups, note)


def _records(
    groups: Sequence[Sequence[ShownRecord]], unshown: Sequence[Values] | None
) -> tuple[list[str], list[list[list[Value]]]]:
    """Headers, and each group's rows.

    Values are compared among all the groups and the `unshown`, or with None in each group alone.
    """
    records = [record for group in groups for record in group]
    compared = groups if unshown is None else [records]
    values = ([*(record.attributes for record in each), *(unshown or ())] for each in compared)
    marks = chain.from_iterable(map(agreement, values))
    has_source = any(record.data_source for record in records)
    has_key = any(record.match_key for record in records)

    def row(record: ShownRecord) -> list[Value]:
        own = next(marks)
        return [
            *(Value(value, own.get(name)) for name, value in record.attributes.items()),
            *[Value(record.data_source)] * has_source,
            Value(record.record_id),
            *[Value(record.match_key)] * has_key,
        ]

    headers = [*records[0].attributes, *["Source"] * has_source, "Record", *["Match key"] * has_key]
    return headers, [list(map(row, group)) for group in groups]
