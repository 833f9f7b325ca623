"""Sending one notice to one receiver. A receiver's URL is a secret, so no error holds it."""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import httpx
import orjson

from g2audit_stream import times
from g2audit_stream.alerts.delivery import messages
from g2audit_stream.alerts.delivery.outbox import Notice, ReceiverKind
from g2audit_stream.alerts.incidents import Incident
from g2audit_stream.errors import AuditError, BadInput, Unavailable
from g2audit_stream.loops import in_thread
from g2audit_stream.settings import Settings

Produce = Callable[[bytes, bytes], Awaitable[None]]  # a key and a value

TIMEOUT_SECONDS = 10.0
_ALERTMANAGER_PATH = "/api/v2/alerts"
# These statuses blame the notice itself. Retrying it would block its queue for ever.
_REFUSALS = (400, 413, 422)

# httpx logs the URL of every request.
for _name in ("httpx", "httpcore"):
    logging.getLogger(_name).setLevel(logging.WARNING)


class Undelivered(Unavailable):
    def __init__(self, reason: str, *, for_good: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.for_good, self.retry_after = for_good, retry_after


@dataclass(frozen=True)
class KafkaReceiver:
    send: Produce
    kind: ReceiverKind = "kafka"

    async def deliver(self, notice: Notice) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self.send(notice.incident.audit.encode(), orjson.dumps(notice))
        except TimeoutError:
            raise Undelivered(f"no answer within {TIMEOUT_SECONDS:g} s") from None
        except AuditError as error:
            raise Undelivered(str(error)) from None


class HttpReceiver:
    def __init__(self, kind: ReceiverKind, setting: str, url: str) -> None:
        self.kind: ReceiverKind = kind
        try:
            self._url = httpx.URL(url.strip())
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise BadInput(f"setting {setting}: write a URL that begins with http:// or https://")
        if not 0 <= (self._url.port or 0) <= 65535:
            raise BadInput(f"setting {setting}: its port must be from 1 to 65535")
        if kind == "alertmanager":
            base = self._url.path.rstrip("/").removesuffix(_ALERTMANAGER_PATH)
            self._url = self._url.copy_with(path=base + _ALERTMANAGER_PATH)

    async def deliver(self, notice: Notice) -> None:
        if self.kind == "alertmanager":
            await self.restate([notice.incident])
        else:
            body = messages.slack(notice) if self.kind == "slack" else notice
            await self._post(body, {"idempotency-key": notice.id})

    async def restate(self, incidents: Sequence[Incident]) -> None:
        """Send the open incidents again, since Alertmanager forgets its alerts when it restarts."""
        await self._post([messages.alertmanager(each, times.now()) for each in incidents], {})

    async def _post(self, body: object, headers: dict[str, str]) -> None:
        content, headers = orjson.dumps(body), {"content-type": "application/json", **headers}
        try:
            # Making a client reads the certificate store, which would stall the event loop.
            client = await in_thread(httpx.AsyncClient, timeout=None)
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                client,
                client.stream("POST", self._url, content=content, headers=headers) as reply,
            ):
                status, wait = reply.status_code, reply.headers.get("retry-after", "")
        except TimeoutError:
            raise Undelivered(f"no answer within {TIMEOUT_SECONDS:g} s") from None
        except Exception as error:
            raise Undelivered(_why_unreached(error)) from None
        if not 200 <= status < 300:
            raise Undelivered(
                f"it answered HTTP {status}",
                for_good=status in _REFUSALS,
                retry_after=float(wait) if wait.isdecimal() else 0,
            )


def _why_unreached(error: BaseException) -> str:
    """The cause in the system's words, since an error's own message may quote the URL."""
    cause: BaseException | None = error
    while cause and not (isinstance(cause, OSError) and cause.errno):
        if isinstance(cause, ExceptionGroup):  # with an error for each address
            cause = cause.exceptions[0]
        else:
            cause = cause.__cause__ or cause.__context__
    match cause:
        case ssl.SSLCertVerificationError(verify_message=why):
            # A wrong name is followed by the host's.
            return f"its certificate is not trusted ({why.partition(',')[0]})"
        case ssl.SSLError(reason=why):
            return f"TLS failed ({why})"
        case socket.gaierror():
            return "its host's name cannot be resolved"
        case OSError(errno=int(number)):
            return f"no answer ({os.strerror(number)})"
    return f"no answer ({type(error).__name__})"


Receiver = KafkaReceiver | HttpReceiver


def endpoints(settings: Settings) -> list[HttpReceiver]:
    names: dict[ReceiverKind, str] = {
        "webhook": "webhook",
        "slack": "slack_webhook",
        "alertmanager": "alertmanager",
    }
    return [
        HttpReceiver(kind, name, url.get_secret_value())
        for kind, name in names.items()
        if (url := getattr(settings.own, name) or getattr(settings, name))
    ]
