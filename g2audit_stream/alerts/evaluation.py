"""One look at an audit: from its figures and activity to incidents and notices, with no I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from g2audit_stream import times
from g2audit_stream.alerts.activity import Activity, combined
from g2audit_stream.alerts.delivery.outbox import Event, Notice
from g2audit_stream.alerts.incidents import Adoption, Evidence, Incident, Resolution, incident_link
from g2audit_stream.alerts.rules.base import Rule, RuleResult
from g2audit_stream.alerts.state import Breach, Memory, RuleState
from g2audit_stream.alerts.view import SLICE_MS, SLICES, Inspector, NoEntities, RuleInput, Slice
from g2audit_stream.errors import AuditError
from g2audit_stream.queries.snapshot import Snapshot
from g2audit_stream.store.label_follower import Followed
from g2audit_stream.store.schema import unique

# The estimate from a large sample trails a commit by some seconds.
_SETTLING_MS = 10_000
# Partitions are read at different paces, so a backlog shows states that the engine never had.
_BACKLOG_PATIENCE_MS = 60_000
_RETELL_DOUBLED_MS = 60_000
_RETELL_RENEWED_MS = 300_000
_FAULTS_KEPT = 20
_RENUMBERED = (
    "Meanwhile {:.0%} of the records took a new entity id, so this was probably a run that came "
    "unmarked and was judged half way. Set run_gap on its topic, or send it with `g2audit publish`."
)


@dataclass(frozen=True)
class Look:
    """All that is known of the audit at one moment."""

    now: int
    snapshot: Snapshot
    baseline: str  # changes when the prior side is replaced
    newer: str  # changes when the newer side is replaced
    entities: Inspector = field(default_factory=NoEntities)
    commits: Sequence[Activity] = ()  # since the last look, load or adoption
    overflowed: bool = False  # `commits` lacks some
    missed: Sequence[Snapshot] = ()  # from while no worker looked, and of runs since overtaken
    run_ended: int = 0  # the sequence of the last run's end that `commits` covers
    log_entry: int = 0  # the first in the change log after `commits`
    adoption: Adoption | None = None  # the latest against this baseline
    undone: int = 0  # the sequence of the last undo of a review
    baseline_lost: bool = False  # a worker has seen one, and there is none now
    silenced: bool = False
    labels: Followed | None = None


@dataclass
class Outcome:
    """The result of an evaluation. All of it must be stored in one transaction."""

    memory: Memory
    slices: list[Slice]  # the filled ones
    open: dict[str, Incident]
    resolved: list[Incident] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    failures: dict[str, Exception] = field(default_factory=dict)  # of the rules that raised


def evaluate(
    rules: Mapping[str, Rule],
    look: Look,
    memory: Memory,
    slices: list[Slice],
    incidents: Iterable[Incident],
    url: str,
) -> Outcome:
    """`incidents` are those stored as open, though a load or an adoption may have closed some."""
    outcome = Outcome(memory, slices, {incident.rule: incident for incident in incidents})
    adopted = look.adoption if look.adoption and look.adoption.id != memory.adoption else None
    _start_afresh_where_needed(rules, look, outcome, adopted=adopted is not None)
    _gather(look, outcome)
    memory, waiting = outcome.memory, _must_wait(look, outcome.memory)
    if not waiting and memory.undone < look.undone <= look.snapshot.sequence:
        memory = replace(memory, undone=look.undone, undoing_until=look.now + _SETTLING_MS)
    view = RuleInput(
        now=look.now,
        snapshot=look.snapshot,
        entities=look.entities,
        slices=[*outcome.slices, *filter(None, [memory.filling])],
        latest=memory.unseen,
        jumped=memory.jumped,
        previous=memory.standing,
        baseline_settling=look.now < memory.settled_at,
        undoing=look.now < memory.undoing_until,
        baseline_lost=look.baseline_lost,
        labels=look.labels,
    )
    states = dict(memory.states)
    # After a correction of the baseline, earlier figures are no longer comparable.
    missed = () if view.baseline_settling else look.missed
    results: dict[str, RuleResult] = {}
    for name, rule in rules.items():
        with _alone(name, outcome):
            if adopted:
                states[name] = rule.adopt(RuleInput(look.now, adopted.snapshot), states[name])
            states[name] = _replayed(rule, missed, states[name])
            if waiting and rule.waits:
                continue
            state = rule.remember(view, states[name])
            results[name] = RuleResult(rule.sides(), state, rule.check(view, state))
    for name, result in results.items():
        with _alone(name, outcome):
            result = rules[name].among(view, result, list(results.values()))
        follower = _Follower(name, rules[name], look, outcome, url)
        states[name] = follower.follow(view, result.state, result.breach)
    if not waiting:
        memory = replace(
            memory, unseen=None, jumped=False, standing=view.standing, log_entry=look.log_entry
        )
    outcome.memory = replace(memory, states=states)
    return outcome


@contextmanager
def _alone(name: str, outcome: Outcome) -> Iterator[None]:
    """A rule that raises stops no other."""
    try:
        yield
    except AuditError:  # Redis failed, and not the rule
        raise
    except Exception as error:
        outcome.failures[name] = error


def _start_afresh_where_needed(
    rules: Mapping[str, Rule], look: Look, outcome: Outcome, *, adopted: bool
) -> None:
    """Only a new baseline, an adoption or a change to the rule makes a rule forget."""
    memory, adoption = outcome.memory, look.adoption
    replaced = memory.baseline != look.baseline

    def why_forget(name: str) -> Resolution | None:
        rule, state = rules.get(name), memory.states.get(name)
        if replaced and rule and rule.waits:
            return "replaced"
        if not rule or not state or state.definition != rule.definition:
            return "rule_removed"
        return "adopted" if adopted and rule.has_reference else None

    for name, incident in list(outcome.open.items()):
        if incident.resolved:
            _close(outcome, incident)
        elif resolution := why_forget(name):
            _close(outcome, incident.closed(look.now, resolution))
    states = {
        name: RuleState(rule.definition) if why_forget(name) else memory.states[name]
        for name, rule in rules.items()
    }
    if replaced or adopted:
        memory, outcome.slices = Memory(newer=look.newer, log_entry=memory.log_entry), []
    outcome.memory = replace(
        memory,
        baseline=look.baseline,
        newer=look.newer,
        run_ended=look.run_ended,
        adoption=adoption.id if adoption else "",
        jumped=memory.jumped or memory.newer != look.newer or look.overflowed,
        states=states,
    )


def _gather(look: Look, outcome: Outcome) -> None:
    """Add the latest commits to the slice that is filling."""
    memory, now = outcome.memory, look.now
    unseen, filling = memory.unseen, memory.filling
    if filling and unseen:
        # A backlog is one slice, and is recent when it can at last be judged.
        filling = replace(filling, end=now)
    elif filling and _is_full(filling, memory, now):
        outcome.slices, filling = [*outcome.slices, filling][-SLICES:], None
    if look.commits:
        latest = combined(look.commits)
        unseen = combined([unseen, latest]) if unseen else latest
        start = filling.start if filling else now
        filling = Slice(start, now, combined([filling.activity, latest]) if filling else latest)
    if look.snapshot.sequence != memory.sequence:
        seen_at = times.parse_time(look.snapshot.time)
        memory = replace(memory, sequence=look.snapshot.sequence, sequence_at=seen_at)
    # Several runs in a row count as one backlog.
    status = look.snapshot.status
    is_behind = status == "catching_up" or (status == "updating" and bool(memory.behind_since))
    outcome.memory = replace(
        memory,
        filling=filling,
        unseen=unseen,
        settled_at=now + _SETTLING_MS if unseen and unseen.baseline_changed else memory.settled_at,
        behind_since=(memory.behind_since or now) if is_behind else None,
    )


def _is_full(filling: Slice, memory: Memory, now: int) -> bool:
    # A slice ends with a fault, so that the next holds none of it.
    ends = (end for state in memory.states.values() for _, end in state.faults)
    # A slice also ends with a load, which would hide a fault that came soon after.
    loaded = memory.jumped or filling.arrived > filling.activity.before.shared / 4
    return loaded or now - filling.start >= SLICE_MS or any(end >= filling.start for end in ends)


def _must_wait(look: Look, memory: Memory) -> bool:
    behind = memory.behind_since
    is_patient = behind is not None and look.now - behind < _BACKLOG_PATIENCE_MS
    return is_patient or bool(look.snapshot.stream.run)


def _replayed(rule: Rule, missed: Sequence[Snapshot], state: RuleState) -> RuleState:
    for past in missed if rule.has_reference else ():
        state = rule.remember(RuleInput(times.parse_time(past.time), past), state)
    return state


@dataclass(frozen=True)
class _Follower:
    """Keeps one rule's incident in step with its breach."""

    name: str
    rule: Rule
    look: Look
    outcome: Outcome
    url: str

    def follow(self, view: RuleInput, state: RuleState, breach: Breach | None) -> RuleState:
        now, held = self.look.now, state.breach
        incident = self.outcome.open.get(self.name)
        if breach is None:
            if incident:
                _close(self.outcome, self._ended(view, state, incident))
            ended = [(held.start, now)] if held and held.start is not None else []
            faults = (*state.faults, *ended)[-_FAULTS_KEPT:]
            return replace(state, faults=faults, breach=None, is_open=False, untold=False)
        state = replace(state, breach=breach)
        if not held:
            state = replace(state, since=now, log_entry=self.outcome.memory.log_entry)
        if incident is None and now - state.since < self.rule.duration:
            return state
        if incident is None:
            state = replace(state, excused=(0, 0))
        if incident is None or _has_worsened(breach, state, now):
            incident = replace(incident, acknowledged=None) if incident else self._opened(state)
            state = replace(state, is_open=True, known_peak=breach.peak, known_at=now, untold=True)
        evidence = _from_first_before(breach.evidence, incident.evidence)
        incident = replace(incident, summary=breach.summary, evidence=evidence)
        if state.untold and not self.look.silenced:
            incident = _tell(self.outcome, "worsened" if incident.notices else "opened", incident)
            state = replace(state, untold=False)
        self.outcome.open[self.name] = incident
        return state

    def _ended(self, view: RuleInput, state: RuleState, incident: Incident) -> Incident:
        if self.outcome.memory.states[self.name].labels and not state.labels:
            return incident.closed(self.look.now, "replaced")  # the labels were dropped
        ended = incident.recovered(self.look.now, self.rule.recovery(view))
        # A fault is first seen a little after it began.
        began = times.parse_time(incident.began) - SLICE_MS
        moved = sum(each.placed - each.arrived for each in view.since(began))
        records = view.snapshot.records
        if not self.rule.waits or moved < (records.shared + records.only_newer) / 4:
            return ended
        kept = view.entities.ids_kept(began)
        if kept is None or kept > 1 / 2:
            return ended
        return replace(ended, summary=f"{ended.summary} {_RENUMBERED.format(1 - kept)}")

    def _opened(self, state: RuleState) -> Incident:
        assert state.breach
        incident_id, snapshot = unique()[:12], self.look.snapshot
        return Incident(
            id=incident_id,
            audit=snapshot.audit,
            rule=self.name,
            kind=self.rule.kind,
            severity=self.rule.severity,
            summary=state.breach.summary,
            evidence=state.breach.evidence,
            link=incident_link(self.url, snapshot.audit, incident_id),
            generation=snapshot.generation,
            baseline=self.look.baseline,
            began=times.iso(min(state.breach.began or state.since, state.since)),
            opened=times.iso(self.look.now),
            log_entry=state.log_entry,
        )


def _has_worsened(breach: Breach, state: RuleState, now: int) -> bool:
    since = now - state.known_at
    doubled = breach.peak >= 2 * state.known_peak > 0 and since >= _RETELL_DOUBLED_MS
    return doubled or (breach.renewed > state.known_at and since >= _RETELL_RENEWED_MS)


def _from_first_before(present: Evidence, earlier: Evidence) -> Evidence:
    first = {change.figure: change.before for change in earlier.figures}
    figures = [replace(c, before=first.get(c.figure, c.before)) for c in present.figures]
    return replace(present, figures=figures)


def _close(outcome: Outcome, incident: Incident) -> None:
    """Receivers that heard of the incident hear that it ended, even in a silence."""
    del outcome.open[incident.rule]
    outcome.resolved.append(_tell(outcome, "resolved", incident) if incident.notices else incident)


def _tell(outcome: Outcome, event: Event, incident: Incident) -> Incident:
    incident = replace(incident, notices=incident.notices + 1)
    outcome.notices.append(Notice.of(event, incident))
    return incident
