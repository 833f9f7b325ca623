"""Incidents, and what people do with them: list, acknowledge and silence."""

from __future__ import annotations

import builtins
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

import orjson
from pydantic import TypeAdapter

from g2audit_stream import times
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.audit.sides import Side
from g2audit_stream.errors import BadInput, Conflict, NotFound, TooLarge
from g2audit_stream.store.head import Head
from g2audit_stream.store.store import Store

Severity = Literal["warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("warning", "critical")
# The condition ended; a side was replaced; the rule left the settings.
Resolution = Literal["recovered", "replaced", "rule_removed"]

RESOLVED_KEPT = 200
CHECKED_SECONDS = 15
_UNCHECKED = (
    f"No worker has checked this audit's alert rules in the last {CHECKED_SECONDS} seconds, so a "
    "fault would open no incident. Run `g2audit serve` for it."
)
_NOTE_CHARACTERS = 500
_LONGEST_SILENCE_DAYS = 30


@dataclass(frozen=True)
class Change:
    figure: str
    before: int | float | None
    after: int | float | None


@dataclass(frozen=True)
class Entity:
    side: Side
    entity_id: str
    size: int
    records: int  # wrongly joined or split, or newly matched; records moved together count once
    pairs: int  # the new positives, new negatives or unjudged pairs that it gained
    match_key: str | None


@dataclass(frozen=True)
class Cause:
    """A match key or data source. `count` is as `Entity.records`; history explains `expected`."""

    name: str | None
    count: int
    expected: float


@dataclass(frozen=True)
class Evidence:
    """Each list has the most telling first."""

    figures: list[Change] = field(default_factory=list)
    entities: list[Entity] = field(default_factory=list)
    match_keys: list[Cause] = field(default_factory=list)
    data_sources: list[Cause] = field(default_factory=list)


@dataclass(frozen=True)
class Incident:
    id: str
    audit: str
    rule: str
    kind: str
    severity: Severity
    summary: str
    evidence: Evidence
    link: str
    generation: str
    began: str  # when the rule began to hold
    opened: str
    state: Literal["open", "resolved"] = "open"
    resolved: str | None = None
    resolution: Resolution | None = None
    acknowledged: str | None = None
    note: str | None = None
    notices: int = 0  # how often receivers have been told of it: 0 while a silence holds it back

    def closed(self, moment: int, resolution: Resolution) -> Incident:
        resolved = max(times.iso(moment), self.opened)
        return replace(self, state="resolved", resolved=resolved, resolution=resolution)

    def as_of(self, head: Head, now: int) -> Incident:
        """Replacing a side closes an incident, whether or not a worker has seen that yet."""
        if self.resolved or self.generation == head.generation:
            return self
        loaded = max(side.loaded_at or 0 for side in head.sides.values())
        return self.closed(loaded if times.iso(loaded) >= self.opened else now, "replaced")


@dataclass(frozen=True)
class Silence:
    until: str
    note: str | None = None


@dataclass(frozen=True)
class AlertStatus:
    """An empty `open` is good news only while the rules are `checked`."""

    audit: str
    checked: bool
    reason: str | None  # why they are not
    open: list[Incident]
    silence: Silence | None


def parse_incident(stored: bytes) -> Incident:
    return _adapter().validate_json(stored)


def parse_silence(stored: bytes | None, now: int) -> Silence | None:
    silence = Silence(**orjson.loads(stored)) if stored else None
    return silence if silence and silence.until > times.iso(now) else None


class Alerts:
    """One audit's incidents. All of this works whether or not a worker runs."""

    def __init__(self, store: Store) -> None:
        self._store, self._keys = store, AlertKeys(store.keys)

    def list(self, *, open_only: bool = False) -> builtins.list[Incident]:
        """The open ones first, then the latest first. `open_only` is cheap enough to poll."""
        # No transaction, which a full Redis refuses. One that resolves meanwhile is read twice.
        past = [] if open_only else [("LRANGE", self._keys.resolved, 0, -1)]
        with self._store.link() as link:
            parts = link.pipeline([("HVALS", self._keys.open), *past])
            head, now = self._store.read_head(link), link.now()
        stored = (parse_incident(value) for part in parts for value in part)
        found = [*{incident.id: incident.as_of(head, now) for incident in stored}.values()]
        found.sort(key=lambda incident: (not incident.resolved, incident.opened), reverse=True)
        return [incident for incident in found if not (open_only and incident.resolved)]

    def status(self) -> AlertStatus:
        """Whether the rules are being checked, with the open incidents and the silence."""
        reason = self.why_unchecked()
        incidents = self.list(open_only=True)
        return AlertStatus(self._store.audit, not reason, reason, incidents, self.silenced())

    def why_unchecked(self) -> str | None:
        with self._store.link() as link:
            problem: bytes | None = link.call("GET", self._keys.checked)
        return _UNCHECKED if problem is None else problem.decode() or None

    def get(self, incident_id: str) -> Incident:
        for incident in self.list():
            if incident.id == incident_id:
                return incident
        raise NotFound(
            f"audit {self._store.audit} has no incident {incident_id[:80]!r}: "
            "`g2audit alerts` lists them"
        )

    def acknowledge(self, incident_id: str, note: str | None = None) -> Incident:
        """Say that somebody is on it. That lapses if it worsens."""
        _check_note(note)
        while True:
            with self._store.link() as link:
                link.call("WATCH", self._keys.open)
                incident = self.get(incident_id)
                if incident.resolved:
                    raise Conflict(f"incident {incident.id} has already resolved")
                when = incident.acknowledged or times.iso(link.now())
                incident = replace(incident, acknowledged=when, note=note or incident.note)
                if link.atomically(
                    [("HSET", self._keys.open, incident.id, orjson.dumps(incident))]
                ):
                    return incident

    def silence(self, duration: str, note: str | None = None) -> Silence:
        """Hold back notices for a time such as `2h`. What is still open then is sent."""
        _check_note(note)
        seconds = times.parse_duration(duration)
        if not 0 < seconds <= _LONGEST_SILENCE_DAYS * 86400:
            raise BadInput(f"a silence lasts more than 0s and at most {_LONGEST_SILENCE_DAYS}d")
        with self._store.link() as link:
            self._store.read_head(link)
            silence = Silence(times.iso(link.now() + round(seconds * 1000)), note)
            link.call("SET", self._keys.silence, orjson.dumps(silence))
        return silence

    def unsilence(self) -> None:
        with self._store.link() as link:
            self._store.read_head(link)
            link.call("DEL", self._keys.silence)

    def silenced(self) -> Silence | None:
        with self._store.link() as link:
            self._store.read_head(link)
            return parse_silence(link.call("GET", self._keys.silence), link.now())


def _check_note(note: str | None) -> None:
    if note and len(note) > _NOTE_CHARACTERS:
        raise TooLarge(f"a note has at most {_NOTE_CHARACTERS} characters")
    if note and any("\ud800" <= character <= "\udfff" for character in note):
        raise BadInput("a note must be valid Unicode text")


@cache
def _adapter() -> TypeAdapter[Incident]:
    return TypeAdapter(Incident)
