"""fairseq reads batches ahead in daemon threads, and never stops them.

If one is inside torch when Python shuts down, the process aborts, and a run that has finished counts as failed.
"""

import atexit
import contextlib
import queue
import threading

from fairseq.data.iterators import BackgroundConsumer


def stop_prefetching_at_exit() -> None:
    atexit.register(_stop_readers)


def _stop_readers() -> None:
    for reader in threading.enumerate():
        if isinstance(reader, BackgroundConsumer):
            reader._max_len = 0  # so the batch in hand is its last
            while reader.is_alive():
                with contextlib.suppress(queue.Empty):
                    reader._queue.get_nowait()  # it may be waiting for room
                reader.join(0.01)
