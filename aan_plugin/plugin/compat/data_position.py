"""A run's place in its epoch, when it resumes with another number of processes or another --update-freq.

An epoch's batches are shuffled alike for any number of processes, and then dealt out in turn. fairseq stores how many
each process has had, and reads that as if there were still as many processes.
"""

import functools
import itertools
import logging
from collections.abc import Callable
from typing import Any

from fairseq.data.iterators import EpochBatchIterator

from aan_plugin.formats.checkpoints import Checkpoint

logger = logging.getLogger(__name__)

_CHANGE = "aan_change"  # in the iterator's state, on its way from the checkpoint to the iterator
_GROUPS = "common", "dataset", "distributed_training", "optimization"
_NO_BATCH: dict[str, Any] = {}  # as fairseq pads an epoch's end with; the trainer learns nothing from it


def note_change(state: Checkpoint, cfg: Any) -> None:
    """Add to the stored position what it takes to read it under ``cfg``. An unchanged run is left to fairseq."""
    position, old = (state.get("extra_state") or {}).get("train_iterator") or {}, state["cfg"]
    if not position.get("iterations_in_epoch") or not all(map(old.get, _GROUPS)):
        return
    sizes = [(old.dataset.get(limit), cfg.dataset.get(limit)) for limit in ("max_tokens", "batch_size")]
    size_ratio = next((then / now for then, now in sizes if then and now and then != now), 1)
    turns = cfg.optimization.update_freq
    if (_processes(old), old.optimization.get("update_freq"), 1) == (_processes(cfg), turns, size_ratio):
        return
    position[_CHANGE] = {
        "batches_done": position["iterations_in_epoch"] * _processes(old),
        "size_ratio": size_ratio,
        "update_freq": turns[min(position["epoch"], len(turns)) - 1],
    }


def _processes(cfg: Any) -> int:
    """Those among which the batches are dealt out."""
    return max(cfg.distributed_training.get("distributed_world_size", 1) // cfg.common.get("model_parallel_size", 1), 1)


def with_resharding(load_state_dict: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(load_state_dict)
    def load(iterator: EpochBatchIterator, position: dict[str, Any]) -> None:
        if (change := position.get(_CHANGE)) is None:
            load_state_dict(iterator, position)
            return
        done, turns = change["batches_done"], change["update_freq"]
        if change["size_ratio"] != 1:
            done = min(round(done * change["size_ratio"]), len(iterator.frozen_batches) - 1)
            logger.warning(
                "the batches have another size than before, so this epoch goes on from the same share of its "
                "length, and sees some sentences twice and others not at all"
            )
        # Start at a whole update: from any other place, fairseq ends the epoch early and then repeats it.
        updates, spare = divmod(done, iterator.num_shards * turns)
        load_state_dict(iterator, {**position, "iterations_in_epoch": updates * turns})
        if spare:
            _blank_first_batches(iterator, len(range(iterator.shard_id, spare, iterator.num_shards)), position)

    return load


def _blank_first_batches(iterator: EpochBatchIterator, count: int, position: dict[str, Any]) -> None:
    """They have been trained on, but the rest of their update has not."""
    if iterator._next_epoch_itr is None:
        iterator._next_epoch_itr = iterator._get_iterator_for_epoch(iterator.epoch, position.get("shuffle", True))
    batches = iterator._next_epoch_itr
    batches._itr = itertools.chain([_NO_BATCH] * count, itertools.islice(batches._itr, count, None))
