"""Picks the errors out of what a training command prints: tracebacks, one-line errors, and what launchers add."""

import re
from collections import deque

from aan_plugin.workflow.recipes.logs import entry_of

_RANK = re.compile(r"(\[rank\d+\]: ?)?(.*)", re.S)  # torch marks the lines of each process's traceback so
_ONE_LINE = re.compile(r"(\S+( \S+)?: )?error: |Fatal Python error: |terminate called ")
_TORCHRUN_LOG = re.compile(r"[IWE]\d{4} \d\d:\d\d:\d\d")
_EXIT_STATUS = re.compile(r"failed \(exitcode: -?\d+\) local_rank: \d+")
_CHAINING = ("During handling of the above exception", "The above exception was the direct cause")
# A launcher raises these to say that one of its processes failed. That process has said why, if it could.
_ECHOES = re.compile(r"[\w.]*\b(ChildFailedError|ProcessRaisedException)\b")
_OURS = ("aan_plugin.errors.InputError: ", "aan_plugin.errors.OptionError: ")  # the message says all that matters
_MOST_LINES, _MOST_ERRORS = 8, 3


class Failures:
    """Is fed every line. The processes' lines may be interleaved, so each rank is followed by itself."""

    def __init__(self) -> None:
        self._errors: list[list[str]] = []
        self._exit: list[str] = []  # torchrun's account of the first process to fail, after that process's last words
        self._frames: dict[str | None, str] = {}  # the innermost so far, of the tracebacks being printed
        self._messages: dict[str | None, list[str]] = {}  # those that the next line may continue
        self.last_words: deque[str] = deque(maxlen=_MOST_LINES)  # since the last logged message

    def add(self, line: str) -> None:
        rank, text = _RANK.findall(line)[0]
        if not self._exit and (status := _EXIT_STATUS.search(text)):
            self._exit = [*self.last_words, f"a training process {status[0]}"]
        if text and not _TORCHRUN_LOG.match(text):
            self.last_words.append(text)
        if entry := entry_of(text):
            self.last_words.clear()
            self._messages.pop(rank, None)
            if entry.level in ("ERROR", "CRITICAL"):
                self._errors.append([entry.message])
        elif text.startswith("Traceback (most recent call last)"):
            self._messages.pop(rank, None)
            self._frames[rank] = ""
        elif _TORCHRUN_LOG.match(text) or text.startswith(_CHAINING):
            self._messages.pop(rank, None)
        elif rank in self._frames and text[:1].isspace():
            if text.startswith("  File "):
                self._frames[rank] = text
        elif text and (rank in self._frames or _ONE_LINE.match(text)):
            frame = self._frames.pop(rank, "")
            if text.startswith(_OURS):
                frame, text = "", f"error: {text.partition(': ')[2]}"
            self._messages[rank] = message = [frame, text] if frame else [text]
            if not _ECHOES.match(text):
                self._errors.append(message)
        elif text and rank in self._messages and len(self._messages[rank]) < _MOST_LINES:
            self._messages[rank].append(text)

    def summary(self) -> list[str]:
        """The first few errors that differ, each with the place that raised it. The first is usually the cause."""
        distinct = list(dict.fromkeys("\n".join(lines) for lines in self._errors))
        return distinct[:_MOST_ERRORS] or self._exit
