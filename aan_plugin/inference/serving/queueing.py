"""Runs each accepted request in a thread of its own. The engine puts the threads' sentences into one batch."""

import asyncio
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from aan_plugin.inference.serving.admission import Admission, Ticket
from aan_plugin.inference.serving.refusals import RETRY

_MOST_READY = 1024  # threads that are started before any request


class Workers:
    """Only the event loop calls `run` and `give_up`."""

    def __init__(self, count: int) -> None:
        self._threads = ThreadPoolExecutor(count, "request")
        self._running: dict[Future[bytes], asyncio.Future[bytes]] = {}
        self._has_given_up = False
        # Starting a thread blocks until it runs, and a burst of requests would make the event loop do that for each.
        all_started = threading.Event()
        try:
            for _ in range(min(count, _MOST_READY)):
                self._threads.submit(all_started.wait)
        finally:
            all_started.set()

    async def run(self, request: Request, ticket: Ticket, work: Callable[[], bytes]) -> bytes:
        """The ticket is cancelled if the client leaves. The request's body must have been read."""
        if self._has_given_up:
            raise _stopping()
        disconnect = asyncio.ensure_future(request.receive())  # after the body, no other message can come
        disconnect.add_done_callback(lambda _: ticket.cancel.set())
        job = self._threads.submit(_work, ticket, work)
        self._running[job] = asyncio.wrap_future(job)
        try:
            return await self._running[job]
        except asyncio.CancelledError:
            if self._has_given_up:
                raise _stopping() from None
            raise
        finally:
            if job.done():
                del self._running[job]
            disconnect.cancel()

    def give_up(self) -> None:
        """Answer every unfinished request with 503 now, without waiting for its thread to notice."""
        self._has_given_up = True
        for answer in self._running.values():
            answer.cancel()

    def end_within(self, seconds: float) -> bool:
        """Whether all threads have ended their work by then."""
        return not wait([job for job in self._running if not job.cancelled()], seconds).not_done


def _work(ticket: Ticket, work: Callable[[], bytes]) -> bytes:
    with ticket.working():
        try:
            return work()
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # what was parsed is free before the next request's turn
            raise


def _stopping() -> HTTPException:
    return HTTPException(503, "the server is stopping, and had no time to finish this request; send it again", RETRY)


class HeldAnswer(Response):
    """JSON whose request keeps its place in the queue until the client has taken it."""

    media_type = JSONResponse.media_type

    def __init__(self, body: bytes, admission: Admission, ticket: Ticket) -> None:
        super().__init__(body)
        self._admission, self._ticket = admission, ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            await send({"type": "http.response.body", "body": self.body, "more_body": True})
            await send({"type": "http.response.body"})  # this waits while much of the body is unsent
        finally:
            self._admission.leave(self._ticket)
