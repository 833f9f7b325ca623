"""Read, judge, commit: one look at an audit, stored on condition that no other came between."""

from collections.abc import Iterable, Iterator, Mapping

import orjson
from pydantic import TypeAdapter

from g2audit_stream import times
from g2audit_stream.alerts.incidents import (
    CHECKED_SECONDS,
    RESOLVED_KEPT,
    parse_incident,
    parse_silence,
)
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.alerts.levels import EntitySize
from g2audit_stream.alerts.outbox import Notice, Outbox, ReceiverKind
from g2audit_stream.alerts.rule import Rule
from g2audit_stream.alerts.step import Memory, Step
from g2audit_stream.alerts.view import SLICES, Large, Slice
from g2audit_stream.store import activity
from g2audit_stream.store.head import Head, unique
from g2audit_stream.store.link import Command, Link
from g2audit_stream.store.snapshot import Snapshot, read_snapshot
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables

_LARGEST = 100
_MEMORY, _SLICE = TypeAdapter(Memory), TypeAdapter(Slice)


class Lookout:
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

    def look(self, now: int | None = None) -> list[Notice]:
        """Gives the notices that it queued. The time is Redis's, unless `now` is given."""
        keys = self._keys
        with self._store.link() as link:
            link.call("WATCH", keys.token, keys.open, keys.silence)
            snapshot = read_snapshot(self._store)
            now = times.parse_time(snapshot.time) if now is None else now
            head = self._store.read_head(link)
            if head.generation != snapshot.generation:
                link.call("UNWATCH")
                return []
            token, silence, stored = link.pipeline(
                [("GET", keys.token), ("GET", keys.silence), ("HVALS", keys.open)]
            )
            if token is None or token != self._token:
                self._reload(link, token)
            incidents = [parse_incident(value).as_of(head, now) for value in stored]
            silenced = parse_silence(silence, now) is not None
            step = Step(
                self._rules, self._memory, incidents, url=self._url, now=now, silenced=silenced
            )
            slices = self._slices if self._memory.generation == snapshot.generation else []
            unread = activity.unread(link, self._store.keys, snapshot)
            step.take(snapshot, unread, slices, self._large(link, head, snapshot))

            changed = [each for each in step.open.values() if each not in incidents]
            writes = [*unread.clear, *self._writes(step)]
            writes += [("HSET", keys.open, each.id, orjson.dumps(each)) for each in changed]
            problem = "" if self._rules else "Every alert rule of this audit is disabled."
            checked = ("SET", keys.checked, problem, "EX", CHECKED_SECONDS)
            if not writes:
                link.pipeline([("UNWATCH",), checked])
                return []
            token = unique().encode()
            if link.atomically([*writes, checked, ("SET", keys.token, token)]) is None:
                return []
        self._token, self._memory = token, step.memory
        self._slices = [*slices, step.filled][-SLICES:] if step.filled else slices
        return step.notices

    def _reload(self, link: Link, token: bytes | None) -> None:
        keys = self._keys
        memory, slices = link.pipeline([("GET", keys.memory), ("LRANGE", keys.slices, 0, -1)])
        self._memory = _MEMORY.validate_json(memory) if memory else Memory()
        self._slices = [_SLICE.validate_json(each) for each in slices]
        self._token = token

    def _writes(self, step: Step) -> Iterator[Command]:
        keys = self._keys
        if step.memory != self._memory:
            yield ("SET", keys.memory, _MEMORY.dump_json(step.memory))
        if step.memory.generation != self._memory.generation:
            yield ("DEL", keys.slices)
        if step.filled:
            yield ("RPUSH", keys.slices, _SLICE.dump_json(step.filled))
            yield ("LTRIM", keys.slices, -SLICES, -1)
        for incident in step.resolved:
            yield ("HDEL", keys.open, incident.id)
            yield ("LPUSH", keys.resolved, orjson.dumps(incident))
            yield ("LTRIM", keys.resolved, 0, RESOLVED_KEPT - 1)
        for notice in step.notices:
            yield from (outbox.push(notice) for outbox in self._outboxes)

    def _large(self, link: Link, head: Head, snapshot: Snapshot) -> list[Large]:
        records = snapshot.records.shared + snapshot.records.only_newer
        limits = [r.limit(records) for r in self._rules.values() if isinstance(r, EntitySize)]
        if not limits:
            return []
        tables = Tables(link, self._store.keys, head)
        bounds = ("+inf", f"({min(limits)}", "LIMIT", 0, _LARGEST)
        found = link.call("ZREVRANGEBYSCORE", tables.key("newer:large"), *bounds)
        if not found:
            return []
        rows = tables.entities("newer", [entity.decode() for entity in found])
        return [
            Large(entity, size, squares // max(shared, 1))
            for entity, size, shared, squares in rows["entity", "size", "shared", "squares"].rows()
        ]
