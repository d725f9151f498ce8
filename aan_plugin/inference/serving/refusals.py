"""Turns every way in which a request can fail into LibreTranslate's `{"error": cause}`."""

import asyncio
import logging
import traceback
from contextlib import suppress

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from aan_plugin.engine.cancelling import Cancelled
from aan_plugin.errors import InputError
from aan_plugin.inference.serving.admission import Busy, TooLarge

logger = logging.getLogger(__name__)

RETRY = {"Retry-After": "1"}
_CLIENT_LEFT = 499  # nginx's status; only the metrics see it
_LINGER_SECONDS = 5
_MOST_LINGERING = 16  # refused uploads that are read at a time, so that hundreds cannot keep the event loop busy


def add_refusals(app: FastAPI) -> None:
    for kind in (HTTPException, InputError, TooLarge, Busy, Cancelled, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    app.state.lingering = asyncio.Semaphore(_MOST_LINGERING)
    app.add_middleware(_ReportingFailures)


async def _refuse(request: Request, error: Exception) -> Response:
    kind = EarlyResponse if getattr(request.state, "is_uploading", False) else JSONResponse
    match error:
        case InputError():
            return kind({"error": f"Invalid request: {error}"}, 400)
        case TooLarge():
            return kind({"error": f"{error}; send the text in parts"}, 413)
        case Busy():
            return kind({"error": f"{error}; try again"}, 429, RETRY)
        case HTTPException():
            return kind({"error": error.detail}, error.status_code, error.headers)
    return Response(status_code=_CLIENT_LEFT)


class EarlyResponse(JSONResponse):
    """An answer to a client that is still sending.

    Closing on unread data resets the connection, and the client would lose the answer. So the answer goes out at once,
    and what still comes is thrown away for a few seconds.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def discard_body() -> None:
            while (await receive()).get("more_body"):
                pass

        headers = [*self.raw_headers, (b"connection", b"close")]
        await send({"type": "http.response.start", "status": self.status_code, "headers": headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        async with scope["app"].state.lingering:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(discard_body(), _LINGER_SECONDS)
        await send({"type": "http.response.body"})


class _ReportingFailures:
    """Middleware that logs where the server failed, but not the error's message, which may quote a user's text."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except Exception as error:
            name, frames = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
            logger.error("a request failed with %s:\n%s", name, frames.rstrip())
            await JSONResponse({"error": f"the server failed with {name}; see its log"}, 500)(scope, receive, send)
