"""Decides which requests a server holds, and when each may work on its text."""

import threading
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from aan_plugin.engine.cancelling import Cancelled
from aan_plugin.formats.documents.document import Document
from aan_plugin.inference.serving.limits import Limits
from aan_plugin.inference.serving.sizing import bulk, count_breaks, count_sentences

# A short request needs only a place in the queue, so that long ones cannot shut it out.
_SHORT_BYTES = 4096
_SHORT_SENTENCES = 128  # the `bulk` of that many bytes of prose
_SIZE_CLASSES = (_SHORT_BYTES, 65_536)  # the most bytes of each but the last


class TooLarge(Exception):
    """The server would refuse the request even if it were idle."""


class Busy(Exception):
    """The server has no room for the request now."""


class Admission:
    """The requests that a server holds. Threads may share it."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._lock = threading.Lock()
        self._tickets: set[Ticket] = set()
        self._turns = [threading.Lock() for _ in range(len(_SIZE_CLASSES) + 1)]

    @property
    def length(self) -> int:
        return len(self._tickets)

    @property
    def bytes(self) -> int:
        with self._lock:
            return sum(ticket.bytes for ticket in self._tickets)

    @property
    def sentences(self) -> int:
        with self._lock:
            return sum(ticket.sentences for ticket in self._tickets)

    def enter(self, is_trusted: bool) -> "Ticket":
        """A place in the queue, until `leave`."""
        ticket = Ticket(self, is_trusted)
        with self._lock:
            if len(self._rivals(ticket)) >= self.limits.queue:
                raise Busy(f"the queue is full, at {self.limits.queue} requests")
            self._tickets.add(ticket)
        return ticket

    def leave(self, ticket: "Ticket") -> None:
        with self._lock:
            self._tickets.discard(ticket)

    def hold_bytes(self, ticket: "Ticket", count: int) -> None:
        """Make room for a body of ``count`` bytes in all."""
        limits = self.limits
        if count > limits.body:
            raise TooLarge(f"the body is over the limit of {limits.body:,} bytes")
        if count <= ticket.bytes:
            return
        with self._lock:
            if count > _SHORT_BYTES and count + sum(other.bytes for other in self._rivals(ticket)) > limits.all_bodies:
                raise Busy(f"the queue is full, at {limits.all_bodies:,} bytes")
            ticket.bytes = count

    def hold_sentences(self, ticket: "Ticket", count: int) -> None:
        """Make room for ``count`` sentences in all. A request that is alone always has it."""
        most = self.limits.all_sentences
        count = min(count, most)
        with self._lock:
            if count > _SHORT_SENTENCES:
                held = [other.sentences for other in self._rivals(ticket)]
                if count + sum(each for each in held if each > _SHORT_SENTENCES) > most:
                    raise Busy(f"the queue is full, at {most:,} sentences")
            ticket.sentences = count

    def turn(self, size: int) -> threading.Lock:
        """The lock that a request of ``size`` bytes holds while it works on its text.

        Python runs one thread at a time, so taking turns loses nothing, and the event loop competes with three threads
        rather than hundreds. Only one long text is parsed at a time, and no short one waits for it.
        """
        return self._turns[bisect_left(_SIZE_CLASSES, size)]

    def _rivals(self, ticket: "Ticket") -> list["Ticket"]:
        """Requests that have not shown the key take no room from those that have."""
        return [other for other in self._tickets if other is not ticket and other.is_trusted >= ticket.is_trusted]


class Ticket:
    """What one request holds.

    Attributes:
        is_trusted: whether it has shown the key, or needs none.
        cancel: set when nobody waits for its answer any more.
    """

    def __init__(self, admission: Admission, is_trusted: bool) -> None:
        self._admission, self._limits, self.is_trusted = admission, admission.limits, is_trusted
        self.bytes = self.sentences = 0
        self.cancel = threading.Event()
        self._sentences_read = self._translations = 0
        self._name = "q"  # what a refusal calls the text

    def admit_texts(self, texts: Sequence[str], name: str = "q") -> None:
        """Make room for texts by what can be told without parsing them."""
        limits, self._name = self._limits, name
        if len(texts) > limits.sentences:
            raise TooLarge(f"q is over the limit of {limits.sentences:,} texts")
        if (breaks := count_breaks(texts, limits.breaks)) > limits.breaks:
            raise TooLarge(f"{name} is over the limit of {limits.breaks:,} line breaks, tabs, tags and braces")
        self._admission.hold_sentences(self, bulk(texts, breaks))

    def admit_documents(self, documents: Sequence[Document], lang: str, nbest: int) -> None:
        """Make room for ``nbest`` translations of each sentence, beside those that the request has had."""
        limits = self._limits
        count = count_sentences(documents, lang, limits.sentences)
        self._sentences_read += count
        self._translations += count * nbest
        if self._sentences_read > limits.sentences:
            raise TooLarge(f"{self._name} is over the limit of {limits.sentences:,} sentences")
        if self._translations > limits.all_sentences:
            raise TooLarge(f"q and its alternatives are over the limit of {limits.all_sentences:,} sentences")
        self._admission.hold_sentences(self, max(self.sentences, self._translations))

    @contextmanager
    def working(self) -> Iterator[None]:
        """The block has its turn, and this is its `current_ticket`."""
        token = current_ticket.set(self)
        try:
            with self._admission.turn(self.bytes):
                self._check_wanted()
                yield
        finally:
            self.sentences = 0
            current_ticket.reset(token)

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Within `working`, others have the turn while this block waits for the model."""
        self._check_wanted()
        turn = self._admission.turn(self.bytes)
        turn.release()
        try:
            yield
        finally:
            turn.acquire()
        self._check_wanted()

    def _check_wanted(self) -> None:
        if self.cancel.is_set():
            raise Cancelled


current_ticket: ContextVar[Ticket | None] = ContextVar("current_ticket", default=None)
