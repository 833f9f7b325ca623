import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from g2audit_stream.api import Client
from g2audit_stream.settings import load_settings
from g2audit_stream.worker.web.app import create_app
from tests.servers import free_port, wait_until
from tests.web.browsing import Tab, chromium


@pytest.fixture
def serving(redis_url, audit_name):
    """Starts the web application alone, on a real socket, and gives an HTTP client for it."""
    with ExitStack() as stack:

        def start(**flags):
            flags = {"redis": redis_url, "audit": audit_name, "port": free_port(), **flags}
            settings = load_settings(**flags)
            app = create_app(stack.enter_context(Client(settings)))
            server = uvicorn.Server(uvicorn.Config(app, port=settings.port, log_config=None))
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            wait_until(lambda: server.started)
            url = f"http://127.0.0.1:{settings.port}"
            return stack.enter_context(httpx.Client(base_url=url, timeout=30))

        yield start


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def tab(browser, serving, spawn):
    """It closes before the servers stop, so that it never sees them go."""
    with browser.new_context() as context:
        opened = Tab(context.new_page())
        yield opened
    opened.assert_clean()


@pytest.fixture
def home(audit_name):
    return f"#/audits/{audit_name}"
