"""Messages are written once, in a command's flags, and respelled for a Python caller."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Any other `--some-flag VALUE` is `some_flag=VALUE`.
_IN_PYTHON = {
    "-o": "report=",
    "--report": "report_file=",
    "--discard": "discard=True",
    "--matches-only": "matches_only=True",
    "--prior-matches-only": "prior_matches_only=True",
    "--newer-matches-only": "newer_matches_only=True",
    "--sample entities|records": "sample='entities' or 'records'",
    "--sample records": "sample='records'",
    "--newer": "side='newer'",
    "--query SQL": "Query(url, sql)",
    "--pair-sources": "Columns(pair_sources=)",
    "--threshold": "Columns(threshold=)",
    "`g2audit alerts`": "audit.alerts.list()",
    "`g2audit export --side prior -o FILE`": "audit.export.entity_map('prior', FILE)",
    "`g2audit findings`": "audit.findings.page()",
    "`g2audit findings --only SIDE`": "audit.findings.one_sided(SIDE)",
    "`g2audit labels`": "audit.labels.page()",
    "`g2audit labels --conflicts`": "audit.labels.page(conflicts=True)",
    "`g2audit load` or `g2audit serve`": "audit.load() or audit.send()",
    "`g2audit review log`": "audit.reviews.log()",
    "`g2audit runs`": "audit.runs.list()",
    "`g2audit verify --repair`": "audit.repair()",
    "`load --show COLUMNS`": "audit.load(show=COLUMNS)",
}
_KNOWN = "|".join(map(re.escape, sorted(_IN_PYTHON, key=len, reverse=True)))
_FLAG = rf"(?<![\w-])(?:(?:{_KNOWN})(?![\w-])|--([a-z-]+)(?: ([A-Z:]{{2,}}\b))?)"

# Not a context variable, since a command's threads would not inherit it.
_commands: list[None] = []


@contextmanager
def as_flags() -> Iterator[None]:
    """While a command runs, this whole process names flags."""
    _commands.append(None)
    try:
        yield
    finally:
        _commands.pop()


def spelled(words: str) -> str:
    """Our own `words`, with their flags as this caller would type them. Never a user's text."""

    def argument(found: re.Match[str]) -> str:
        return _IN_PYTHON.get(found[0]) or f"{found[1].replace('-', '_')}={found[2] or ''}"

    return words if _commands else re.sub(_FLAG, argument, words)
