"""Builds after 0.12.2 silently drop a last batch whose size is no multiple of 8. This puts it back."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from fairseq.data import data_utils


def keep_every_sentence() -> None:
    """Mend ``batch_by_size`` for every task and command in this process. On a sound build it changes nothing."""
    data_utils.batch_by_size = with_last_batch(data_utils.batch_by_size)


def with_last_batch(batch_by_size: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(batch_by_size)
    def whole(indices: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(indices, np.ndarray):
            indices = np.fromiter(indices, np.int64)
        batches = batch_by_size(indices, *args, **options) if len(indices) else []
        batched = sum(map(len, batches))
        return batches if batched == len(indices) else [*batches, indices[batched:]]

    return whole
