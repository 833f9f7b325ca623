"""A worker: HTTP and each audit that it serves, started and stopped together."""

import asyncio
import os
import signal
import socket
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import SecretStr

from g2audit_stream import logs
from g2audit_stream.alerts.rules import rules_of
from g2audit_stream.api import Client
from g2audit_stream.arguments import checked
from g2audit_stream.errors import AuditError, BadInput
from g2audit_stream.logs import log
from g2audit_stream.loops import Loop, Schedule, in_thread, together
from g2audit_stream.settings import Settings, load_settings, unknown_variables
from g2audit_stream.spelling import spelled
from g2audit_stream.store.store import Store
from g2audit_stream.worker import tuning
from g2audit_stream.worker.health import Health, HealthReport
from g2audit_stream.worker.served import ServedAudit
from g2audit_stream.worker.web.access import check_access
from g2audit_stream.worker.web.process import http_process

if TYPE_CHECKING:
    from g2audit_stream.kafka.streams import Streams

STOP_SECONDS = 15
# HTTP starts after this long, even if one of several audits is being migrated or its shard hangs.
_OPEN_SECONDS = 5
_REVIVE_SECONDS = 0.5


def serve(settings: Settings) -> None:
    """Run as this process's one job, until SIGTERM or Ctrl-C."""
    logs.configure(settings)
    asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    task = asyncio.current_task()
    assert task

    def stop() -> None:
        if not task.cancelling():
            task.cancel()
            _exit_after(STOP_SECONDS)

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        async with running(settings):
            try:
                served = settings.served
                what = f"audit{'s' if served[1:] else ''} {', '.join(served)}"
                log.info("Serving %s. The dashboard is at %s/", what, settings.url)
                tuning.tune()
                await asyncio.Future()
            finally:
                _exit_after(STOP_SECONDS)  # also when a part has died


def _exit_after(seconds: float) -> None:
    """A commit is atomic, so giving up on a server that hangs loses nothing."""

    def give_up() -> None:
        log.error("Could not stop cleanly in %d seconds", seconds)
        os._exit(1)

    timer = threading.Timer(seconds, give_up)
    timer.daemon = True
    timer.start()


@checked
def serving(
    config: Path | str | None = None, **settings: object
) -> AbstractAsyncContextManager[Client]:
    """Run what `g2audit serve` runs, in your event loop, for the length of an `async with` block.

        async with serving(data_dir="state", port=8420) as client:
            snapshot = await asyncio.to_thread(client.audit().snapshot)

    Each keyword is a setting, such as `redis`, `kafka`, `topic` or `audit`. The rest come from
    `G2AUDIT_*` variables and the file `config`. The client's calls block, so make them in a thread.
    Signals and logging are left to you. If the service fails, the block ends with its error.
    """
    return running(load_settings(config, **settings))


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Client]:
    """Serve from the caller's event loop. If a part dies, the block is ended with its error."""
    for name in unknown_variables():
        log.warning("The variable %s is not a setting, and is ignored", name)
    check_access(settings)
    rules_of(settings, settings.audit)  # a mistake in any audit's rules is refused
    served = [settings.of(audit) for audit in settings.served]
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings))
        reads_kafka = settings.kafka or any(own.topics for own in served)
        http = await stack.enter_async_context(http_process(listener)) if reads_kafka else None
        client = stack.enter_context(await in_thread(Client, settings))
        audits = [
            ServedAudit(own, Store(client.server, own.audit), rank, len(served))
            for rank, own in enumerate(served)
        ]
        await in_thread(client.server.primaries)  # a wrong address or login ends the worker
        report, streams = partial(_report, audits), None
        # Faust and FastAPI take a while to import, and this process needs only one of them.
        if http:
            from g2audit_stream.kafka.streams import streaming
            from g2audit_stream.kafka.topics import check_topics

            check_topics(settings)
            streams = await stack.enter_async_context(streaming(settings))
            answer = partial(http.run, _with_its_redis(client), report)
        else:
            from g2audit_stream.worker.web.app import create_app
            from g2audit_stream.worker.web.server import HttpServer

            answer = partial(HttpServer(create_app(client, Health(report))).run_on, listener)
        if client.embedded:
            reviving = Loop(Schedule(), "The embedded Redis", _REVIVE_SECONDS)
            revive = reviving.run_in_thread(client.embedded.revive, at_once=False)
            await stack.enter_async_context(together([revive]))
        await stack.enter_async_context(_serving(audits, streams))
        # HTTP stops first, so that the last snapshots have its last commits.
        async with together([answer(), _warn_if_left_out(client)]):
            yield client


@asynccontextmanager
async def _serving(audits: Sequence[ServedAudit], streams: "Streams | None") -> AsyncIterator[None]:
    """The audits start and stop side by side. If none can start, the first one says why."""

    async def serve(audit: ServedAudit) -> None:
        async with audit.serving(streams):
            await asyncio.Future()

    async with together(map(serve, audits)):
        with suppress(TimeoutError):
            async with asyncio.timeout(_OPEN_SECONDS if audits[1:] else None):
                for audit in audits:
                    await audit.tried.wait()
        errors = [audit.recovery.error for audit in audits]
        if errors[0] and all(errors):
            raise errors[0]
        yield


def _report(audits: Sequence[ServedAudit]) -> HealthReport:
    return HealthReport(
        starting=[audit.name for audit in audits if audit.is_starting],
        troubles={audit.name: audit.schedule.troubles for audit in audits},
    )


async def _warn_if_left_out(client: Client) -> None:
    default = Store(client.server, client.settings.audit)
    with suppress(AuditError):
        if default.audit not in client.settings.served and await in_thread(default.exists):
            log.warning(
                "This worker does not serve audit %s. For that, add [audits.%s] to its settings",
                *(default.audit, default.audit),
            )


def _with_its_redis(client: Client) -> Settings:
    """Settings that reach the client's server, without another hold on an embedded one."""
    if not client.embedded:
        return client.settings
    return client.settings.model_copy(update={"redis": SecretStr(client.embedded.url)})


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise BadInput(
            f"cannot listen on {host}:{port}: {reason}. "
            + spelled("Choose another --host or --port")
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
