"""One audit. Methods import what they need when called, so reading a snapshot starts fast."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from g2audit_stream import times
from g2audit_stream.arguments import checked
from g2audit_stream.core.change import LISTED
from g2audit_stream.core.sides import Drawing, Side
from g2audit_stream.errors import AuditError, BadInput
from g2audit_stream.pipeline.detach import detach
from g2audit_stream.queries import history
from g2audit_stream.queries.runs import Runs, settle
from g2audit_stream.queries.snapshot import Snapshot, read_snapshot
from g2audit_stream.queries.waiting import wait_for_stream
from g2audit_stream.settings import Settings
from g2audit_stream.spelling import spelled
from g2audit_stream.store.runs import check_run_name, run_name_of
from g2audit_stream.store.schema import Sample
from g2audit_stream.store.store import Store
from g2audit_stream.store.workers import check_unserved
from g2audit_stream.tabular import Rows

if TYPE_CHECKING:
    from g2audit_stream.alerts.incidents import Alerts
    from g2audit_stream.core.attributes import Names
    from g2audit_stream.forgetting import Forgotten
    from g2audit_stream.formats.events.given import Sendable
    from g2audit_stream.formats.files.columns import Columns
    from g2audit_stream.formats.files.reader import Input
    from g2audit_stream.pipeline.attributes import Attributes
    from g2audit_stream.queries.changes import LoggedChange
    from g2audit_stream.queries.export import Export
    from g2audit_stream.queries.findings.browsing import Findings
    from g2audit_stream.queries.findings.review import Reviews
    from g2audit_stream.queries.history import Gap
    from g2audit_stream.queries.labels.browsing import AuditLabels
    from g2audit_stream.queries.moves import RecordHistory
    from g2audit_stream.queries.segments import Segments
    from g2audit_stream.queries.verify import Disagreements, Verdict

Moment = str | datetime


def silent(step: str) -> None:
    pass


def _moment(value: Moment | None) -> int | None:
    return None if value is None else times.parse_time(value)


@checked
class Audit:
    """One named audit: a `prior` side, which is the baseline, and a `newer` side to judge.

    Get it from `Client.audit`. Fill the sides with `load` or `send`, read the scores with
    `snapshot`, and see what is wrong with `findings`. A time is a `datetime` with a zone, ISO 8601
    text, or how long ago, such as `2h`.
    """

    def __init__(
        self,
        store: Store,
        progress: Callable[[str], None] = silent,
        settings: Settings | None = None,
    ) -> None:
        self.store = store
        self._settings = settings
        self.progress = progress

    def __repr__(self) -> str:
        return f"<Audit {self.store.audit!r}>"

    @property
    def findings(self) -> Findings:
        """The wrong joins and wrong splits, and lookups of records and entities."""
        from g2audit_stream.queries.findings.browsing import Findings

        return Findings(self.store)

    @property
    def reviews(self) -> Reviews:
        """Give verdicts on findings, which can correct the baseline, and undo them."""
        from g2audit_stream.queries.findings.review import Reviews

        return Reviews(self.store)

    @property
    def attributes(self) -> Attributes:
        """Choose which of the records' other columns are kept, to show and to segment by."""
        from g2audit_stream.pipeline.attributes import Attributes

        return Attributes(self.store, self.progress)

    @property
    def labels(self) -> AuditLabels:
        """Load labelled pairs, and list those that the newer side contradicts."""
        from g2audit_stream.queries.labels.browsing import AuditLabels

        return AuditLabels(self.store, self.progress)

    @property
    def alerts(self) -> Alerts:
        """List, acknowledge and silence incidents."""
        from g2audit_stream.alerts.incidents import Alerts

        return Alerts(self.store)

    @property
    def runs(self) -> Runs:
        """List the engine's complete results, or mark some events as one."""
        return Runs(self.store, self.progress)

    @property
    def export(self) -> Export:
        """Write a side, the wrong pairs or sz_audit's report to files."""
        from g2audit_stream.queries.export import Export

        return Export(self.store, self.progress)

    def snapshot(self, *, swapped: bool = False) -> Snapshot:
        """The present figures. `swapped` judges the prior side against the newer."""
        return read_snapshot(self.store, swapped=swapped, exact=True)

    def segments(self, by: str, *, swapped: bool = False, fresh: bool = False) -> Segments:
        """Scores by an attribute, `data-source` or `source-pair`. `fresh` reads every record."""
        from g2audit_stream.queries.segments import segments

        return segments(self.store, by, swapped, fresh=fresh)

    def wait(self, timeout: float = 60) -> None:
        """Wait up to `timeout` seconds until all now in Kafka is committed, or raise `Behind`."""
        expected = self._settings.awaited(self.store.audit) if self._settings else []
        wait_for_stream(self.store, expected, timeout, self.progress)

    def snapshot_at(self, moment: Moment) -> Snapshot:
        """The figures as they were at a past time."""
        return history.at(self.store, times.parse_time(moment))

    def history(
        self, since: Moment | None = None, until: Moment | None = None, limit: int = 500
    ) -> Rows[Snapshot]:
        """Past snapshots, oldest first, thinned to `limit` without losing the extremes."""
        return Rows(history.between(self.store, _moment(since), _moment(until), limit), Snapshot)

    def history_gaps(self, since: Moment | None = None, until: Moment | None = None) -> Rows[Gap]:
        """The times for which no snapshot was recorded, oldest first."""
        return Rows(history.gaps(self.store, _moment(since), _moment(until)), history.Gap)

    def changes(
        self,
        since: Moment | None = None,
        *,
        run: str | None = None,
        incident: str | None = None,
        limit: int = LISTED,
        broken: Path | str | None = None,
        id_map: Path | str | None = None,
    ) -> LoggedChange:
        """What the newer side fixed and broke since a time, in a run, or since an incident began.

        With none of those, as far back as the change log goes. Past that it raises `BeyondLog`.
        `broken` and `id_map` are files to write: the records that broke, and old ids with new.
        """
        from g2audit_stream.queries import changes

        if sum(each is not None for each in (since, run, incident)) > 1:
            raise BadInput(spelled("give only one of --since, --run and --incident"))
        if incident is not None:
            fault = self.alerts.get(incident)
            span = changes.since_fault(self.store, times.parse_time(fault.began), fault.log_entry)
        elif run is not None:
            span = changes.of_run(self.store, run)
        else:
            span = changes.since_time(self.store, _moment(since))
        return changes.report(self.store, span, limit, broken, id_map)

    def record_history(
        self, data_source: str | None, record_id: str, *, limit: int | None = 50
    ) -> RecordHistory:
        """A record's moves on the newer side, the latest first. A deleted record has them too.

        If `data_source` is None, the record may be in any.
        """
        from g2audit_stream.queries import moves

        return moves.history(self.store, data_source, record_id, limit)

    def load(
        self,
        side: Side,
        source: Input,
        *,
        as_of: Moment | None = None,
        sample: Drawing | None = None,
        labelled_at: Moment | None = None,
        matches_only: bool = False,
        columns: Columns | None = None,
        discard: bool = False,
        run: str | None = None,
        show: Names = (),
    ) -> Snapshot:
        """Replace a side with a path, a URL, a `Query` or a data frame. Makes the audit if need be.

        side: `prior` for the baseline, or `newer` for the engine's result.
        as_of: when the export began, so that later events are kept.
        sample: `entities` or `records`, if the prior is a sample that was drawn so.
        labelled_at: when that sample was labelled.
        matches_only: the source leaves out the records that matched nothing.
        columns: how to read it, if its columns' names are not recognised.
        discard: drop accepted corrections, and events sent over HTTP since `as_of`.
        run: a load of the newer side is a run, which otherwise goes by its file's name.
        show: the columns to keep as attributes.
        """
        from g2audit_stream.core.estimate import labelled
        from g2audit_stream.core.matches_only import check_no_sample
        from g2audit_stream.formats.files.attributes import check_shown
        from g2audit_stream.formats.files.reader import name_of, read_map_parts
        from g2audit_stream.pipeline.keeping import corrected_in_sample
        from g2audit_stream.pipeline.load import load_side

        if sample and side != "prior":
            raise BadInput("only the prior side can be a sample")
        if labelled_at and not sample:
            raise BadInput(spelled("--labelled-at is the time of a sample: give it with --sample"))
        if matches_only:
            check_no_sample(sample)
        if side == "newer":
            run = run_name_of(name_of(source)) if run is None else check_run_name(run)
        elif run is not None:
            raise BadInput(spelled("only the newer side has runs: give --run with --newer"))
        moment = _moment(as_of)
        declared = Sample(drawing=sample, labelled_at=_moment(labelled_at)) if sample else None
        if moment is not None:
            self._look_at_topics(side)
        self.progress(f"Reading {name_of(source)}")
        read = read_map_parts(source, columns, side=side, sample=bool(sample), show=show)
        first = next(iter(read.attributes)) if read.attributes else None
        check_shown(show, first, name_of(source, side))
        keeps = sample and not discard and self.store.exists()
        reviewed = corrected_in_sample(self.store) if keeps else []
        records = (
            labelled(read.records.whole(), read.drawn, reviewed) if sample else read.records.last()
        )
        self._create()
        load_side(
            self.store,
            side,
            records,
            as_of=moment,
            sample=declared,
            matches_only=matches_only or read.matches_only,
            discard=discard,
            run=run,
            shown=read.attributes,
            progress=self.progress,
        )
        settle(self.store, self.progress)
        return history.recorded(self.store)

    def freeze(self) -> Snapshot:
        """Make the newer side, as it stands, the baseline."""
        from g2audit_stream.pipeline.load import freeze

        freeze(self.store, self.progress)
        return history.recorded(self.store)

    def send(
        self, events: Sendable, side: Side = "newer", *, columns: Columns | None = None
    ) -> Snapshot:
        """Commit events, all or none, and give the figures after them. Makes the audit if need be.

        `events` is a dict such as `{"record_id": "a", "entity_id": 7}`, an iterable of those, or a
        pandas or Polars data frame. NumPy's numbers count as Python's. A frame is read as `load`
        would read it, but the records that it lacks stay as they are. With a column `deleted`,
        `version` or `attributes`, each row is an event, and with `records` a whole entity.
        """
        from g2audit_stream.formats.events.decode import decode_request
        from g2audit_stream.formats.events.given import json_lines
        from g2audit_stream.pipeline.ingest import ingest

        is_new = not self.store.exists()

        def kept() -> list[str]:
            return [] if is_new else self.attributes.names

        request = decode_request(json_lines(events, columns, kept), times.now(), kept=kept)
        if is_new:
            self._create()
        [outcome] = ingest(self.store, side, [request])
        if isinstance(outcome, BadInput):
            raise outcome
        return history.recorded(self.store)

    def sample(
        self, path: Path | str, count: int = 400, *, seed: int = 0, candidates: int = 20
    ) -> int:
        """Write a labelling sheet of `count` random records. Gives its number of rows.

        With attributes, it lists so many `candidates` for each entity's missing members.
        """
        from g2audit_stream.formats.files.writer import write_sheet
        from g2audit_stream.queries.sheet import draw_sheet

        sheet = draw_sheet(self.store, count, seed, candidates, self.progress)
        write_sheet(sheet, path)
        return len(sheet)

    def report(
        self,
        path: Path | str,
        *,
        by: Names = (),
        show: Names = (),
        run: str | None = None,
        since: Moment | None = None,
    ) -> None:
        """Write a report to share: an HTML page, or Markdown if `path` ends in `.md`.

        It has segments `by` those columns, the attributes in `show`, and the change of the latest
        run, of another `run`, or `since` a time. This reads every record.
        """
        from g2audit_stream.reports import files, stored

        files.checked_format(path)
        made = stored.of_audit(
            self.store, by=by, show=show, run=run, since=_moment(since), progress=self.progress
        )
        files.write(made, path)

    def verify(self) -> Verdict:
        """Recount from the stored records, and compare all that is kept up step by step."""
        from g2audit_stream.queries.verify import verify

        return verify(self.store, self.progress)

    def verify_against(
        self,
        export: Input,
        *,
        side: Side = "newer",
        as_of: Moment | None = None,
        columns: Columns | None = None,
        limit: int | None = None,
    ) -> Disagreements:
        """Records that the engine's export has elsewhere, less those changed since `as_of`.

        All of them are held in memory, unless you give a `limit`.
        """
        from g2audit_stream.formats.files.reader import read_map_parts
        from g2audit_stream.queries.verify import against

        if limit is not None and limit < 0:
            raise BadInput("limit must be 0 or more")
        exported = read_map_parts(export, columns).records
        found, records = against(self.store, side, exported, _moment(as_of), self.progress)
        return replace(found, records=list(islice(records, limit)))

    def repair(self) -> Snapshot:
        """Rebuild all that follows from the stored records."""
        from g2audit_stream.pipeline.load import repair

        repair(self.store, self.progress)
        return history.recorded(self.store)

    def forget(self, data_source: str, record_ids: Sequence[str]) -> Forgotten:
        """Remove every trace of records that the newer side no longer has, the baseline's too."""
        from g2audit_stream.forgetting import forget
        from g2audit_stream.store import scrubbing

        forgotten = forget(self.store, data_source, record_ids, self.progress)
        if self._settings and not self._settings.redis:
            self.progress("Rewriting the embedded server's files")
            scrubbing.rewrite_files(self.store)
        history.recorded(self.store)
        return forgotten

    def detach(self, topic: str) -> None:
        """Go on without a topic. Its events stay counted, and a worker that names it resumes it."""
        detach(self.store, topic)

    def delete(self) -> None:
        """Remove the audit with its history. Refused while a worker serves it."""
        check_unserved(self.store)
        self.store.delete()

    def _create(self) -> None:
        from g2audit_stream.pipeline.logged import set_limits

        self.store.create()
        if self._settings:
            set_limits(self.store, self._settings)

    def _look_at_topics(self, side: Side) -> None:
        """Record where the topics end, so that no later message is taken to be in the export."""
        settings = self._settings
        topics = (
            [t for t in settings.of(self.store.audit).topics if t.side == side] if settings else []
        )
        if not settings or not settings.kafka or not topics:
            return
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        from g2audit_stream.kafka.offsets import look

        # In a thread, since the caller's may run an event loop. A load needs no Kafka.
        with suppress(AuditError), ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, look(self.store, settings, topics)).result()
