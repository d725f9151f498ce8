"""Lets one thread give up the engine calls that another is making."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

current_signal: ContextVar[threading.Event | None] = ContextVar("current_signal", default=None)


class Cancelled(Exception):
    """The call was given up, and its slots are free."""


@contextmanager
def cancelled_by(signal: threading.Event) -> Iterator[None]:
    """Once ``signal`` is set, this block's searches and scorings raise ``Cancelled``, within a few steps."""
    token = current_signal.set(signal)
    try:
        yield
    finally:
        current_signal.reset(token)
