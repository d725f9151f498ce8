"""Translated files that wait to be fetched. They are kept in memory, under names that cannot be guessed."""

import secrets
import threading
import time
from typing import NamedTuple

from aan_plugin.inference.serving.admission import Busy

KEPT_SECONDS = 30 * 60  # as in LibreTranslate
_BYTES_OF_AN_ENTRY = 1024  # so that empty files are bounded too


class Download(NamedTuple):
    name: str
    content: bytes
    expiry: float


class Downloads:
    """A file that has been fetched may go early to make room. One that has not stays for its time."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._lock = most_bytes, threading.Lock()
        self._files: dict[str, Download] = {}
        self._fetched: set[str] = set()

    def check_room(self) -> None:
        """Asked before a file is translated, so that no finished one is refused."""
        with self._lock:
            self._forget_expired()
            if self._is_full():
                self._files = {key: file for key, file in self._files.items() if key not in self._fetched}
                self._fetched.clear()
            if self._is_full():
                raise Busy(f"translated files that nobody has fetched fill {self._most_bytes:,} bytes")

    def add(self, name: str, content: bytes) -> str:
        key = secrets.token_hex(16)
        with self._lock:
            self._files[key] = Download(name, content, time.monotonic() + KEPT_SECONDS)
        return key

    def fetch(self, key: str) -> Download | None:
        with self._lock:
            self._forget_expired()
            if key in self._files:
                self._fetched.add(key)
            return self._files.get(key)

    def _is_full(self) -> bool:
        return sum(len(file.content) + _BYTES_OF_AN_ENTRY for file in self._files.values()) >= self._most_bytes

    def _forget_expired(self) -> None:
        now = time.monotonic()
        self._files = {key: file for key, file in self._files.items() if file.expiry > now}
        self._fetched &= self._files.keys()
