"""Routes for findings, their reviews and the records. Users' ids never go in the path."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, model_validator

from g2audit_stream.core.sides import Side
from g2audit_stream.queries.findings.breakdowns import Breakdown
from g2audit_stream.queries.findings.browsing import Findings
from g2audit_stream.queries.findings.categories import Category, Error
from g2audit_stream.queries.findings.models import (
    CountsPage,
    EntityLookup,
    FilterValues,
    FindingsPage,
    Grid,
    Move,
    Order,
    Preview,
    RecordLookup,
    RecordsPage,
    ReviewState,
)
from g2audit_stream.queries.findings.review import ReviewsPage
from g2audit_stream.queries.labels.listing import LabelledPair
from g2audit_stream.queries.segments import Segments
from g2audit_stream.store.reviews import Review
from g2audit_stream.worker.web.depends import TheAudit, as_json, audit_of
from g2audit_stream.worker.web.downloads import attachment

router = APIRouter()

# Those who wait for a scan must not hold the threads that answer quick queries.
# There are many, so that a count which is kept does not wait behind them either.
_SCANS = ThreadPoolExecutor(32, "breakdown")
_ONLY_SHOWN = {each.name for each in (*fields(Grid), *fields(LabelledPair))} - {"fingerprint"}


async def _findings(name: str, request: Request, swap: bool = False) -> Findings:
    return Findings((await audit_of(name, request)).store, swap)


TheFindings = Annotated[Findings, Depends(_findings)]


@router.get("/audits/{name}/findings")
@as_json
def findings(
    browser: TheFindings,
    category: Category | None = None,
    error: Error | None = None,
    order: Order = "damage",
    data_source: str | None = None,
    match_key: str | None = None,
    segment: str | None = None,
    review: ReviewState | None = None,
    cursor: str | None = None,
    limit: int = 50,
) -> FindingsPage:
    """A page may be short or empty before the end: pass `next` as `cursor` until it is null."""
    return browser.page(
        category,
        error=error,
        order=order,
        data_source=data_source,
        match_key=match_key,
        segment=segment,
        review=review,
        cursor=cursor,
        limit=limit,
    )


@router.get("/audits/{name}/finding-counts")
@as_json
def finding_counts(
    browser: TheFindings,
    data_source: str | None = None,
    match_key: str | None = None,
    segment: str | None = None,
    cursor: str | None = None,
) -> CountsPage:
    """Count the findings with such a record. Add up the pages, until `next` is null."""
    return browser.count_page(
        data_source=data_source, match_key=match_key, segment=segment, cursor=cursor
    )


@router.get("/audits/{name}/filter-values")
def filter_values(browser: TheFindings) -> FilterValues:
    """The data sources and the commonest match keys, to filter findings by."""
    return browser.filter_values()


@router.get("/audits/{name}/findings/{finding}")
@as_json
def finding(
    browser: TheFindings, finding: str, cursor: str | None = None, limit: int = 200
) -> Grid:
    """A finding's records, each with its prior and newer entity, and the fingerprint to review."""
    return browser.get(finding, cursor=cursor, limit=limit)


@router.get("/audits/{name}/record")
@as_json
def record(browser: TheFindings, record_id: str, data_source: str | None = None) -> RecordLookup:
    """A record of `data_source`, or of any if that is left out. An empty one means it has none."""
    return browser.record(data_source, record_id)


@router.get("/audits/{name}/entity")
@as_json
def entity(
    browser: TheFindings,
    entity_id: str,
    side: Side = "newer",
    cursor: str | None = None,
    limit: int = 200,
) -> EntityLookup:
    """An entity of one side, with its records and their findings."""
    return browser.entity(side, entity_id, cursor=cursor, limit=limit)


@router.get("/audits/{name}/one-sided")
@as_json
def one_sided(
    browser: TheFindings,
    side: Side,
    data_source: str | None = None,
    cursor: str | None = None,
    limit: int = 200,
) -> RecordsPage:
    """About `limit` of the records that only `side` has, in no order."""
    return browser.one_sided(side, data_source=data_source, cursor=cursor, limit=limit)


