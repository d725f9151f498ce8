"""The listening socket, and uvicorn on it."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import sys
from functools import partial
from typing import cast

import uvicorn
from fastapi import FastAPI

from aan_plugin.errors import InputError
from aan_plugin.inference.serving.connections import IDLE_SECONDS, Acceptor, Connection
from aan_plugin.inference.serving.queueing import Workers

logger = logging.getLogger(__name__)

_BACKLOG = 2048
_OTHER_FILES = 32  # descriptors that are left for all but connections
_SENDING_SECONDS = 5  # after a stopping server has given up its work, for clients to take their answers
_THREAD_SECONDS = 1  # and after that, for threads to notice
_SWITCH_SECONDS = 0.001  # the event loop waits so long for a busy thread after each system call; Python's own is 5 ms


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {host!r} is no address: {error}") from None
    try:
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot listen on {host}, port {port}: {cause}; choose another --host or --port") from None
    # Connections inherit this. Without it, an answer's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """Once it is told to stop, its requests have ``stop_seconds`` to finish. ``app`` is from `make_app`."""

    def __init__(self, app: FastAPI, most_connections: int, stop_seconds: float) -> None:
        # Both warn of each malformed request, and may quote it.
        logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
        logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            loop="asyncio",
            ws="none",
            proxy_headers=False,
            timeout_keep_alive=IDLE_SECONDS,
        )
        super().__init__(config)
        self.workers: Workers = app.state.workers
        self._most_connections, self._stop_seconds = most_connections, stop_seconds
        self._connections = cast(set[Connection], self.server_state.connections)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        (listener,) = sockets or []
        await super().startup(sockets=[])
        make = partial(Connection, config=self.config, server_state=self.server_state, app_state={})
        self._acceptor = Acceptor(listener, make, self._connections, self._most_connections)

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls this ten times a second."""
        self._acceptor.close_idle()
        self._acceptor.resume()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._acceptor.pause()
        await self._acceptor.opened()
        loop = asyncio.get_running_loop()
        loop.call_later(self._stop_seconds, self.workers.give_up)
        loop.call_later(self._stop_seconds + _SENDING_SECONDS, self._close_all)
        await super().shutdown(sockets)

    def _close_all(self) -> None:
        for connection in self._connections:
            connection.transport.abort()


def serve(app: FastAPI, listener: socket.socket, most_connections: int, stop_seconds: float) -> None:
    """After SIGTERM or Ctrl-C, answers the requests that it has accepted. Then it returns, or is interrupted."""
    server = Server(app, _allow_connections(most_connections), stop_seconds)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # a collection stops every thread, and need not go through the models again
    # uvicorn raises the signal again when it has finished, and the default handler would kill the process.
    previous = signal.signal(signal.SIGTERM, server.handle_exit)
    status = 128 + signal.SIGINT
    try:
        host, port = listener.getsockname()[:2]
        logger.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        server.run([listener])
        status = 0
    finally:
        if not server.workers.end_within(_THREAD_SECONDS):
            os._exit(status)  # Python would wait for the threads, whose results nobody wants
        signal.signal(signal.SIGTERM, previous)


def _allow_connections(wanted: int) -> int:
    """Raise the process's limit on open files, and return how many of the connections fit under it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = wanted + _OTHER_FILES if hard == resource.RLIM_INFINITY else min(wanted + _OTHER_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max(1, files - _OTHER_FILES)
