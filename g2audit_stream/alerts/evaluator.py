"""Read, evaluate, commit: one look at an audit, stored on condition that no other came between."""

from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter

import orjson
from pydantic import TypeAdapter

from g2audit_stream import times
from g2audit_stream.alerts.delivery.outbox import Notice, Outbox, ReceiverKind
from g2audit_stream.alerts.evaluation import Look, Outcome, evaluate
from g2audit_stream.alerts.incidents import (
    CHECKED_SECONDS,
    Adoption,
    Incident,
    archiving,
    parse_adoption,
    parse_silence,
)
from g2audit_stream.alerts.inspector import Answers, StoredEntities
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.alerts.rules.base import Rule
from g2audit_stream.alerts.state import Memory
from g2audit_stream.alerts.unread import read_on
from g2audit_stream.alerts.view import SLICES, Slice
from g2audit_stream.alerts.witness import has_baseline
from g2audit_stream.core.scoring import with_labels
from g2audit_stream.logs import log
from g2audit_stream.queries import history
from g2audit_stream.queries.snapshot import Snapshot, has_backlog, read_snapshot
from g2audit_stream.store import view
from g2audit_stream.store.label_figure import follower_of
from g2audit_stream.store.label_follower import Followed
from g2audit_stream.store.redis.pinned import Command, PinnedConnection
from g2audit_stream.store.schema import Head, parsed, unique
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables

_MEMORY, _SLICE = TypeAdapter(Memory), TypeAdapter(Slice)
_MISSED_SNAPSHOTS = 500
# A fault is first seen a look or two after it began.
_BEFORE_MS = 2000


