import shlex
import sys
from pathlib import Path

import orjson
import pytest

from g2audit_stream import cli


class Outcome:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def figures(self):
        assert self.code == 0, self.err
        return orjson.loads(self.out)

    @property
    def counts(self):
        """Shared and one-sided records, then prior, newer and common pairs."""
        records, pairs = self.figures["records"], self.figures["pairs"]
        one_sided = records["only_prior"] + records["only_newer"]
        return records["shared"], one_sided, pairs["prior"], pairs["newer"], pairs["common"]

    @property
    def refusal(self):
        assert (self.code, self.out) == (cli.MISTAKE, "")
        return self.err.splitlines()[-1]


@pytest.fixture
def compare(monkeypatch, capsys):
    """Runs `g2audit compare --json` in a folder, which may be named from this one."""

    def run(folder, arguments):
        monkeypatch.chdir(Path(__file__).parent / folder)
        monkeypatch.setattr(sys, "argv", ["g2audit", "compare", "--json", *shlex.split(arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
