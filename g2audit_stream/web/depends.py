"""What routes are given. No dependency has another, since FastAPI solves each at a cost."""

from typing import Annotated

from fastapi import Depends, Request

from g2audit_stream.api import Audit, Client


def client_of(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


async def _client(request: Request) -> Client:
    return client_of(request)


async def _audit(name: str, request: Request) -> Audit:
    return client_of(request).audit(name)


TheClient = Annotated[Client, Depends(_client)]
TheAudit = Annotated[Audit, Depends(_audit)]
