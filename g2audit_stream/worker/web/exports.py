"""The route that downloads a side."""

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from g2audit_stream.core.sides import Side
from g2audit_stream.queries.export import Export
from g2audit_stream.worker.web.depends import TheAudit

router = APIRouter()


@router.get("/audits/{name}/export", response_class=StreamingResponse)
def export(audit: TheAudit, side: Side = "prior") -> StreamingResponse:
    """One side as an entity map in CSV, in no order."""
    disposition = f'attachment; filename="{audit.store.audit}-{side}.csv"'
    return StreamingResponse(
        Export(audit.store).csv_parts(side),
        headers={"content-disposition": disposition},
        media_type="text/csv",
    )