class Evaluator:
    def __init__(
        self, store: Store, rules: Mapping[str, Rule], url: str, receivers: Iterable[ReceiverKind]
    ) -> None:
        self._store, self._rules, self._url = store, rules, url
        self._keys = AlertKeys(store.keys)
        self._outboxes = [Outbox(store, receiver) for receiver in receivers]
        # What this process last stored. It holds for as long as Redis has the same token.
        self._token: bytes | None = None
        self._memory = Memory()
        self._slices: list[Slice] = []
        self._answers: Answers = {}
        self._failing: set[str] = set()

    @property
    def failing(self) -> list[str]:
        """The rules that raised an error in the last look."""
        return sorted(self._failing)

    def look(self, now: int | None = None) -> list[Notice]:
        """Check the rules once, and return the notices queued. `now` defaults to Redis's clock."""
        keys, store = self._keys, self._store
        with store.pinned() as connection:
            connection.call("WATCH", keys.token, keys.open, keys.silence, keys.adoption)
            snapshot = read_snapshot(store)
            now = times.parse_time(snapshot.time) if now is None else now
            labels = _followed(store, snapshot) if snapshot.labels else None
            head = store.read_head(connection)
            if head.generation != snapshot.generation:
                connection.call("UNWATCH")
                return []
            if (
                labels
                and head.labels.version
                and not (head.run or head.run_ended > snapshot.sequence)
            ):
                snapshot = with_labels(snapshot, labels.totals)
            else:  # there are no labels now, or a run began while they were judged
                labels = None
            (token, silence, adopted, checked, read), stored, lost = connection.pipeline(
                [
                    ("MGET", keys.token, keys.silence, keys.adoption, keys.checked, keys.read),
                    ("HVALS", keys.open),
                    ("EXISTS", keys.baseline_lost),
                ]
            )
            is_takeover = token is None or token != self._token
            if is_takeover:
                self._reload(connection, token)
            incidents = [parsed(Incident, value).as_of(head, now) for value in stored]
            adoption = parse_adoption(adopted, head)
            tables, start = Tables(connection, store.keys, head), int(read or 1)
            after = _sequence_of(adoption)
            unread = read_on(store, tables, start, self._memory.run_ended, after, snapshot)
            reader = view.View(store, tables)
            entities = StoredEntities(reader, self._answers)
            was_unwatched = is_takeover or checked is None
            missed = self._missed(head, snapshot, adoption) if was_unwatched else []
            look = Look(
                now=now,
                snapshot=snapshot,
                baseline=head.baseline.generation,
                newer=head.sides["newer"].generation,
                entities=entities,
                commits=unread.commits,
                overflowed=unread.overflowed,
                missed=sorted([*missed, *unread.runs], key=attrgetter("time")),
                run_ended=unread.run_ended,
                log_entry=unread.next,
                adoption=adoption,
                labels=labels,
                undone=head.undone,
                baseline_lost=bool(lost) and not has_baseline(head),
                silenced=parse_silence(silence, now) is not None,
            )
            outcome = evaluate(self._rules, look, self._memory, self._slices, incidents, self._url)
            self._answers = entities.answers
            self._log_failures(outcome)

            writes = list(self._writes(outcome, incidents))
            writes += [("SET", keys.read, unread.next)] if unread.next != start else []
            writes += [("DEL", keys.baseline_lost)] if lost and has_baseline(head) else []
            writes += self._history_kept(outcome, incidents, snapshot)
            heartbeat = ("SET", keys.checked, self._problem(), "EX", CHECKED_SECONDS)
            if not writes:
                connection.pipeline([("UNWATCH",), heartbeat])
                return []
            token = unique().encode()
            if connection.atomically([*writes, heartbeat, ("SET", keys.token, token)]) is None:
                return []
        self._token, self._memory, self._slices = token, outcome.memory, outcome.slices
        return outcome.notices

    def _reload(self, connection: PinnedConnection, token: bytes | None) -> None:
        keys = self._keys
        memory, slices = connection.pipeline([("GET", keys.memory), ("LRANGE", keys.slices, 0, -1)])
        self._memory = _MEMORY.validate_json(memory or "{}")
        self._slices = [_SLICE.validate_json(each) for each in slices]
        self._token = token

    def _missed(self, head: Head, snapshot: Snapshot, adoption: Adoption | None) -> list[Snapshot]:
        """Loads and commands record their snapshots, also while no worker runs."""
        after = max(self._memory.sequence, _sequence_of(adoption))
        since = max(head.baseline.loaded_at or 0, self._memory.sequence_at)
        return [
            past
            for past in history.between(self._store, since, None, _MISSED_SNAPSHOTS)
            if after < past.sequence <= snapshot.sequence and past.status != "loading"
        ]

    def _writes(self, outcome: Outcome, incidents: list[Incident]) -> Iterator[Command]:
        keys = self._keys
        if outcome.memory != self._memory:
            yield ("SET", keys.memory, _MEMORY.dump_json(outcome.memory))
        if self._slices and not outcome.slices:
            yield ("DEL", keys.slices)
        elif outcome.slices is not self._slices and outcome.slices:
            yield ("RPUSH", keys.slices, _SLICE.dump_json(outcome.slices[-1]))
            yield ("LTRIM", keys.slices, -SLICES, -1)
        for incident in outcome.resolved:
            yield ("HDEL", keys.open, incident.id)
            yield from archiving(keys, incident)
        for incident in outcome.open.values():
            if incident not in incidents:
                yield ("HSET", keys.open, incident.id, orjson.dumps(incident))
        for notice in outcome.notices:
            yield from (outbox.push(notice) for outbox in self._outboxes)

    def _history_kept(
        self, outcome: Outcome, incidents: list[Incident], snapshot: Snapshot
    ) -> list[Command]:
        """The snapshots from before a fault, and from when its incident opens and resolves."""
        known = {incident.id for incident in incidents}
        opened = [incident for incident in outcome.open.values() if incident.id not in known]
        if not opened and not outcome.resolved:
            return []
        before = [times.parse_time(incident.began) - _BEFORE_MS for incident in opened]
        return history.keeping(self._store, snapshot, before)

    def _log_failures(self, outcome: Outcome) -> None:
        for name, error in outcome.failures.items():
            if name not in self._failing:
                log.error("Alert rule %s failed", name, exc_info=error)
        self._failing = set(outcome.failures)

    def _problem(self) -> str:
        if self._failing:
            names = ", ".join(self.failing)
            return f"Some alert rules fail, and the worker's log says why: {names}."
        return "" if self._rules else "Every alert rule of this audit is disabled."


def _followed(store: Store, snapshot: Snapshot) -> Followed:
    """A backlog needs the cores, and its states are passing ones, so labels may trail it."""
    follower = follower_of(store)
    is_behind = snapshot.status == "catching_up" or has_backlog(snapshot)
    return follower.recent(store) if is_behind else follower.follow(store)


def _sequence_of(adoption: Adoption | None) -> int:
    return adoption.snapshot.sequence if adoption else 0
