"""The listening socket, and uvicorn on it."""

import logging
import os
import signal
import socket

import uvicorn
from fastapi import FastAPI

from aan_plugin.errors import InputError

logger = logging.getLogger(__name__)

_BACKLOG = 2048
_KEEP_ALIVE_SECONDS = 75  # longer than proxies keep an idle connection, so that they close it first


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


def make_server(app: FastAPI) -> uvicorn.Server:
    # Both warn of each malformed request, and may quote it.
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    return uvicorn.Server(config)


def serve(app: FastAPI, listener: socket.socket) -> None:
    """After SIGTERM or Ctrl-C, answers the requests that it has accepted. Then it returns, or is interrupted."""
    server = make_server(app)
    # uvicorn raises the signal again when it has finished, and the default handler would kill the process.
    previous = signal.signal(signal.SIGTERM, server.handle_exit)
    try:
        host, port = listener.getsockname()[:2]
        logger.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        server.run([listener])
    finally:
        signal.signal(signal.SIGTERM, previous)
