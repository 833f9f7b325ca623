"""Receivers on loopback."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import orjson

from tests.servers import HOST, free_port
from tests.servers.process import Child, Service, tool

SECRET = "T000-very-secret"


class Webhook:
    """Answers with each of `statuses` in turn, and then 200. None never answers."""

    def __init__(self, certificates=None):
        self.bodies, self.statuses, self._closing = [], [], threading.Event()
        own = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                own.bodies.append(
                    orjson.loads(self.rfile.read(int(self.headers["content-length"])))
                )
                status = own.statuses.pop(0) if own.statuses else 200
                if status is None:
                    own._closing.wait()
                    return
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates.cert, certificates.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        scheme = "https" if certificates else "http"
        self.url = f"{scheme}://{HOST}:{self._server.server_port}/{SECRET}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


class Alertmanager(Service):
    """It forgets an alert that names no end after a second, and passes alerts on to `webhook`."""

    def __init__(self, folder, webhook):
        self._folder, self.url = folder, f"http://{HOST}:{free_port()}"
        config = {
            "global": {"resolve_timeout": "1s"},
            "route": {"receiver": "own", "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "own", "webhook_configs": [{"url": webhook.url}]}],
        }
        (folder / "alertmanager.yml").write_bytes(orjson.dumps(config))

    def launch(self):
        self.child = Child(
            [
                tool("prometheus-alertmanager"),
                f"--config.file={self._folder / 'alertmanager.yml'}",
                f"--storage.path={self._folder / 'alertmanager'}",
                f"--web.listen-address={self.url.removeprefix('http://')}",
                "--cluster.listen-address=",
            ]
        )

    def wait_ready(self):
        self.child.wait_until(lambda: self.alerts() is not None, ignoring=httpx.HTTPError)

    def alerts(self):
        return httpx.get(f"{self.url}/api/v2/alerts", verify=False).raise_for_status().json()
