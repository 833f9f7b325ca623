"""Audit entity maps against each other, with no server."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

from g2audit_stream.arguments import checked
from g2audit_stream.comparison.judging import Comparison, numbered
from g2audit_stream.comparison.results import Compared, Options, Ranked
from g2audit_stream.core.gates import GateResult
from g2audit_stream.core.matches_only import check_no_sample
from g2audit_stream.core.memory_limit import limit_by_variable
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.changes import check_replaceable
from g2audit_stream.formats.files.locations import on_disk
from g2audit_stream.formats.files.pair_writer import check_pairs_replaceable
from g2audit_stream.formats.files.reader import Input, name_of
from g2audit_stream.formats.spreadsheet import check_output
from g2audit_stream.formats.sz_audit import check_report_replaceable, report_paths
from g2audit_stream.spelling import spelled
from g2audit_stream.tabular import Rows

__all__ = ["Compared", "Options", "Ranked", "check_report_file", "compare", "rank"]


@checked
def compare(prior: Input | None, newer: Input, **options: Unpack[Options]) -> Compared:
    """Score the grouping `newer` against the truth or baseline `prior`, with no server.

    Each input is a path, a URL, a `Query`, or a pandas or Polars data frame. A side has a row for
    each record, with its entity. With `labels`, the prior may be None.

        figures = compare("truth.csv", clusters, by="country")
        figures.scores.headline.f1
        figures.segments.to_pandas()

    How to read the inputs:

        prior_columns, newer_columns, labels_columns, attributes_columns: a `Columns` for each.
        prior_matches_only, newer_matches_only: that side leaves out records that match nothing.
        sample: `entities` or `records`, if the prior is a sample that was drawn so.

    What else to work out:

        labels: pairs that are known to be the same or different, for `scores.labelled`.
        by: columns, `data-source` or `source-pair`, for `segments`.
        attributes: has those columns, if the sides lack them.
        before: an earlier run, for `change`, which lists up to `limit` entities.

    Files to write:

        report_file: an HTML or Markdown report to share, with the attributes in `show`.
        report: the root of a CSV and a JSON file in sz_audit's format.
        wrong_pairs: the wrong pairs, up to `pairs_per_entity` of each entity.
        broken, id_map: with `before`, the records that broke, and old entity ids with new.
    """
    return rank(prior, [newer], **options)[0].figures


@checked
def rank(
    prior: Input | None,
    newer: Sequence[Input],
    *,
    progress: Callable[[str], None] = lambda step: None,
    verdicts: Callable[[Compared], list[GateResult]] = lambda figures: [],
    **options: Unpack[Options],
) -> Rows[Ranked]:
    """`compare` each of a list of `newer` sides with the prior, and give the best F1 first.

    It takes the keywords of `compare`. Each side's files are numbered, but one `report_file` has
    them all, with the gates' `verdicts`. `progress` is told each step.
    """
    limit_by_variable()
    if prior is None:
        _check_without_prior(options)
    if options.get("prior_matches_only"):
        check_no_sample(options.get("sample"))
    suffixes = [f"-{n + 1}" for n in range(len(newer))] if len(newer) > 1 else [""]
    report = options.get("report")
    roots = [None if report is None else f"{report}{suffix}" for suffix in suffixes]
    targets = [path for root in roots if root is not None for path in report_paths(root)]
    for suffix in suffixes:
        broken, ids_file = (
            numbered(file, suffix) for file in (options.get("broken"), options.get("id_map"))
        )
        if options.get("before") is None and (broken or ids_file):
            raise BadInput(
                spelled("--broken and --id-map describe a change: give the earlier run as --before")
            )
        check_replaceable(broken, ids_file)
        targets += filter(None, [numbered(options.get("wrong_pairs"), suffix), broken, ids_file])
    others = options.get("labels"), options.get("attributes"), options.get("before")
    if (report_file := options.get("report_file")) is not None:
        check_report_file(report_file, [prior, *newer, *others])
        targets.append(Path(report_file))
    elif options.get("show"):
        raise BadInput(spelled("--show puts attributes in a report: name its file with --report"))
    if len({target.resolve() for target in targets}) < len(targets):
        raise BadInput("two of the files to write would be one file; choose another name")
    for target in targets:
        _check_inputs_stay(target, [prior, *newer, *others])
    for root, suffix in zip(roots, suffixes, strict=True):
        if root is not None:
            check_report_replaceable(root)
        if pair_file := numbered(options.get("wrong_pairs"), suffix):
            check_pairs_replaceable(pair_file)
    if (columns := options.get("newer_columns")) and (
        newer[1:] or options.get("before") is not None
    ):
        options["newer_columns"] = replace(columns, mixed=True)
    # A second thread fills the gaps where a step uses only one core.
    with ThreadPoolExecutor(1) as beside:
        comparison = Comparison(prior, options, beside, progress)
        ranked = []
        for index, (source, root, end) in enumerate(zip(newer, roots, suffixes, strict=False)):
            judged_side = comparison.judge(source, root, end, is_last=index + 1 == len(newer))
            ranked.append(Ranked(index, name_of(source, "newer"), judged_side, root))
    ranked.sort(key=lambda each: each.figures.rank())
    if report_file is not None and ranked:
        from g2audit_stream.reports import compared, files

        progress(f"Writing {report_file}")
        results = [comparison.results[each.index] for each in ranked]
        judged = [verdicts(each.figures) for each in ranked]
        best, before = ranked[0].figures, options.get("before")
        change = None
        if before is not None and best.before and best.change:
            change = name_of(before, "before"), best.before, best.change
        labels = options.get("labels")
        files.write(compared.of_comparison(results, judged, prior, labels, change), report_file)
    return Rows(ranked, Ranked)


def _check_without_prior(options: Options) -> None:
    if options.get("labels") is None:
        raise BadInput(spelled("give a baseline with --prior, labels with --labels, or both"))
    flags = {"report": "-o", "sample": "--sample", "prior_matches_only": "--prior-matches-only"}
    flags |= {"by": "a segment"}
    for name, flag in flags.items():
        if options.get(name):
            raise BadInput(spelled(f"{flag} needs a --prior: labels are no grouping"))


def check_report_file(file: str | Path, inputs: Sequence[Input | None]) -> None:
    from g2audit_stream.reports.files import checked_format

    _check_inputs_stay(Path(file), inputs)
    checked_format(file)


def _check_inputs_stay(target: Path, inputs: Sequence[Input | None]) -> None:
    """`-p truth.csv -o truth` would replace the truth set with the report."""
    check_output(target)
    for path in filter(
        None, (on_disk(each) for each in inputs if isinstance(each, str | PathLike))
    ):
        with suppress(OSError):  # reading or writing will name what is absent
            if path.samefile(target.parent) or path.samefile(target):
                raise BadInput(
                    f"writing {target} would change the input {path}; choose another name"
                )
