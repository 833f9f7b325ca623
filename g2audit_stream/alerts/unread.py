"""Read the change log on from the last look. A run is read only once it is whole."""

from contextlib import suppress
from itertools import groupby, takewhile
from typing import NamedTuple

from g2audit_stream.alerts import net_moves
from g2audit_stream.alerts.activity import Activity, Standing, summarise
from g2audit_stream.errors import BeyondLog
from g2audit_stream.queries.runs import Run
from g2audit_stream.queries.snapshot import Snapshot
from g2audit_stream.store import change_log, log_frames, past, runs
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables

COMMITS = 1000  # the most that one look reads
# A summary costs as much for one move as for a thousand, so small commits share one.
_MOVES_AT_ONCE = 2**15


class Unread(NamedTuple):
    commits: list[Activity]
    overflowed: bool  # some could not be read
    next: int  # the entry of the change log to read next
    runs: list[Snapshot]  # of those that have ended, unless the figures are still theirs
    run_ended: int


def read_on(
    store: Store, tables: Tables, start: int, run_ended: int, after: int, snapshot: Snapshot
) -> Unread:
    """From entry `start`, and from the end of a run at sequence `run_ended`, up to the snapshot.

    What came before the baseline, or up to sequence `after`, is left out.
    """
    head, nothing = tables.head, Unread([], False, start, [], run_ended)
    if head.run or head.run_ended > snapshot.sequence:
        return nothing
    latest = runs.ended(tables.connection, tables.keys, head) if head.run_ended != run_ended else ()
    baseline_at = head.baseline.loaded_at or 0
    ended = list(
        takewhile(
            lambda run: run.sequence > max(run_ended, after) and (run.ended or 0) > baseline_at,
            (run for run in latest if run.snapshot),
        )
    )
    firsts = [run.first for run in ended if not run.is_first and run.first >= head.log.whole_from]
    # Earlier runs that cannot be netted are passed over.
    start = max([start, *(run.end or 0 for run in ended if run.first not in firsts)])
    first = max(start, min(firsts)) if firsts else head.log.next
    until = head.sequence if firsts else snapshot.sequence
    commits, overflowed, following = _commits(tables, start, first, after, until)
    net = _net(tables, first) if firsts else None
    if firsts and store.head().runs != head.runs:
        return nothing  # the next run has mixed itself into what was read
    earlier = (Run.of(run).snapshot for run in reversed(ended) if run.sequence < snapshot.sequence)
    return Unread(
        commits=[*commits, *filter(None, [net])],
        overflowed=overflowed or len(ended) > (len(firsts) if net else 0),
        next=following,
        runs=[*filter(None, earlier)],
        run_ended=head.run_ended,
    )


def _commits(
    tables: Tables, start: int, netted: int, after: int, until: int
) -> tuple[list[Activity], bool, int]:
    """Summarise the commits after sequence `after` and up to `until`, from entry `start` on.

    The newer side's are skipped from entry `netted` on, since `_net` covers them. Also return
    whether any could not be read, and the entry to read next.
    """
    head, wanted = tables.head, {}
    loaded_at = max(side.loaded_at or 0 for side in (head.baseline, head.sides["newer"]))
    number = max(start, head.log.first, head.log.next - COMMITS)
    overflowed = min(number, netted) > start
    for entry in change_log.entries(tables, range(number, head.log.next)):
        header = entry.header if entry else None
        if header and header.sequence > until:
            break
        if header is None:
            overflowed = True
        elif header.load or (number >= netted and header.side == "newer"):
            pass
        # A repair begins a generation with the same sides.
        elif header.sequence > after and (
            header.generation == head.generation or header.time > loaded_at
        ):
            wanted[number] = header
        number += 1
    commits = []
    for _, group in groupby(wanted, lambda n: (wanted[n].side, wanted[n].moves // _MOVES_AT_ONCE)):
        numbers = list(group)
        first, blocks = wanted[numbers[0]], dict(log_frames.unpacked(tables, numbers))
        if blocks:
            block = change_log.stacked_blocks([*blocks.values()])
            commits.append(summarise(first.side, Standing(*first.before), block))
        overflowed |= len(blocks) < len(numbers)
    return commits, overflowed, number


def _net(tables: Tables, first: int) -> Activity | None:
    # Rows from both sides of a commit that lands meanwhile need not add up.
    with suppress(BeyondLog, past.Rebuilt, ArithmeticError, LookupError, ValueError):
        if found := net_moves.since(tables, first):
            (prior, newer), block = (found[0].prior, found[0].newer), found[1]
            only_newer = newer.records - newer.shared
            before = Standing(
                newer.shared, only_newer, prior.pairs, newer.pairs, newer.common_pairs
            )
            return summarise("newer", before, block)
    return None
