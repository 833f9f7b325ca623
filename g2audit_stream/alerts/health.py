"""Rules on the stream itself: lag, stalls, silence, rejected messages and lost events."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from g2audit_stream.alerts.incidents import Change, Evidence, Severity
from g2audit_stream.alerts.messages import quoted
from g2audit_stream.alerts.rule import Duration, Rule
from g2audit_stream.alerts.view import Breach, Mark, Track, View

_STUCK_MS = 60_000


class _OnStream(Rule):
    waits: ClassVar[bool] = False

    severity: Severity = "warning"


class Stalled(_OnStream):
    severity: Severity = "critical"
    duration: Duration = Field(30_000, alias="for")

    def check(self, view: View, track: Track) -> Breach | None:
        status, reason = view.snapshot.status, view.snapshot.stream.reason
        if status == "loading":  # which hides whether the stream is read
            return track.breach
        if status != "stalled" and not reason:
            return None
        return Breach(f"The audit is stalled. {reason or ''}".strip(), Evidence())


class Lag(_OnStream):
    above: int = Field(100_000, ge=0)

    def mark(self, view: View, track: Track) -> Mark | None:
        """The least lag since it passed the limit, and when that was."""
        lag = view.snapshot.stream.lag
        if lag is None or (track.mark and lag >= track.mark.value):
            return track.mark
        return Mark(lag, view.now) if lag > self.above else None

    def check(self, view: View, track: Track) -> Breach | None:
        lag = view.snapshot.stream.lag
        if lag is None:
            return track.breach
        shrinking = track.mark and view.now - track.mark.time < _STUCK_MS
        backlog = view.snapshot.status == "catching_up" and shrinking and not track.breach
        if lag <= self.above or backlog:
            return None
        summary = f"The audit is {lag:,} messages behind its topics, more than {self.above:,}."
        return Breach(summary, Evidence([Change("lag", None, lag)]))


class Silent(_OnStream):
    after: Duration = Field(gt=0)

    def mark(self, view: View, track: Track) -> Mark:
        """The count of events, and when it last changed."""
        stream = view.snapshot.stream
        if track.mark and track.mark.value == stream.events:
            return track.mark
        return Mark(stream.events, view.now - round((stream.last_event_age or 0) * 1000))

    def check(self, view: View, track: Track) -> Breach | None:
        silent = view.now - self.mark(view, track).time
        if silent < self.after:
            return None
        figures = [Change("seconds since an event", None, silent // 1000)]
        summary = f"No event has come for {silent // 1000:,} s."
        return track.breach or Breach(summary, Evidence(figures))


class Rejected(_OnStream):
    at_least: int = Field(1, ge=1)
    within: Duration = Field(300_000, gt=0)

    def mark(self, view: View, track: Track) -> Mark:
        """The count before the present run of rejections, which a gap of `within` ends."""
        count, mark = view.snapshot.stream.rejected, track.mark
        if mark is None:
            return Mark(count, view.now, count)
        if count != mark.last:
            return replace(mark, time=view.now, last=count)
        return mark if view.now - mark.time < self.within else replace(mark, value=count)

    def check(self, view: View, track: Track) -> Breach | None:
        before, count = int(self.mark(view, track).value), view.snapshot.stream.rejected
        if count - before < self.at_least:
            return None
        summary = (
            f"Rejected messages rose by {count - before:,}, and the figures lack their events. "
            "The topic g2audit.rejected has the reasons."
        )
        return Breach(summary, Evidence([Change("rejected messages", before, count)]))


class Incomplete(_OnStream):
    severity: Severity = "critical"

    def check(self, view: View, track: Track) -> Breach | None:
        lost = view.snapshot.stream.lost
        if not lost:
            return None
        summary = (
            f"Events of topic {quoted(lost[0].topic)} were lost, so the figures may be wrong: "
            f"load the {lost[0].side} side again."
        )
        return Breach(summary, Evidence([Change("lost ranges", 0, len(lost))]))
