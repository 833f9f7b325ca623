"""The HTTP process of a worker that reads Kafka. `web/process.py` starts it, and says why."""

import os
import pickle
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from prometheus_client import PROCESS_COLLECTOR, REGISTRY, ProcessCollector

from g2audit_stream import limits, logs
from g2audit_stream.api import Client
from g2audit_stream.spelling import as_flags
from g2audit_stream.worker import tuning
from g2audit_stream.worker.health import Health, HealthReport
from g2audit_stream.worker.web.app import create_app
from g2audit_stream.worker.web.server import HttpServer

SILENCE_SECONDS = 10


class Worker(Health):
    """The main process, as it reports on standard input."""

    def __init__(self) -> None:
        # Python aborts if it exits while a thread is reading `sys.stdin` itself.
        self._reports = os.fdopen(os.dup(0), "rb")
        self.settings = pickle.load(self._reports)
        self._last, self._heard_at = HealthReport(self.settings.served), time.monotonic()
        super().__init__(lambda: self._last)

    def why_not_alive(self) -> str | None:
        silent = time.monotonic() - self._heard_at > SILENCE_SECONDS
        return "the worker's main process has stalled" if silent else None

    def follow(self, server: HttpServer) -> None:
        """The input ends when the worker stops or dies."""
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._last, self._heard_at = pickle.load(self._reports), time.monotonic()
        server.should_exit = True
        # Python would wait for a scan that is under way, and a dead worker cannot end us.
        time.sleep(limits.DRAIN_SECONDS + 1)
        os._exit(1)


@as_flags()
def main() -> None:
    # A supervisor may signal all of a service's processes. The worker says when to stop.
    # A terminal may stop a background process that logs to it.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGTTOU):
        signal.signal(number, signal.SIG_IGN)
    worker = Worker()
    logs.configure(worker.settings)
    REGISTRY.unregister(PROCESS_COLLECTOR)
    ProcessCollector(pid=os.getppid)
    ProcessCollector(namespace="http")
    with Client(worker.settings) as client:
        server = HttpServer(create_app(client, worker))
        threading.Thread(target=worker.follow, args=[server], daemon=True).start()
        tuning.tune()
        server.run([socket.socket(fileno=int(sys.argv[1]))])


if __name__ == "__main__":
    with suppress(EOFError):  # the worker died as it started
        main()
