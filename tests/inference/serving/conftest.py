import contextlib
import threading

import httpx
import pytest

from aan_plugin.inference.model import Model
from aan_plugin.inference.serving.app import make_app
from aan_plugin.inference.serving.directions import ServedDirections
from aan_plugin.inference.serving.limits import Limits
from aan_plugin.inference.serving.served import Served
from aan_plugin.inference.serving.server import Server, listen
from aan_plugin.inference.settings import Settings


@contextlib.contextmanager
def running(
    paths,
    settings=None,
    max_body=2**20,
    max_queue=64,
    api_key=None,
    max_sentences=20_000,
    hosts=(),
    connections=512,
    stop_seconds=30,
    **languages,
):
    """A client of a real server on a free loopback port, which runs in a thread of this process."""
    directions = ServedDirections(
        paths, lambda path: Served(Model(path, "cpu", "auto", 1), settings or Settings()), **languages
    )
    app = make_app(directions, Limits(max_body, max_queue, max_sentences), api_key, hosts)
    server = Server(app, connections, stop_seconds)
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                client.directions, client.server, client.thread = directions, server, thread
                yield client
        finally:
            server.should_exit = True
            thread.join(60)


@pytest.fixture(scope="session")
def client(model):
    with running([model]) as client:
        yield client


@pytest.fixture
def start(model):
    """`start(max_queue=1)` is a client of a server of this test's own."""
    with contextlib.ExitStack() as stack:
        yield lambda paths=(model,), **options: stack.enter_context(running(paths, **options))
