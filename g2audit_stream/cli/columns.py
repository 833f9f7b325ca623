"""Options that say how to read a file, and the notes that reading gives."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import click

from g2audit_stream.cli.help import FILE, HelpCommand, Option
from g2audit_stream.cli.output import Callback, comma_separated, text
from g2audit_stream.errors import InputWarning
from g2audit_stream.formats.files.columns import FLAGS, FOR_BOTH_SIDES, Columns
from g2audit_stream.formats.files.locations import STDIN, Query, is_database, matching

_NAME = {"metavar": "NAME"}
_TWO = {"metavar": "LEFT,RIGHT"}
_TEXTS = {"metavar": "TEXT", "multiple": True}
# Each field of Columns, with its option's settings and help.
_OPTIONS: dict[str, tuple[dict[str, Any], str]] = {
    "entity": (_NAME, "The column of entity ids."),
    "record": (_NAME, "The column of record ids."),
    "data_source": (_NAME, "The column of data sources."),
    "match_key": (_NAME, "The column of match keys."),
    "constant_data_source": (_NAME, "The data source of every record."),
    "alone": (_TEXTS, "An entity id, such as -1, that means 'in no entity'."),
    "keep_ids": (_TEXTS, "A real entity id that looks like a missing value, such as NA."),
    "encoding": (_NAME, "The text's encoding, such as cp1252.  [default: UTF-8]"),
    "row_ids": ({"is_flag": True}, "Take each row's number, from 1, as its record id."),
    "pair": (_TWO, "In a file of pairs, the two columns of record ids. With no header, give 1,2."),
    "pair_sources": (_TWO, "The data source of each pair column, if the pairs link two tables."),
    "one_table": ({"is_flag": True}, "The same id in both pair columns is the same record."),
    "match_list": ({"is_flag": True}, "Every pair is a match, whatever other columns there are."),
    "label": (_NAME, "The column that says whether a pair is a match."),
    "score": (_NAME, "The column of the pairs' scores."),
    "threshold": ({"type": float, "metavar": "X"}, "Cluster the pairs that score at least this."),
}
_SHORT = {"--newer-threshold": "--threshold", "--labels-label-column": "--label-column"}
FOR_LABELS = [
    "pair",
    "pair_sources",
    "one_table",
    "label",
    "record",
    "constant_data_source",
    "keep_ids",
    "encoding",
]
_FOR_ONE_FILE = [field for field in _OPTIONS if field != "label"]
# Row numbers on one side are of no use without them on the other.
_FOR_ONE_SIDE = [field for field in _FOR_ONE_FILE if field != "row_ids"]

labels_option = click.option(
    "--labels",
    type=FILE,
    metavar="FILE",
    help="Pairs of records that are labelled as matches or not.",
)

_show = partial(
    click.option, "--show", "shown", metavar="COLUMNS", multiple=True, callback=comma_separated
)
show_option = _show(help="Keep these columns as attributes, as in name,address.")
report_show_option = _show(help="Put these attributes in the report, as in name,address.")


def _with_options(command: Callback, side: str, fields: Sequence[str], what: str = "") -> Callback:
    option = partial(click.option, cls=Option, section=f"How to read {what or f'--{side}'}")
    for field in reversed(fields):
        settings, line = _OPTIONS[field]
        flag = f"--{side}-{FLAGS[field]}" if side else f"--{FLAGS[field]}"
        flags = [_SHORT[flag], flag] if flag in _SHORT else [flag]
        command = option(*flags, f"{side}_{field}", help=line, **settings)(command)
    return command


def _taken(options: dict[str, Any], side: str, fields: Sequence[str]) -> dict[str, Any]:
    return {field: options.pop(f"{side}_{field}") for field in fields}


def with_columns(command: Callback) -> Callback:
    """Passes `columns`, for a command that reads one file."""

    @wraps(command)
    def run(**options: Any) -> Any:
        columns = Columns(**_taken(options, "", _FOR_ONE_FILE), flag_prefix="--")
        return command(**options, columns=columns)

    return _with_options(run, "", _FOR_ONE_FILE, "the file")


def with_columns_of_each_side(command: Callback) -> Callback:
    """Passes `prior_columns`, `newer_columns` and `labels_columns`."""

    @wraps(command)
    def run(**options: Any) -> Any:
        both = _taken(options, "", FOR_BOTH_SIDES)
        for side, fields in files.items():
            own = _taken(options, side, fields)
            shared = (each for each in both["alone"] if each not in own["keep_ids"])
            own["alone"] = (*own.get("alone", ()), *shared)
            if not (own["one_table"] or own["pair_sources"] or own["constant_data_source"]):
                own |= {field: both[field] for field in ("one_table", "pair_sources")}
            own |= {field: own[field] or both[field] for field in ("encoding", "pair")}
            options[f"{side}_columns"] = Columns(**both | own, flag_prefix=f"--{side}-")
        return command(**options)

    files = {"labels": FOR_LABELS, "newer": _FOR_ONE_SIDE, "prior": _FOR_ONE_SIDE}
    with_sides: Callback = run
    for side, fields in files.items():
        with_sides = _with_options(with_sides, side, fields)
    return _with_options(with_sides, "", FOR_BOTH_SIDES, "all the files")


def with_attributes_file(command: Callback) -> Callback:
    """Passes `attributes` and `attributes_columns`. It goes under `with_columns_of_each_side`."""
    fields = ["record", "data_source", "constant_data_source", "encoding"]

    @wraps(command)
    def run(**options: Any) -> Any:
        own, row_ids = _taken(options, "attributes", fields), options["newer_columns"].row_ids
        columns = Columns(**own, row_ids=row_ids, flag_prefix="--attributes-")
        return command(**options, attributes_columns=columns)

    file = click.option(
        "--attributes",
        type=FILE,
        metavar="FILE",
        help="A file of more columns for --by and --show.",
    )
    return file(_with_options(run, "attributes", fields))


def with_queries(*files: str, each: bool = False) -> Callable[[Callback], Callback]:
    """Passes a `Query` for any of these arguments that is a database's URL.

    `--query` is for all of them. With `each`, they also have options such as `--prior-query`.
    """
    own = files if each else ()

    def decorated(command: Callback) -> Callback:
        @wraps(command)
        def run(query: str | None, **options: Any) -> Any:
            sql = {file: options.pop(f"{file}_query") for file in own}
            unused = {f"--{file}-query" for file in own if sql[file] is not None}
            unused |= set() if query is None else {"--query"}

            def queried(file: str, source: str | None) -> str | Query | None:
                text = query if sql.get(file) is None else sql[file]
                if text is None or not (source and is_database(source)):
                    return source
                unused.discard("--query" if sql.get(file) is None else f"--{file}-query")
                return Query(source, text)

            for file in files:
                if isinstance(given := options[file], tuple):
                    options[file] = tuple(queried(file, source) for source in given)
                else:
                    options[file] = queried(file, given)
            if unused:
                raise click.UsageError(
                    f"{min(unused)} has no database to read: give its URL in place of a file, as "
                    "in postgresql://HOST/DATABASE or sqlite:///FILE"
                )
            return command(**options)

        section = "How to read a database, whose URL is given in place of a FILE"
        option = partial(click.option, cls=Option, section=section, metavar="SQL")
        with_sql: Callback = run
        for file in reversed(own):
            with_sql = option(f"--{file}-query", help=f"The query for --{file} alone.")(with_sql)
        return option("--query", help="The query that gives the rows.")(with_sql)

    return decorated


@contextmanager
def showing_notes() -> Iterator[None]:
    """Print warnings about the input on standard error, so that `--json` does not hide them."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, InputWarning):
            # Rich moves a `print` above its spinner, but not a `click.echo`.
            print(f"Note: {text(str(message))}", file=sys.stderr)
        else:
            show_other(message, category, *rest, **more)

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show
        yield


class ManyNewer(HelpCommand):
    """`-n a b c`, which is what a shell makes of `-n runs/*`, means `-n a -n b -n c`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        [flags] = [option.opts for option in self.params if option.name == "newer"]
        spread: list[str] = []
        for arg in args:
            is_file = arg == STDIN or not arg.startswith("-")
            if len(spread) > 1 and spread[-2] in flags and is_file:
                spread.append(spread[-2])
            spread.append(arg)
        return super().parse_args(ctx, spread)


def expanded(patterns: Sequence[str | Query]) -> list[str | Query]:
    return [
        each for one in patterns for each in ([one] if isinstance(one, Query) else matching(one))
    ]
