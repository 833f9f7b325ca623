"""The route that takes events. Requests that arrive during a commit share the next."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from fastapi import APIRouter, Request
from starlette.requests import ClientDisconnect

from g2audit_stream import limits, times
from g2audit_stream.core.sides import Side
from g2audit_stream.errors import BadInput, Unavailable
from g2audit_stream.formats.events import decode
from g2audit_stream.loops import in_thread
from g2audit_stream.pipeline.ingest import ingest
from g2audit_stream.queries import history
from g2audit_stream.store.store import Store
from g2audit_stream.worker.web.depends import TheAudit

router = APIRouter()

_BODY = {
    "required": True,
    "description": "An event, an array of events, or JSON Lines.",
    "content": {
        "application/json": {"schema": {"type": ["object", "array"]}},
        "application/x-ndjson": {"schema": {"type": "string"}},
    },
}
_Waiting = list[tuple[decode.Request, asyncio.Future[int]]]


@dataclass(frozen=True)
class Committed:
    events: int
    sequence: int


class Intake:
    """The requests of one process that wait for a commit, within a bound on their bytes."""

    def __init__(self, served: Collection[str]) -> None:
        self._served = served
        self._waiting: dict[tuple[str, Side], _Waiting] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._bytes: Counter[str | None] = Counter()  # by audit
        # An audit whose commits wait must leave room, and threads, to the others.
        self._most = limits.REQUEST_BYTES if len(served) > 1 else limits.PENDING_BYTES
        self._decoding: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(4))

    async def take(self, store: Store, side: Side, chunks: AsyncIterator[bytes]) -> Committed:
        async with self.received(chunks, store.audit) as body:
            async with self._decoding[store.audit if store.audit in self._served else ""]:
                request = await in_thread(
                    decode.decode_request,
                    body,
                    times.now(),
                    kept=lambda: store.head().attributes.names,
                )
            sequence = await self._enqueue(store, side, request)
        return Committed(request.events["event"].n_unique(), sequence)

    @asynccontextmanager
    async def received(
        self, chunks: AsyncIterator[bytes], audit: str | None = None
    ) -> AsyncIterator[bytes]:
        """A request's body, which counts against the bound until the block ends."""
        body = bytearray()
        try:
            await self._receive(chunks, body, audit)
            yield bytes(body)
        finally:
            self._bytes -= Counter({audit: len(body)})

    async def _receive(
        self, chunks: AsyncIterator[bytes], body: bytearray, audit: str | None
    ) -> None:
        try:
            async with asyncio.timeout(limits.UPLOAD_SECONDS):
                async for chunk in chunks:
                    body += chunk
                    self._bytes[audit] += len(chunk)
                    decode.check_size(len(body), limits.REQUEST_BYTES)
                    if (
                        self._bytes[audit] > self._most
                        or self._bytes.total() > limits.PENDING_BYTES
                    ):
                        raise Unavailable("too many events wait for a commit: try again")
        except (TimeoutError, ClientDisconnect):
            raise BadInput(f"the body took more than {limits.UPLOAD_SECONDS} s") from None

    def _enqueue(self, store: Store, side: Side, request: decode.Request) -> asyncio.Future[int]:
        if (store.audit, side) not in self._waiting:
            self._waiting[store.audit, side] = []
            task = asyncio.create_task(self._drain(store, side))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        answer: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting[store.audit, side].append((request, answer))
        return answer

    async def _drain(self, store: Store, side: Side) -> None:
        key = (store.audit, side)
        while waiting := self._waiting[key]:
            self._waiting[key] = []
            requests, answers = zip(*waiting, strict=True)
            outcomes: list[int | BadInput] | list[Exception]
            try:
                outcomes = await in_thread(self._commit, store, side, requests)
            except Exception as error:
                outcomes = [error] * len(answers)
            for answer, outcome in zip(answers, outcomes, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)
        del self._waiting[key]

    def _commit(
        self, store: Store, side: Side, requests: Sequence[decode.Request]
    ) -> list[int | BadInput]:
        outcomes = ingest(store, side, requests)
        history.record_if_unserved(store)
        return outcomes


@router.post("/audits/{name}/events", openapi_extra={"requestBody": _BODY})
async def events(audit: TheAudit, request: Request, side: Side = "newer") -> Committed:
    """Commit events, all or none, and answer once they are stored. After a 503, send them again."""
    decode.check_size(int(request.headers.get("content-length", 0)), limits.REQUEST_BYTES)
    intake: Intake = request.app.state.intake
    return await intake.take(audit.store, side, request.stream())
