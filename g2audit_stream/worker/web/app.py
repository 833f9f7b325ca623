"""The FastAPI application: its routes, its guards, and how errors are answered."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from g2audit_stream.api import Client
from g2audit_stream.errors import AuditError, BadInput, Conflict, NotFound, TooLarge
from g2audit_stream.settings import in_words
from g2audit_stream.worker.health import Health
from g2audit_stream.worker.web import (
    alerts,
    changes,
    dashboard,
    events,
    findings,
    labels,
    metrics,
    probes,
    reports,
    runs,
    snapshots,
)
from g2audit_stream.worker.web.access import Access, check_access

# The first that matches decides.
_STATUSES = {TooLarge: 413, BadInput: 400, NotFound: 404, Conflict: 409, AuditError: 503}


def create_app(client: Client, health: Health = Health()) -> FastAPI:  # noqa: B008
    check_access(client.settings)
    app = FastAPI(
        title="g2audit",
        version=version("g2audit-stream"),
        # FastAPI's documentation pages load scripts from other hosts. /openapi.json stays.
        docs_url=None,
        redoc_url=None,
        # `curl --fail` takes a redirect for success, though its events were never committed.
        redirect_slashes=False,
    )
    app.state.client, app.state.intake = client, events.Intake(client.settings.served)
    app.state.health = health
    app.add_middleware(Access, client.settings)
    for routes in (
        snapshots,
        runs,
        reports,
        events,
        findings,
        changes,
        labels,
        alerts,
        metrics,
        probes,
        dashboard,
    ):
        app.include_router(routes.router)

    @app.exception_handler(AuditError)
    async def refuse(_: Request, error: AuditError) -> JSONResponse:
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        retry = {"retry-after": "1"} if status == 503 else None
        return JSONResponse({"detail": str(error)}, status, retry)

    @app.exception_handler(RequestValidationError)
    async def refuse_argument(_: Request, error: RequestValidationError) -> JSONResponse:
        problem = error.errors()[0]
        place = problem["loc"][-1]
        if isinstance(problem.get("input"), bytes):  # as `curl -d` sends it
            detail = "send the header Content-Type: application/json"
        elif problem["type"] == "json_invalid":
            detail = f"the body is not valid JSON, at character {place + 1}"
        else:
            detail = f"{place}: {in_words(problem)}"
        return JSONResponse({"detail": detail}, 400)

    return app
