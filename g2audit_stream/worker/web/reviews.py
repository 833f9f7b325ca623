"""Routes for reviewing findings."""

from fastapi import APIRouter
from pydantic import BaseModel

from g2audit_stream.queries.findings.review import Reviews, ReviewsPage
from g2audit_stream.store.reviews import Review
from g2audit_stream.worker.web.depends import TheAudit

router = APIRouter()


class Note(BaseModel):
    note: str = ""


class Decision(Note):
    fingerprint: str


@router.post("/audits/{name}/findings/{finding}/accept")
def accept(audit: TheAudit, finding: str, decision: Decision) -> Review:
    """The engine is right: correct the baseline. 409 if the finding is no longer as shown."""
    return Reviews(audit.store).accept(finding, decision.fingerprint, decision.note)


@router.post("/audits/{name}/findings/{finding}/confirm")
def confirm(audit: TheAudit, finding: str, decision: Decision) -> Review:
    """The engine is wrong: mark the finding. 409 if it is no longer as shown."""
    return Reviews(audit.store).confirm(finding, decision.fingerprint, decision.note)


@router.post("/audits/{name}/reviews/{review}/undo")
def undo(audit: TheAudit, review: int, reason: Note | None = None) -> Review:
    return Reviews(audit.store).undo(review, reason.note if reason else "")


@router.get("/audits/{name}/reviews")
def reviews(audit: TheAudit, before: int | None = None, limit: int = 50) -> ReviewsPage:
    """The log, the latest first. Pass `next` as `before` for more."""
    return Reviews(audit.store).log(before, limit)
