"""Rules on the stream itself: lag, stalls, silence, rejected messages and lost data."""

from dataclasses import replace

from pydantic import Field

from g2audit_stream import times
from g2audit_stream.alerts.delivery.messages import quoted
from g2audit_stream.alerts.incidents import Evidence, FigureChange, Severity
from g2audit_stream.alerts.rules.base import Rule
from g2audit_stream.alerts.state import Breach, Figure, RuleState
from g2audit_stream.alerts.view import RuleInput
from g2audit_stream.settings import Duration

_STUCK_MS = 60_000


class _OnStream(Rule):
    severity: Severity = "warning"

    def mark(self, view: RuleInput, state: RuleState) -> Figure | None:
        return None

    def remember(self, view: RuleInput, state: RuleState) -> RuleState:
        return replace(state, mark=self.mark(view, state))


class Stalled(_OnStream):
    severity: Severity = "critical"
    duration: Duration = Field(30_000, alias="for")

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        status, reason = view.snapshot.status, view.snapshot.stream.reason
        if status == "loading":  # which hides whether the stream is read
            return state.breach
        if status != "stalled" and not reason:
            return None
        return Breach(f"The audit is stalled. {reason or ''}".strip(), Evidence())


class Lag(_OnStream):
    above: int = Field(100_000, ge=0)

    def mark(self, view: RuleInput, state: RuleState) -> Figure | None:
        """The least lag since it passed the limit, and when that was."""
        lag = view.snapshot.stream.lag
        if lag is None or (state.mark and lag >= state.mark.value):
            return state.mark
        return Figure(lag, view.now) if lag > self.above else None

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        lag = view.snapshot.stream.lag
        if lag is None:
            return state.breach
        if lag <= self.above or _is_a_shrinking_backlog(view, state):
            return None
        summary = f"The audit is {lag:,} messages behind its topics, more than {self.above:,}."
        return Breach(summary, Evidence([FigureChange("lag", None, lag)]))


def _is_a_shrinking_backlog(view: RuleInput, state: RuleState) -> bool:
    shrinking = state.mark is not None and view.now - state.mark.time < _STUCK_MS
    return view.snapshot.status == "catching_up" and shrinking and not state.breach


class Silent(_OnStream):
    after: Duration = Field(gt=0)

    def mark(self, view: RuleInput, state: RuleState) -> Figure:
        """The count of events, and when it last changed."""
        stream = view.snapshot.stream
        if state.mark and state.mark.value == stream.events:
            return state.mark
        return Figure(stream.events, view.now - round((stream.last_event_age or 0) * 1000))

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        silent = view.now - self.mark(view, state).time
        if silent < self.after:
            return None
        figures = [FigureChange("seconds since an event", None, silent // 1000)]
        summary = f"No event has come for {silent // 1000:,} s."
        return Breach(summary, Evidence(figures), began=view.now - silent)


class RejectedMessages(_OnStream):
    at_least: int = Field(1, ge=1)
    within: Duration = Field(300_000, gt=0)

    def mark(self, view: RuleInput, state: RuleState) -> Figure:
        """The count before the present run of rejections, which a gap of `within` ends."""
        count, mark = view.snapshot.stream.rejected, state.mark
        if mark is None:
            return Figure(count, view.now, count)
        if count != mark.last:
            return replace(mark, time=view.now, last=count)
        return mark if view.now - mark.time < self.within else replace(mark, value=count)

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        before, count = int(self.mark(view, state).value), view.snapshot.stream.rejected
        if count - before < self.at_least:
            return None
        summary = (
            f"Rejected messages rose by {count - before:,}, and the figures lack their events. "
            "The topic g2audit.rejected has the reasons."
        )
        return Breach(summary, Evidence([FigureChange("rejected messages", before, count)]))


class Incomplete(_OnStream):
    severity: Severity = "critical"

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        lost = view.snapshot.stream.lost
        if not lost:
            return None
        summary = (
            f"Events of topic {quoted(lost[0].topic)} were lost, so the figures may be wrong: "
            f"{lost[0].reason.rstrip('.')}. Load the {lost[0].side} side again."
        )
        return Breach(summary, Evidence([FigureChange("lost ranges", 0, len(lost))]))


class BaselineLost(_OnStream):
    """With no prior side and no labels, the rules on scores are as quiet as if all were well."""

    severity: Severity = "critical"

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        if not view.baseline_lost:
            return None
        summary = (
            "The audit has lost its baseline, so no score is judged. "
            "See whether Redis has lost data, and load the prior side or the labels again."
        )
        return Breach(summary, Evidence())


class UnfinishedRun(_OnStream):
    """The rules on scores wait for a run's end, so one that never comes must not be quiet."""

    severity: Severity = "critical"
    quiet: Duration = Field(120_000, gt=0)
    longest: Duration = Field(3_600_000, gt=0)

    def check(self, view: RuleInput, state: RuleState) -> Breach | None:
        if (run := view.snapshot.stream.run) is None:
            return None
        age, quiet = view.now - times.parse_time(run.began), (run.last_event_age or 0) * 1000
        if quiet >= self.quiet:
            what = f"has had no event for {quiet / 1000:,.0f} s. Send it again"
        elif age >= self.longest:
            remedy = "Shorten the topic's run_gap" if run.source == "gap" else "See to its sender"
            what = f"has been arriving for {age // 60_000:,} minutes. {remedy}"
        else:
            return None
        summary = (
            f"Run {quoted(run.name)} {what}, or run `g2audit runs abandon`. "
            "Until it ends, no score is judged."
        )
        return Breach(summary, Evidence([FigureChange("records named", None, run.records)]))
