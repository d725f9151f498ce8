"""Accepts connections up to a limit, and closes those whose clients keep the server waiting."""

import asyncio
import socket
import time
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

IDLE_SECONDS = 50  # for a client to send a request's headers, or to take an answer
_GRACE_SECONDS = 0.25  # the same, when a new connection needs the place
_READ_BYTES = 32_768  # at a time; asyncio's own 256 kB, from each of a thousand uploads, would all be held at once
_ACCEPTS = 64  # at a time


class Connection(H11Protocol, asyncio.BufferedProtocol):
    """``idle_since`` is when the server began to wait for the client."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.idle_since = time.monotonic()
        self._buffer = bytearray(_READ_BYTES)

    @property
    def is_being_served(self) -> bool:
        """Whether it is the server's move, or a body is on its way, which has a time limit of its own."""
        return self.cycle is not None and not self.cycle.response_started and not self.flow.write_paused

    @property
    def is_between_requests(self) -> bool:
        return (self.cycle is None or self.cycle.response_complete) and not self.transport.get_write_buffer_size()

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(bytes(self._buffer[:nbytes]))

    def on_response_complete(self) -> None:
        self.idle_since = time.monotonic()
        super().on_response_complete()


class Acceptor:
    """asyncio's own would accept until descriptors run out, and then log each failure.

    ``connections`` is the set that each `Connection` is in while it is open.
    """

    def __init__(
        self, listener: socket.socket, make: Callable[[], Connection], connections: set[Connection], most: int
    ) -> None:
        self._listener, self._make, self._connections, self._most = listener, make, connections, most
        self._opening: set[asyncio.Task[Any]] = set()
        self._loop = asyncio.get_running_loop()
        listener.setblocking(False)
        self.resume()

    def resume(self) -> None:
        self._loop.add_reader(self._listener, self._accept)

    def pause(self) -> None:
        """New connections wait in the system's backlog."""
        self._loop.remove_reader(self._listener)

    async def opened(self) -> None:
        """Returns when every accepted socket is among the connections."""
        await asyncio.gather(*self._opening)

    def close_idle(self) -> None:
        now = time.monotonic()
        for connection in self._connections:
            if connection.is_being_served:
                connection.idle_since = now
            elif now - connection.idle_since > IDLE_SECONDS:
                connection.transport.abort()

    def _accept(self) -> None:
        room = self._most - len(self._connections) - len(self._opening)
        if room <= 0 and not self._opening and not self._make_room():
            self.pause()
        for _ in range(min(room, _ACCEPTS)):
            try:
                accepted, _ = self._listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:  # the system is out of descriptors or memory
                return self.pause()
            opening = self._loop.create_task(self._loop.connect_accepted_socket(self._make, accepted))
            self._opening.add(opening)
            opening.add_done_callback(self._opening.discard)

    def _make_room(self) -> bool:
        """Close the connections that have been silent the longest. Returns whether there were any."""
        latest = time.monotonic() - _GRACE_SECONDS
        silent = [each for each in self._connections if each.idle_since < latest and each.is_between_requests]
        silent.sort(key=lambda connection: connection.idle_since)
        for connection in silent[: 1 + self._most // 16]:
            connection.transport.abort()
        return bool(silent)
