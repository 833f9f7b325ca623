"""Routes for incidents and silences."""

from typing import Annotated

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, Field

from g2audit_stream.alerts.incidents import Alerts, Incident, Silence
from g2audit_stream.web.depends import TheAudit

router = APIRouter(prefix="/audits/{name}/alerts")


class Acknowledging(BaseModel, extra="forbid"):
    note: str | None = None


class Silencing(Acknowledging):
    duration: str = Field(alias="for")


@router.get("")
def incidents(
    audit: TheAudit, open_only: Annotated[bool, Query(alias="open")] = False
) -> list[Incident]:
    """The open incidents first, then the latest first."""
    return Alerts(audit.store).list(open_only=open_only)


@router.get("/silence")
def silenced(audit: TheAudit) -> Silence | None:
    """The silence in force, or null."""
    return Alerts(audit.store).silenced()


@router.post("/silence")
def silence(audit: TheAudit, body: Silencing) -> Silence:
    """Hold back notices for a time such as `2h`."""
    return Alerts(audit.store).silence(body.duration, body.note)


@router.delete("/silence", status_code=204)
def unsilence(audit: TheAudit) -> None:
    Alerts(audit.store).unsilence()


@router.get("/{incident_id}")
def incident(audit: TheAudit, incident_id: str) -> Incident:
    return Alerts(audit.store).get(incident_id)


@router.post("/{incident_id}/acknowledge")
def acknowledge(
    audit: TheAudit, incident_id: str, body: Annotated[Acknowledging | None, Body()] = None
) -> Incident:
    return Alerts(audit.store).acknowledge(incident_id, body.note if body else None)
