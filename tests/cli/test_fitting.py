import pytest

from g2audit_stream.cli.output import show
from g2audit_stream.wording.table import Table

HEADERS = ("Prior", "Newer", "Record", "Newer key", "Name", "Summary")
ROWS = [
    ("fl:we_ln:li-66", "US5767304-1", f"US583443{n}-2", "first+last+city", "~ Wenhong Li", words)
    for n, words in enumerate(["short", "a sentence that goes on " * 6])
]


@pytest.mark.parametrize(("width", "blocks"), [(60, 3), (80, 2), (300, 1)])
def test_a_terminal_of_any_width_shows_ids_whole_and_beside_their_record(
    width, blocks, capsys, monkeypatch
):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    show(Table(HEADERS, ROWS))
    lines = capsys.readouterr().out.splitlines()
    for row in ROWS:
        own = [line for line in lines if row[2] in line]
        assert len(own) == blocks
        assert all(any(cell in line for line in own) for cell in row[:-1])
    assert "".join(lines).count("sentence") == 6
