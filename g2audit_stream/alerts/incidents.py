"""Incidents, and what people do with them: list, acknowledge, silence and adopt."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import orjson

from g2audit_stream import times
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.arguments import checked
from g2audit_stream.core.sides import Side
from g2audit_stream.errors import BadInput, Conflict, NotFound, TooLarge
from g2audit_stream.queries.snapshot import Snapshot, read_snapshot
from g2audit_stream.spelling import spelled
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import Head, parsed, unique
from g2audit_stream.store.store import Store
from g2audit_stream.tabular import Rows, Tabular

Severity = Literal["warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("warning", "critical")
# The condition ended; the baseline was replaced; the rule left the settings; the level was adopted.
Resolution = Literal["recovered", "replaced", "rule_removed", "adopted"]
# The kinds of rule that judge no entities, and those that compare with the audit's past.
ON_STREAM = frozenset(
    {"lag", "stalled", "silent", "rejected", "incomplete", "unfinished_run", "baseline_lost"}
)
WITH_REFERENCE = frozenset({"fall", "burst", "label_burst", "unjudged_shift"})

CHECKED_SECONDS = 15
_UNCHECKED = (
    f"No worker has checked this audit's alert rules in the last {CHECKED_SECONDS} seconds, so a "
    "fault would open no incident. Run `g2audit serve` for it."
)
_RESOLVED_KEPT = 200
_NOTE_CHARACTERS = 500
_ACKNOWLEDGEMENTS_KEPT = 50
_LONGEST_SILENCE_DAYS = 30


@dataclass(frozen=True)
class FigureChange:
    figure: str
    before: int | float | None
    after: int | float | None


@dataclass(frozen=True)
class EntityEvidence:
    """An entity that an incident blames, with its present counts."""

    side: Side
    entity_id: str
    size: int
    records: int  # outside its largest cell, or else those that the baseline lacks
    pairs: int  # its finding's; but `unjudged_shift` and `entity_size` include unjudged pairs
    match_key: str | None


@dataclass(frozen=True)
class LabelEvidence:
    """A label that the engine contradicts now."""

    id: str
    same: bool  # what it says
    data_sources: list[str]  # of its two records
    record_ids: list[str]
    match_key: str | None


@dataclass(frozen=True)
class Cause:
    """A match key or data source. `count` is in `Evidence.unit`; history explains `expected`."""

    name: str | None
    count: int
    expected: float


@dataclass(frozen=True)
class Evidence:
    """Each list has the most telling first."""

    figures: list[FigureChange] = field(default_factory=list)
    entities: list[EntityEvidence] = field(default_factory=list)
    match_keys: list[Cause] = field(default_factory=list)
    data_sources: list[Cause] = field(default_factory=list)
    unit: str = "errors"  # what the causes count, such as "wrong joins"
    labels: list[LabelEvidence] = field(default_factory=list)


@dataclass(frozen=True)
class Acknowledgement:
    time: str
    note: str | None


@dataclass(frozen=True)
class Incident(Tabular):
    """A fault that an alert `rule` found, with a `summary` and the `evidence` for it."""

    id: str
    audit: str
    rule: str
    kind: str
    severity: Severity
    summary: str
    evidence: Evidence
    link: str
    generation: str
    began: str  # when the fault did, as nearly as the rule can tell
    opened: str
    state: Literal["open", "resolved"] = "open"
    resolved: str | None = None
    resolution: Resolution | None = None
    acknowledged: str | None = None  # when it last was, unless it has worsened since
    note: str | None = None  # the latest
    notices: int = 0  # how often receivers have been told of it: 0 while a silence holds it back
    acknowledgements: list[Acknowledgement] = field(default_factory=list)
    baseline: str | None = None  # the baseline's generation; storage format 1 lacks it
    log_entry: int | None = None  # the first in the change log that its rule had yet to judge

    def __post_init__(self) -> None:
        if self.acknowledged and not self.acknowledgements:  # format 1 kept only one
            self.acknowledgements.append(Acknowledgement(self.acknowledged, self.note))

    def closed(self, moment: int, resolution: Resolution) -> Incident:
        resolved = max(times.iso(moment), self.opened)
        return replace(self, state="resolved", resolved=resolved, resolution=resolution)

    def recovered(self, moment: int, summary: str | None = None) -> Incident:
        summary = summary or f"This has ended: {self.summary}"
        return replace(self.closed(moment, "recovered"), summary=summary)

    def as_of(self, head: Head, now: int) -> Incident:
        """Replacing the baseline closes an incident, whether or not a worker has seen that yet."""
        prior = head.baseline
        is_later = times.iso(prior.loaded_at or 0) >= self.opened
        replaced = self.baseline != prior.generation if self.baseline else is_later
        if self.resolved or self.kind in ON_STREAM or not replaced:
            return self
        return self.closed((prior.loaded_at or 0) if is_later else now, "replaced")


@dataclass(frozen=True)
class Silence(Tabular):
    """No alert is sent `until` this time."""

    until: str
    note: str | None = None


@dataclass(frozen=True)
class Adoption(Tabular):
    """Somebody judged the figures of `snapshot` acceptable."""

    id: str
    note: str | None
    baseline: str
    snapshot: Snapshot
    resolved: list[str]  # the ids of the incidents that this closed


@dataclass(frozen=True)
class AlertStatus(Tabular):
    """The `open` incidents. None is good news only while the rules are `checked`."""

    audit: str
    checked: bool
    reason: str | None  # why they are not
    open: list[Incident]
    silence: Silence | None


def incident_link(url: str, audit: str, incident_id: str) -> str:
    return f"{url}/#/audits/{audit}/alerts/{incident_id}"


def archiving(keys: AlertKeys, incident: Incident) -> list[Command]:
    """Commands that add an incident to the resolved ones, and drop the oldest past the limit."""
    return [
        ("LPUSH", keys.resolved, orjson.dumps(incident)),
        ("LTRIM", keys.resolved, 0, _RESOLVED_KEPT - 1),
    ]


def parse_adoption(stored: bytes | None, head: Head) -> Adoption | None:
    """Parse a stored adoption. Return None if it was made against another baseline."""
    adoption = parsed(Adoption, stored) if stored else None
    return adoption if adoption and adoption.baseline == head.baseline.generation else None


def parse_silence(stored: bytes | None, now: int) -> Silence | None:
    silence = Silence(**orjson.loads(stored)) if stored else None
    return silence if silence and silence.until > times.iso(now) else None


@checked
class Alerts:
    """One audit's incidents. All of this works whether or not a worker runs."""

    def __init__(self, store: Store) -> None:
        self._store, self._keys = store, AlertKeys(store.keys)

    def list(self, *, open_only: bool = False) -> Rows[Incident]:
        """The open ones first, then the latest first. `open_only` is cheap enough to poll."""
        # A full Redis refuses MULTI, so an incident that resolves between the reads comes twice.
        past = [] if open_only else [("LRANGE", self._keys.resolved, 0, -1)]
        with self._store.pinned() as connection:
            parts = connection.pipeline([("HVALS", self._keys.open), *past])
            head, now = self._store.read_head(connection), connection.now()
        stored = (parsed(Incident, value) for part in parts for value in part)
        found = [*{incident.id: incident.as_of(head, now) for incident in stored}.values()]
        found.sort(key=lambda incident: (not incident.resolved, incident.opened), reverse=True)
        return Rows(
            [incident for incident in found if not (open_only and incident.resolved)], Incident
        )

    def status(self) -> AlertStatus:
        """Whether the rules are being checked, with the open incidents and the silence."""
        reason = self.why_unchecked()
        incidents = self.list(open_only=True)
        return AlertStatus(self._store.audit, not reason, reason, incidents, self.silenced())

    def why_unchecked(self) -> str | None:
        """Why no worker is checking the rules, or None if one is."""
        problem: bytes | None = self._store.call("GET", self._keys.checked)
        return _UNCHECKED if problem is None else problem.decode() or None

    def get(self, incident_id: str) -> Incident:
        """One incident, by its `id`."""
        for incident in self.list():
            if incident.id == incident_id:
                return incident
        raise NotFound(
            f"audit {self._store.audit} has no incident {incident_id[:80]!r}: "
            + spelled("`g2audit alerts` lists them")
        )

    def acknowledge(self, incident_id: str, note: str | None = None) -> Incident:
        """Say that somebody is on it. That lapses if it worsens."""
        _check_note(note)
        while True:
            with self._store.pinned() as connection:
                connection.call("WATCH", self._keys.open)
                incident = self.get(incident_id)
                if incident.resolved:
                    raise Conflict(f"incident {incident.id} has already resolved")
                new = Acknowledgement(times.iso(connection.now()), note or None)
                incident = replace(
                    incident,
                    acknowledged=new.time,
                    note=note or incident.note,
                    acknowledgements=[*incident.acknowledgements, new][-_ACKNOWLEDGEMENTS_KEPT:],
                )
                if connection.atomically(
                    [("HSET", self._keys.open, incident.id, orjson.dumps(incident))]
                ):
                    return incident

    def adopt(self, note: str | None = None) -> Adoption:
        """Make the present figures the reference, and resolve the incidents that they end."""
        _check_note(note)
        keys = self._keys
        while True:
            with self._store.pinned() as connection:
                connection.call("WATCH", keys.open)
                head = self._store.read_head(connection)
                snapshot = read_snapshot(self._store, exact=True)
                if snapshot.status == "loading" or snapshot.stream.run:
                    raise Conflict("a load or a run is under way: see its figures, and then adopt")
                now = times.parse_time(snapshot.time)
                ended = [
                    replace(incident.closed(now, "adopted"), note=note or incident.note)
                    for incident in self.list(open_only=True)
                    if incident.kind in WITH_REFERENCE
                ]
                baseline, ids = head.baseline.generation, [each.id for each in ended]
                adoption = Adoption(unique(), note, baseline, snapshot, ids)
                # They stay among the open ones until a worker has told the receivers.
                writes = [("HSET", keys.open, each.id, orjson.dumps(each)) for each in ended]
                if connection.atomically([*writes, ("SET", keys.adoption, orjson.dumps(adoption))]):
                    return adoption

    def silence(self, duration: str, note: str | None = None) -> Silence:
        """Hold back notices for a time such as `2h`. What is still open then is sent."""
        _check_note(note)
        seconds = times.parse_duration(duration)
        if not 0 < seconds <= _LONGEST_SILENCE_DAYS * 86400:
            raise BadInput(f"a silence lasts more than 0s and at most {_LONGEST_SILENCE_DAYS}d")
        with self._store.pinned() as connection:
            self._store.read_head(connection)
            silence = Silence(times.iso(connection.now() + round(seconds * 1000)), note)
            connection.call("SET", self._keys.silence, orjson.dumps(silence))
        return silence

    def unsilence(self) -> None:
        """End a silence now."""
        with self._store.pinned() as connection:
            self._store.read_head(connection)
            connection.call("DEL", self._keys.silence)

    def silenced(self) -> Silence | None:
        """The silence that is in force, or None."""
        with self._store.pinned() as connection:
            self._store.read_head(connection)
            return parse_silence(connection.call("GET", self._keys.silence), connection.now())


def _check_note(note: str | None) -> None:
    if note and len(note) > _NOTE_CHARACTERS:
        raise TooLarge(f"a note has at most {_NOTE_CHARACTERS} characters")
    if note and any("\ud800" <= character <= "\udfff" for character in note):
        raise BadInput("a note must be valid Unicode text")
