"""Equal values in a column, found by sorting their hashes, which is quicker than a hash table.

Fresh memory costs as much as the work itself, so steps are in place, or a block at a time.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import numpy.typing as npt
import polars as pl

RowNumbers = npt.NDArray[np.uint32]
_BLOCK = 2**16


def numbered(values: pl.Series) -> tuple[pl.Series, RowNumbers]:
    """The distinct values, null among them, and each row's place in those."""
    values = values.rechunk()
    first = first_rows(values)
    is_first = first == np.arange(len(first), dtype=np.uint32)
    return values.filter(is_first), np.cumsum(is_first, dtype=np.uint32)[first] - 1


def first_rows(values: pl.Series, seed: int = 0) -> RowNumbers:
    """For each row, the first row with an equal value."""
    values = values.rechunk()  # gathering from several chunks is ten times slower
    # A hash's low bits give way to its row, so that a plain sort brings the rows along, in order.
    row_mask = np.uint64((1 << len(values).bit_length()) - 1)
    keys, first = np.empty(len(values), np.uint64), np.empty(len(values), np.uint32)
    blocks = [range(len(values))[at : at + _BLOCK] for at in range(0, len(values), _BLOCK)]

    def add_keys(block: range) -> None:
        hashes = values.slice(block.start, _BLOCK).hash(seed).to_numpy()
        rows = np.arange(block.start, block.stop, dtype=np.uint32)
        keys[block.start : block.stop] = hashes & ~row_mask | rows

    def collisions(block: range) -> list[int]:
        own, firsts = values.slice(block.start, _BLOCK), values[first[block.start : block.stop]]
        return [] if own.equals(firsts) else [block[at] for at in own.ne_missing(firsts).arg_true()]

    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
        list(threads.map(add_keys, blocks))
        keys.sort()
        for block in blocks:
            # A run of equal hashes may begin before the block, so its first key is searched for.
            own = keys[block.start : block.stop]
            rows = (own & row_mask).view(np.int64)
            leaders = np.r_[int(keys[keys.searchsorted(own[0] & ~row_mask)] & row_mask), rows[1:]]
            runs = np.r_[0, np.arange(1, len(own)) * ((own[1:] ^ own[:-1]) > row_mask)]
            first[rows] = leaders[np.maximum.accumulate(runs)]
        others = np.array([row for rows in threads.map(collisions, blocks) for row in rows])
    if len(others):  # they share only a hash with their first row, so they get another hash
        first[others] = others[first_rows(values.gather(others), seed + 1)]
    return first
