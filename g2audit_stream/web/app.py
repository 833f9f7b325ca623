"""The FastAPI application: its routes, its guards, and how errors are answered."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from g2audit_stream.api import Client
from g2audit_stream.errors import AuditError, BadInput, Conflict, NotFound, TooLarge, Unavailable
from g2audit_stream.web import alerts, dashboard, events, findings, metrics, snapshots
from g2audit_stream.web.access import Access, check_access

# The first that matches decides.
_STATUSES = {TooLarge: 413, BadInput: 400, NotFound: 404, Conflict: 409, AuditError: 503}


def create_app(client: Client, why_not_ready: Callable[[], str | None] = lambda: None) -> FastAPI:
    check_access(client.settings)
    # FastAPI's documentation pages load scripts from other hosts. /openapi.json stays.
    app = FastAPI(title="g2audit", version=version("g2audit-stream"), docs_url=None, redoc_url=None)
    app.state.client, app.state.intake = client, events.Intake(client.settings.audit)
    app.add_middleware(Access, client.settings)
    for routes in (snapshots, events, findings, alerts, metrics, dashboard):
        app.include_router(routes.router)

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        """The process runs. A restart would not bring Redis or Kafka back, so they do not count."""
        return {"status": "ok"}

    @app.get("/readyz")
    def readyz() -> dict[str, str]:
        """Redis answers, and the worker has joined its consumer group if it has one."""
        try:
            client.audit().store.head()
        except AuditError:
            # This route needs no token, so it does not name the server.
            raise Unavailable("the audit cannot be read from Redis") from None
        if reason := why_not_ready():
            raise Unavailable(reason)
        return {"status": "ready"}

    @app.exception_handler(AuditError)
    async def refuse(_: Request, error: AuditError) -> JSONResponse:
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        retry = {"retry-after": "1"} if status == 503 else None
        return JSONResponse({"detail": str(error)}, status, retry)

    @app.exception_handler(RequestValidationError)
    async def refuse_argument(_: Request, error: RequestValidationError) -> JSONResponse:
        problem = error.errors()[0]
        return JSONResponse({"detail": f"{problem['loc'][-1]}: {problem['msg']}"}, 400)

    return app
