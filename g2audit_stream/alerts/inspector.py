"""The rules' questions about entities, answered from Redis."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import islice
from math import isqrt
from typing import Any, TypeVar

from g2audit_stream.alerts.view import HANDFUL, SLICE_MS, EntityCounts
from g2audit_stream.core.sides import OTHER, Side
from g2audit_stream.core.totals import KINDS
from g2audit_stream.errors import BeyondLog
from g2audit_stream.queries import changes
from g2audit_stream.queries.findings.places import with_strangers
from g2audit_stream.store import change_log, runs, view

T = TypeVar("T")
Answers = dict[Hashable, Any]

_MEMBERS_READ = 1000


class StoredEntities:
    """`known` are the last look's `answers`. Each is reused until its commit or entity changes."""

    def __init__(self, stored: view.View, known: Answers) -> None:
        self._stored, self._known = stored, known
        self._commit = stored.head.generation, stored.head.sequence
        self.answers: Answers = {}
        self._read: dict[tuple[Side, str], view.Entity | None] = {}
        # Redis's own errors must end the look, and not pass for the fault of one rule.
        self._guard = stored.store.server.guard

    def worst(self, side: Side) -> list[EntityCounts]:
        def read() -> list[EntityCounts]:
            stored = self._stored
            tops = stored.connection.pipeline(
                ("ZREVRANGE", stored.key(side, kind), 0, HANDFUL - 1) for kind in KINDS
            )
            found = self.named(side, [entity.decode() for top in tops for entity in top])
            return sorted(found, key=lambda entity: entity.damage, reverse=True)[:HANDFUL]

        return self._once((self._commit, "worst", side), read)

    def most_strangers(self) -> list[str]:
        with self._guard():
            return [entity for _, entity in with_strangers(self._stored)[::-1][:HANDFUL]]

    def larger_than(self, size: int, *, unexplained: bool) -> list[EntityCounts]:
        key = self._stored.key("newer", "unexplained" if unexplained else "large")
        bounds = ("+inf", f"({size}", "LIMIT", 0, HANDFUL)
        with self._guard():
            found = self._stored.connection.call("ZREVRANGEBYSCORE", key, *bounds)
        return self.named("newer", [entity.decode() for entity in found])

    def named(self, side: Side, ids: Sequence[str]) -> list[EntityCounts]:
        found = self._rows(side, ids)
        return [EntityCounts(e.id, e.size, e.shared, e.degree, e.squares, e.late) for e in found]

    def strays(self, side: Side, entities: Sequence[EntityCounts]) -> dict[str, int]:
        self.answers |= {
            (side, e): self._known[side, e] for e in entities if (side, e) in self._known
        }
        if unknown := [each for each in entities if (side, each) not in self.answers]:
            rows = self._rows(side, [each.id for each in unknown if each.degree <= _MEMBERS_READ])
            with self._guard():
                counted = self._strays(side, rows)
            for each in unknown:
                # No cell is larger than this root, so at least the rest are strays.
                self.answers[side, each] = counted.get(each.id, each.shared - isqrt(each.squares))
        return {each.id: self.answers[side, each] for each in entities}

    def _strays(self, side: Side, rows: Sequence[view.Entity]) -> dict[str, int]:
        stored, found = self._stored, {}
        # A large entity's largest cell is almost sure to show in a sample of this many members.
        members = stored.rosters(rows, _MEMBERS_READ)
        homes = iter(stored.homes(OTHER[side], members).tolist())
        for row, own in zip(rows, members, strict=True):
            seen = Counter(filter(None, islice(homes, len(own))))
            is_whole = len(own) == row.size
            cells = seen if is_whole else stored.cells(row, stored.numbered(OTHER[side], seen))
            found[row.id] = row.shared - max(cells.values(), default=0)
        return found

    def _rows(self, side: Side, ids: Sequence[str]) -> list[view.Entity]:
        """Each is read once in a look, however many rules ask."""
        if unread := [(side, each) for each in ids if (side, each) not in self._read]:
            with self._guard():
                self._read |= dict.fromkeys(unread) | self._stored.entities(unread)
        return [row for each in dict.fromkeys(ids) if (row := self._read[side, each])]

    def ids_kept(self, since: int) -> float | None:
        def read() -> float | None:
            store, tables = self._stored.store, self._stored.tables
            last = next(runs.ended(tables.connection, tables.keys, tables.head), None)
            if last and (last.ended or 0) > since + SLICE_MS:
                return None
            with suppress(BeyondLog):
                first = change_log.first_since(tables, max(since, tables.head.log.whole_since))
                first = max(first, last.end or 0) if last else first
                return changes.counts_between(store, first).ids_kept
            return None

        return self._once((self._commit, "ids kept", since), read)

    def _once(self, question: Hashable, read: Callable[[], T]) -> T:
        if question not in self.answers:
            with self._guard():
                known = self._known
                self.answers[question] = known[question] if question in known else read()
        answer: T = self.answers[question]
        return answer
