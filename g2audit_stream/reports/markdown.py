"""A report in GitHub's Markdown, short enough for a comment on a pull request.

GitHub finds links, mentions, emoji and formulas in text even after a backslash, but never in a code
span. So any word that is not plainly a word or a number goes into one, whoever wrote it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from g2audit_stream.core.names import Cell
from g2audit_stream.reports import blocks
from g2audit_stream.reports.blocks import AGREEMENTS, Outline, ReportBlock, Value, visible
from g2audit_stream.wording import segments, sweep
from g2audit_stream.wording.table import Table

MARKER = "<!-- g2audit report -->"
LIMIT = 65_536  # GitHub counts characters, and these are bytes, which are never fewer

_WORD = r"[^\W_]+(?:['-][^\W_]+)*"
_NUMBER = r"-?\d[\d,]*(?:\.\d+)?%?|\d\d:\d\d|[-±]"
_PLAIN = re.compile(rf"\(?(?:{_WORD}|{_NUMBER})\)?[.,:;]?|")
_REFERENCE = re.compile(r"gh-\d|[\da-f]{7}|www", re.IGNORECASE)  # to an issue, commit or site
_EMPHASIS = {"shared": "_", "unique": "**"}
_ALERTS = {"good": "TIP", "warning": "WARNING", "critical": "CAUTION"}
_BAR = 20
_LINE = 1500  # characters of a paragraph


@dataclass
class _Rows:
    """A table, which can give up rows to make room."""

    head: list[str]
    rows: list[str]
    left_out: int = 0

    def __str__(self) -> str:
        table = "\n".join([*self.head, *self.rows] if self.rows else [])
        return f"{table}\n\nRows left out for length: {self.left_out:,}" if self.left_out else table

    def halve(self) -> None:
        kept = len(self.rows) // 2
        self.left_out += len(self.rows) - kept
        del self.rows[kept:]


def markdown(outline: Outline) -> str:
    parts = [MARKER, f"## {_prose(outline.title)}", *_drawn([outline.subtitle, *outline.summary])]
    for section in outline.sections:
        parts += [f"### {section.title}", *_drawn(section.blocks)]
    tables = [part for part in parts if isinstance(part, _Rows)]
    while len((whole := "\n\n".join(map(str, parts)) + "\n").encode()) > LIMIT:
        if tables := [table for table in tables if table.rows]:
            max(tables, key=lambda table: len(str(table).encode())).halve()
        else:
            parts[-2:] = ["The rest is left out for length."]
    return whole


def _drawn(given: Iterable[ReportBlock]) -> Iterator[str | _Rows]:
    for block in given:
        match block:
            case str(words) | blocks.Lead(words):
                yield _paragraph(words)
            case blocks.Callout(tone, words):
                yield f"> [!{_ALERTS.get(tone, 'NOTE')}]\n> {_paragraph(words)}"
            case Table():
                cells = [list(map(_prose, row)) for row in block.rows]
                yield _table(block.headers, cells, block.words)
            case blocks.Tiles(tiles):
                names = [f"{tile.name}, {tile.basis}".removesuffix(", ") for tile in tiles]
                notes = ["<br>".join(map(_prose, tile.notes)) for tile in tiles]
                yield _table(names, [[f"**{tile.value}**" for tile in tiles], notes])
            case blocks.RecordGroups():
                yield from _records(block)
            case blocks.AgreementKey():
                marks = (_value(Value(meaning, kind)) for kind, meaning in AGREEMENTS.items())
                yield f"Values: {', '.join(marks)}."
            case blocks.Dots(rows):
                cells = [
                    [_prose(segments.name_of(row)), _bar(row.precision), _bar(row.recall)]
                    for row in rows
                ]
                yield _table((rows[0].by, "Precision", "Recall"), cells)
            case blocks.Curve(found):
                key = "* best F1, + best recall at the given precision, ! glued"
                yield "\n".join(["```text", *sweep.chart(found), key, "```"])


def _records(block: blocks.RecordGroups) -> Iterator[str | _Rows]:
    yield f"#### {_paragraph(block.title)} ({block.tag})"
    rows = [
        ["" if n else _prose(group.title), *map(_value, row)]
        for group in block.groups
        for n, row in enumerate(group.rows)
    ]
    yield _table(block.headers, rows)
    if block.note:
        yield _paragraph(block.note)


def _table(
    headers: Sequence[str], rows: Iterable[Iterable[str]], words: Sequence[bool] = ()
) -> _Rows:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    rules = ["---" if left else "--:" for left in words or [True] * len(headers)]
    return _Rows([line(map(_prose, headers)), line(rules)], list(map(line, rows)))


def _value(value: Value) -> str:
    around = _EMPHASIS.get(value.agreement or "", "")
    return around + _code(visible(value.text)) + around if value.text else ""


def _bar(score: float | None) -> str:
    if score is None:
        return "-"
    filled = round(_BAR * score)
    return "█" * filled + "░" * (_BAR - filled)


def _paragraph(words: str) -> str:
    return _prose(words if len(words) <= _LINE else f"{words[:_LINE]}…")


def _prose(cell: Cell) -> str:
    def is_plain(word: str) -> bool:
        return bool(_PLAIN.fullmatch(word) and not _REFERENCE.search(word))

    runs = groupby(visible(cell).strip(" ").split(" "), is_plain)
    return " ".join(" ".join(run) if plain else _quoted(" ".join(run)) for plain, run in runs)


def _quoted(words: str) -> str:
    """The words in a code span, with the sentence's punctuation outside it.

    That includes a bracket whose partner is not among these words.
    """
    end = len(words) - words[1:].endswith(tuple(".,:;"))
    unclosed = words.count("(") - words.count(")")
    start = int(unclosed > 0 and words[: end - 1].startswith("("))
    end -= unclosed < 0 and words[1:end].endswith(")")
    return words[:start] + _code(words[start:end]) + words[end:]


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " * (len(fence) > 1 or text != text.strip())
    return f"{fence}{space}{text}{space}{fence}"
