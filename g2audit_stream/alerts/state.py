"""What the rules remember from one look to the next. All of it is stored."""

from dataclasses import dataclass, field
from typing import NamedTuple

from g2audit_stream.alerts.absence import Absence
from g2audit_stream.alerts.activity import Activity, Errors, Harm, Standing
from g2audit_stream.alerts.incidents import Cause, Evidence
from g2audit_stream.alerts.view import Slice, Spans
from g2audit_stream.core.scores import LabelTotals, Outcomes


class Suspect(NamedTuple):
    """An entity that a fault was seen to harm."""

    harm: Harm
    entity: str
    match_key: str


@dataclass(frozen=True)
class Blame:
    """Where a fault has shown itself so far. Each list has the most telling first."""

    suspects: list[Suspect] = field(default_factory=list)
    match_keys: list[Cause] = field(default_factory=list)
    data_sources: list[Cause] = field(default_factory=list)


class Reading(NamedTuple):
    """A score, from `time` until the next reading."""

    time: int
    value: float
    lenient: float  # the value without a handful of errors
    errors: float  # the wrong joins or splits that lower it
    shared: int
    judged: int  # what it is a share of: records for coverage, and else pairs
    standard_error: float = 0  # of a sample's estimate


class Reference(NamedTuple):
    """A level that a score has held. The first five fields are as in a Reading."""

    value: float
    lenient: float
    errors: float
    shared: int
    judged: int
    reach: float  # it applies while the audit has no more shared records than this
    left: int | None = None  # when the score last fell away from it
    before: Standing | None = None  # the audit when the score was last at it
    fixed: float = 0  # the errors that have gone since then
    # What the score has since lost, and the errors that have come, with no arrivals to explain it.
    drop_in_place: float = 0
    errors_in_place: float = 0
    standard_error: float = 0  # as in a Reading


class LabelMark(NamedTuple):
    """How the labels fared until `time`. The last of a rule's marks still holds."""

    time: int
    errors: float
    outcomes: Outcomes
    fixed: float  # the errors that had gone since the rule began
    latest: int | None  # the time of the latest contradiction, which past snapshots lack


class Trade(NamedTuple):
    """The errors of one side that went while the other side had a fault."""

    gained: float = 0
    spent: float = 0  # those that have come back
    share: float = 0  # how many of them may, as the fault is mended
    until: int = 0


@dataclass(frozen=True)
class BurstState:
    """What has happened since a burst was noticed."""

    initial: float  # its unexplained errors, when it was noticed or last grew
    shown: float  # those that its suspects were chosen for
    rate: float  # the errors that an arrival brought before it
    dispersion: float
    damage: int  # the most wrong pairs that it has added
    wrong_pairs: int  # in the audit, at the last look
    density: float = 0  # the most errors that the audit has had for each shared record
    absent: Absence = field(default_factory=Absence)  # of the records that have left since
    away: float = 0  # those of their errors that count as standing
    # These two count from when `initial` was last set.
    errors: Errors = field(default_factory=Errors)
    arrived: int = 0
    calm: bool = False  # no window shows it any longer
    past: Spans = ()  # its slices, up to the last calm
    earlier: Blame = field(default_factory=Blame)  # up to the last calm
    lately: Blame = field(default_factory=Blame)  # since then


@dataclass(frozen=True)
class Breach:
    """A rule's condition holds. `summary` and `evidence` are those of the present."""

    summary: str
    evidence: Evidence
    peak: float = 0  # the most damage so far, in the rule's own unit
    damage: float = 0  # what is left of it
    least: float = 0  # the least damage in which the rule would have seen a burst
    began: int | None = None  # where the rule knows of a time before it noticed
    start: int | None = None  # of the slices that hold the fault
    seen: int = 0  # when the rule last found it
    calm_since: int = 0  # when the condition ended, if the breach outlasts it
    renewed: int = 0  # when a further fault came, after a calm
    before: Standing | None = None
    blame: Blame = field(default_factory=Blame)
    reference: Reference | None = None
    burst: BurstState | None = None
    label_mark: LabelMark | None = None


@dataclass(frozen=True)
class Figure:
    """A figure that a simple rule measures from."""

    value: float
    time: int = 0
    last: float = 0


@dataclass(frozen=True)
class RuleState:
    definition: str = ""  # of the rule that this is the state of
    mark: Figure | None = None
    readings: tuple[Reading, ...] = ()
    references: tuple[Reference, ...] = ()
    # How far the baseline has lowered values and lenients, since an incident last opened.
    excused: tuple[float, float] = (0, 0)
    # How far it has raised them back towards their references.
    mended: tuple[float, float] = (0, 0)
    labels: LabelTotals | None = None  # as last noted, where the rule's score is over labels
    label_marks: tuple[LabelMark, ...] = ()
    absences: tuple[tuple[int, Absence], ...] = ()  # by time, for the latest slices that changed it
    faults: Spans = ()  # of past breaches, whose slices are no guide to health
    trade: Trade | None = None
    breach: Breach | None = None
    since: int = 0  # when the breach was first found
    log_entry: int = 0  # `Memory.log_entry` at that time
    is_open: bool = False  # it has lasted long enough to be an incident
    known_peak: float = 0  # when the incident opened or last worsened
    known_at: int = 0
    untold: bool = False  # receivers are yet to hear of that


@dataclass(frozen=True)
class Memory:
    baseline: str = ""  # the baseline's generation
    newer: str = ""  # the newer side's generation
    adoption: str = ""  # the id of the last one that the rules have taken up
    run_ended: int = 0  # the sequence of the last run's end that the rules have been shown
    sequence: int = 0  # of the last commit seen
    sequence_at: int = 0  # when it was first seen
    standing: Standing | None = None  # when the rules that wait last judged
    log_entry: int = 0  # the first in the change log that they have yet to judge
    filling: Slice | None = None
    unseen: Activity | None = None  # what the rules that wait have yet to judge
    jumped: bool = False  # the figures moved in ways that `unseen` lacks
    settled_at: int = 0  # when the estimate will reflect the baseline's last change
    undone: int = 0  # the sequence of the last undo that the rules have been shown
    undoing_until: int = 0  # when the estimate will reflect it
    behind_since: int | None = None  # when the present backlog began
    states: dict[str, RuleState] = field(default_factory=dict)
