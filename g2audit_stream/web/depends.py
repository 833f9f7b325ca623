"""What routes are given."""

from typing import Annotated

from fastapi import Depends, Request

from g2audit_stream.api import Audit, Client


async def _client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


TheClient = Annotated[Client, Depends(_client)]


async def _audit(name: str, request: Request) -> Audit:
    return (await _client(request)).audit(name)


TheAudit = Annotated[Audit, Depends(_audit)]
