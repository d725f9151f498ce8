"""Runs each accepted request in a thread of its own. The engine puts the threads' sentences into one batch."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException, Request

Result = TypeVar("Result")


class RequestQueue:
    """Only the event loop touches ``length``, so it needs no lock."""

    def __init__(self, limit: int) -> None:
        self.limit, self.length = limit, 0
        self._threads = ThreadPoolExecutor(limit, "request")

    async def run(self, request: Request, work: Callable[[threading.Event], Result]) -> Result:
        """``work`` gets an event that is set if the client leaves. The request's body must have been read."""
        if self.length >= self.limit:
            raise HTTPException(429, f"the queue is full, at {self.limit} requests; try again", {"Retry-After": "1"})
        client_left = threading.Event()
        disconnect = asyncio.ensure_future(request.receive())  # after the body, no other message can come
        disconnect.add_done_callback(lambda _: client_left.set())
        self.length += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, client_left)
        finally:
            self.length -= 1
            disconnect.cancel()
