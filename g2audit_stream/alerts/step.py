"""One look at an audit: from its figures and activity to incidents and notices, with no I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from g2audit_stream import times
from g2audit_stream.alerts.incidents import Incident, Resolution
from g2audit_stream.alerts.outbox import Event, Notice
from g2audit_stream.alerts.rule import Rule
from g2audit_stream.alerts.view import SLICE_MS, Breach, Large, Slice, Track, View
from g2audit_stream.audit.activity import Activity, combined
from g2audit_stream.store.activity import Unread
from g2audit_stream.store.head import unique
from g2audit_stream.store.snapshot import Snapshot

# An estimate follows a commit by a second or two.
_SETTLING_MS = 3000
_RETELL_DOUBLED_MS = 60_000
_RETELL_RENEWED_MS = 300_000
_FAULTS_KEPT = 20
# Partitions are read at different paces, so a backlog shows states that the engine never had.
_BACKLOG_PATIENCE_MS = 60_000


@dataclass(frozen=True)
class Memory:
    generation: str = ""
    filling: Slice | None = None
    unseen: Activity | None = None  # by the rules that wait
    overflowed: bool = False
    settled_at: int = 0
    behind_since: int | None = None
    tracks: dict[str, Track] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)  # of the rules that the tracks are of


class Step:
    """Its attributes are what must be stored, all or none."""

    def __init__(
        self,
        rules: Mapping[str, Rule],
        memory: Memory,
        incidents: Iterable[Incident],
        *,
        url: str,
        now: int,
        silenced: bool,
    ) -> None:
        self._rules, self._url, self._now, self._silenced = rules, url, now, silenced
        self.memory = memory
        self.open = {incident.rule: incident for incident in incidents}
        self.resolved: list[Incident] = []
        self.notices: list[Notice] = []
        self.filled: Slice | None = None

    def take(
        self, snapshot: Snapshot, unread: Unread, slices: list[Slice], large: list[Large]
    ) -> None:
        """`slices` are the filled ones of the snapshot's generation."""
        self._start_afresh_where_needed(snapshot)
        self._end_slice_when_due()
        memory = self._with(unread)
        view = View(
            now=self._now,
            snapshot=snapshot,
            slices=[*slices, *filter(None, (self.filled, memory.filling))],
            latest=memory.unseen,
            overflowed=memory.overflowed,
            baseline_settling=self._now < memory.settled_at,
            large=large,
        )
        behind = (memory.behind_since or self._now) if snapshot.status == "catching_up" else None
        patient = behind is not None and self._now - behind < _BACKLOG_PATIENCE_MS
        current = snapshot.status != "loading" and not patient
        tracks = memory.tracks | {
            name: self._follow(name, rule, view, memory.tracks.get(name, Track()))
            for name, rule in self._rules.items()
            if current or not rule.waits
        }
        memory = replace(memory, unseen=None, overflowed=False) if current else memory
        self.memory = replace(memory, tracks=tracks, behind_since=behind)

    def _end_slice_when_due(self) -> None:
        memory, filling = self.memory, self.memory.filling
        if filling is None:
            return
        # A slice ends with a fault, so that the next holds none of it.
        ended = any(end >= filling.start for t in memory.tracks.values() for _, end in t.faults)
        # It also ends with a load, which would hide a fault that came soon after.
        ended |= filling.arrived > filling.activity.before.shared / 4
        if memory.unseen:
            # A backlog is one slice, and is recent when it can at last be judged.
            self.memory = replace(memory, filling=replace(filling, end=self._now))
        elif ended or self._now - filling.start >= SLICE_MS:
            self.filled, self.memory = filling, replace(memory, filling=None)

    def _start_afresh_where_needed(self, snapshot: Snapshot) -> None:
        definitions = {
            name: rule.model_dump_json(exclude={"severity", "duration"}, exclude_defaults=True)
            for name, rule in self._rules.items()
        }
        replaced = self.memory.generation != snapshot.generation
        kept = {
            name: track
            for name, track in self.memory.tracks.items()
            if not replaced and self.memory.definitions[name] == definitions.get(name)
        }
        for name in self.open.keys() - kept.keys():
            self._close(name, "replaced" if replaced else "rule_removed")
        memory = Memory(snapshot.generation) if replaced else self.memory
        self.memory = replace(memory, tracks=kept, definitions=definitions)

    def _with(self, unread: Unread) -> Memory:
        memory, now = self.memory, self._now
        unseen, filling = memory.unseen, memory.filling
        if unread.commits:
            latest = combined(unread.commits)
            unseen = combined([unseen, latest]) if unseen else latest
            if filling:
                filling = Slice(filling.start, now, combined([filling.activity, latest]))
            else:
                filling = Slice(now, now, latest)
        overflowed = memory.overflowed or unread.overflowed
        settling = overflowed or (unseen and unseen.baseline_changed)
        return replace(
            memory,
            filling=filling,
            unseen=unseen,
            overflowed=overflowed,
            settled_at=now + _SETTLING_MS if settling else memory.settled_at,
        )

    def _follow(self, name: str, rule: Rule, view: View, track: Track) -> Track:
        now, held = self._now, track.breach
        track = replace(track, mark=rule.mark(view, track))
        breach = rule.check(view, track)
        if breach is None:
            if name in self.open:
                self._close(name, "recovered")
            ended = [(held.start, now)] if held and held.start is not None else []
            return Track(mark=track.mark, faults=(*track.faults, *ended)[-_FAULTS_KEPT:])
        track = replace(track, breach=breach, since=track.since if held else now)
        if name not in self.open and now - track.since >= rule.duration:
            self.open[name] = self._incident(name, rule, view.snapshot, breach, track.since)
        incident = self.open.get(name)
        if incident is None:
            return track
        incident = replace(incident, summary=breach.summary, evidence=breach.evidence)
        self.open[name] = incident
        if self._silenced or (incident.notices and not _has_worsened(breach, track, now)):
            return track
        if incident.notices:
            self.open[name] = self._tell("worsened", replace(incident, acknowledged=None))
        else:
            self.open[name] = self._tell("opened", incident)
        return replace(track, told_peak=breach.peak, told_at=now)

    def _incident(
        self, name: str, rule: Rule, snapshot: Snapshot, breach: Breach, since: int
    ) -> Incident:
        incident_id = unique()[:12]
        return Incident(
            id=incident_id,
            audit=snapshot.audit,
            rule=name,
            kind=rule.kind,
            severity=rule.severity,
            summary=breach.summary,
            evidence=breach.evidence,
            link=f"{self._url}/#/audits/{snapshot.audit}/alerts/{incident_id}",
            generation=snapshot.generation,
            began=times.iso(since),
            opened=times.iso(self._now),
        )

    def _close(self, name: str, resolution: Resolution) -> None:
        """Receivers that heard of it hear that it ended, even in a silence."""
        incident = self.open.pop(name)
        if not incident.resolved:
            incident = incident.closed(self._now, resolution)
        self.resolved.append(self._tell("resolved", incident) if incident.notices else incident)

    def _tell(self, event: Event, incident: Incident) -> Incident:
        incident = replace(incident, notices=incident.notices + 1)
        self.notices.append(Notice(f"{incident.id}-{incident.notices}", event, incident))
        return incident


def _has_worsened(breach: Breach, track: Track, now: int) -> bool:
    since_told = now - track.told_at
    doubled = breach.peak >= 2 * track.told_peak > 0 and since_told >= _RETELL_DOUBLED_MS
    return doubled or (breach.renewed > track.told_at and since_told >= _RETELL_RENEWED_MS)
