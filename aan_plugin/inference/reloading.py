"""Finds or loads the model of an unpickled ``Translator``, once in each process.

A pool pickles its function anew for each task, so a pickle holds only the model's ``Origin``.
"""

import os
import threading
from collections import deque
from weakref import WeakSet

from aan_plugin.inference.model import Model, Origin
from aan_plugin.inference.pipelines import Pipelines

_MOST_KEPT = 8

_alive: WeakSet[Pipelines] = WeakSet()  # a forked process inherits these, and so loads nothing
_kept: deque[Pipelines] = deque(maxlen=_MOST_KEPT)  # the last that were loaded here: nothing else outlives a task
_lock = threading.Lock()


def share(documents: Pipelines) -> None:
    """Offer a loaded model to the translators that are unpickled here, for as long as it lives."""
    with _lock:
        _alive.add(documents)


def find_or_load(origin: Origin) -> Pipelines:
    with _lock:
        for documents in _alive:
            if documents.model.origin == origin:
                return documents
        documents = Pipelines(Model(origin.path, origin.device, origin.precision, origin.threads, origin.checksum))
        _alive.add(documents)
        _kept.append(documents)
        return documents


def _renew_lock() -> None:
    """The thread that may have held it is not in the child."""
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)
