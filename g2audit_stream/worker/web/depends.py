"""What routes are given, and how they answer."""

from asyncio import to_thread
from collections.abc import Callable
from functools import wraps
from typing import Annotated, ParamSpec

import orjson
from fastapi import Depends, Request, Response

from g2audit_stream import logs
from g2audit_stream.api import Audit, Client
from g2audit_stream.errors import BadInput
from g2audit_stream.store.keys import check_name

P = ParamSpec("P")


async def _client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


async def audit_of(name: str, request: Request) -> Audit:
    client = await _client(request)
    logs.current_audit.set(check_name(name))  # each request has a context of its own
    if request.method != "GET" and request.scope["query_string"]:
        _check_parameters(request)
    # The first use of an audit asks Redis for its format, and may migrate it.
    return client.audit(name) if name in client.opened else await to_thread(client.audit, name)


def _check_parameters(request: Request) -> None:
    """A write that ignored a misspelt parameter would change the wrong thing."""
    known = [field.alias for field in request.scope["route"].dependant.query_params]
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise BadInput(f"{name[:80]}: there is no such parameter. This route takes {takes}")


# No dependency has another, since FastAPI solves each at a cost.
TheClient = Annotated[Client, Depends(_client)]
TheAudit = Annotated[Audit, Depends(audit_of)]


def as_json(route: Callable[P, object]) -> Callable[P, Response]:
    """FastAPI would check the result in a second thread. The schema still comes from `route`."""

    @wraps(route)
    def answer(*args: P.args, **kwargs: P.kwargs) -> Response:
        return Response(orjson.dumps(route(*args, **kwargs)), media_type="application/json")

    return answer
