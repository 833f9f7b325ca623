"""What routes are given. No dependency has another, since FastAPI solves each at a cost."""

from asyncio import to_thread
from typing import Annotated

from fastapi import Depends, Request

from g2audit_stream.api import Audit, Client


def client_of(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


async def _client(request: Request) -> Client:
    return client_of(request)


async def _audit(name: str, request: Request) -> Audit:
    client = client_of(request)
    # The first use of an audit asks Redis for its format, and may migrate it.
    return client.audit(name) if name in client.opened else await to_thread(client.audit, name)


TheClient = Annotated[Client, Depends(_client)]
TheAudit = Annotated[Audit, Depends(_audit)]