@router.get("/audits/{name}/breakdown")
async def breakdown(browser: TheFindings, fresh: bool = False) -> Breakdown:
    """By data source, match key and entity size. `fresh` reads every record now."""
    return await asyncio.wrap_future(_SCANS.submit(browser.breakdown, fresh=fresh))


@router.get("/audits/{name}/segments")
async def segments(
    audit: TheAudit, by: str = "data-source", swap: bool = False, fresh: bool = False
) -> Segments:
    """Scores by an attribute, `data-source` or `source-pair`."""
    return await asyncio.wrap_future(_SCANS.submit(audit.segments, by, swapped=swap, fresh=fresh))


class Note(BaseModel, extra="forbid"):
    note: str = ""
    reviewer: str = ""


class Decision(Note):
    fingerprint: str

    @model_validator(mode="before")
    @classmethod
    def _without_shown(cls, body: object) -> object:
        """A finding or a label may be sent back as it was read."""
        if not isinstance(body, dict):
            return body
        return {key: value for key, value in body.items() if key not in _ONLY_SHOWN}


class Moves(BaseModel, extra="forbid"):
    moves: list[Move]


class RegroupBody(Decision, Moves):
    pass


@router.post("/audits/{name}/findings/{finding}/accept")
def accept(audit: TheAudit, finding: str, given: Decision) -> Review:
    """The engine is right: correct the baseline. 409 if the finding is no longer as shown."""
    return audit.reviews.accept(finding, given.fingerprint, given.note, given.reviewer)


@router.post("/audits/{name}/findings/{finding}/confirm")
def confirm(audit: TheAudit, finding: str, given: Decision) -> Review:
    """The baseline is right: mark the finding. 409 if it is no longer as shown."""
    return audit.reviews.confirm(finding, given.fingerprint, given.note, given.reviewer)


@router.post("/audits/{name}/findings/{finding}/regroup")
def regroup(audit: TheAudit, finding: str, given: RegroupBody) -> Review:
    """Move single records in the baseline, and confirm the rest."""
    return audit.reviews.regroup(
        finding, given.fingerprint, given.moves, given.note, given.reviewer
    )


@router.post("/audits/{name}/findings/{finding}/unsure")
def unsure(audit: TheAudit, finding: str, given: Decision) -> Review:
    """Set the finding aside."""
    return audit.reviews.unsure(finding, given.fingerprint, given.note, given.reviewer)


@router.get("/audits/{name}/findings/{finding}/preview")
def preview_accept(audit: TheAudit, finding: str) -> Preview:
    """What an accept would change in the baseline."""
    return audit.reviews.preview(finding)


@router.post("/audits/{name}/findings/{finding}/preview")
def preview_regroup(audit: TheAudit, finding: str, given: Moves) -> Preview:
    """What a regroup would change in the baseline. This changes nothing."""
    return audit.reviews.preview(finding, given.moves)


@router.post("/audits/{name}/reviews/{review}/undo")
def undo(audit: TheAudit, review: int, reason: Note | None = None) -> Review:
    """Take back a review, and any change that it made to the baseline."""
    given = reason or Note()
    return audit.reviews.undo(review, given.note, given.reviewer)


@router.get("/audits/{name}/reviews/{review}")
def one_review(audit: TheAudit, review: int) -> Review:
    """One review, by its number."""
    return audit.reviews.get(review)


@router.get("/audits/{name}/reviews")
@as_json
def reviews(audit: TheAudit, before: int | None = None, limit: int = 50) -> ReviewsPage:
    """The log, the latest first. Pass `next` as `before` for more."""
    return audit.reviews.log(before, limit)


@router.get("/audits/{name}/export", response_class=StreamingResponse)
def export(audit: TheAudit, side: Side = "prior") -> StreamingResponse:
    """One side as an entity map in CSV, in no order."""
    return StreamingResponse(
        audit.export.csv_parts(side),
        headers=attachment(audit, f"{side}.csv"),
        media_type="text/csv",
    )
