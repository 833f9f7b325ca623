"""Columns give the same results for few rows, which go through Python, as for many."""

import random

import numpy as np
import polars as pl
import pytest

from g2audit_stream.core.columns import FEW, Blobs, fewer
from g2audit_stream.core.sorting import grouped


def test_bytes_that_are_no_text_do_not_pass_for_a_blank():
    column = Blobs.of_bytes([b"a", b"", b"\xff"])
    assert column[:2].text_series().to_list() == ["a", None]
    with pytest.raises(pl.exceptions.PolarsError):
        column.text_series()


@pytest.mark.parametrize("count", [0, 1, 2, FEW, FEW + 1, 10 * FEW])
def test_byte_strings_of_any_number_of_rows(count):
    rng = random.Random(count)
    texts = ["".join(rng.choices("aé:\x00", k=rng.randrange(4))) for _ in range(count + 1)]
    column, rows = Blobs.of(texts)[1:], [text.encode() for text in texts[1:]]
    places = rng.choices(range(count), k=count)
    chosen = column[np.array(places, np.int64)]

    assert column.tolist() == rows
    assert chosen.tolist() == [rows[at] for at in places]
    assert column[column.lengths > 1].tolist() == [row for row in rows if len(row) > 1]
    assert column.equals(chosen).tolist() == [rows[at] == rows[to] for at, to in enumerate(places)]
    assert column.find(":").tolist() == [row.find(b":") for row in rows]
    assert column.before(":").tolist() == [row[: max(row.find(b":"), 0)] for row in rows]
    for each in (column, column.lengths):
        values, back = fewer(each)
        assert values[back].tolist() == each.tolist()


@pytest.mark.parametrize("count", [0, 1, 500])
def test_groups_begin_where_numpy_says(count):
    keys = np.random.default_rng(count).integers(-20, 20, count)
    _, *expected = np.unique(keys, return_index=True, return_inverse=True)
    assert [each.tolist() for each in grouped(keys)] == [each.tolist() for each in expected]
