"""Lets a run go on with another number of processes, or in another precision.

The trainer gives a task no say in resuming. So each checkpoint that it reads is fitted to it on the way in.
"""

import functools
from collections.abc import Callable
from typing import Any
from unittest import mock

from fairseq import checkpoint_utils
from fairseq.data.iterators import EpochBatchIterator
from fairseq.trainer import Trainer

from aan_plugin.formats.checkpoints import Checkpoint
from aan_plugin.plugin.compat import data_position, optimizer_state


def resume_on_any_hardware() -> None:
    """Mend every task's training in this process. Checkpoints are written as before, so old ones gain too."""
    Trainer.load_checkpoint = _with_fitting(Trainer.load_checkpoint)
    EpochBatchIterator.load_state_dict = data_position.with_resharding(EpochBatchIterator.load_state_dict)


def _with_fitting(load_checkpoint: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load_checkpoint)
    def load(trainer: Trainer, filename: str, reset_optimizer: bool = False, *args: Any, **options: Any) -> Any:
        read = checkpoint_utils.load_checkpoint_to_cpu

        def read_and_fit(*args: Any, **options: Any) -> Checkpoint:
            """Only the first process reads, and then sends the result to the others. So this must not communicate."""
            state = read(*args, **options)
            if state.get("cfg") is not None:
                data_position.note_change(state, trainer.cfg)
                if not reset_optimizer:
                    optimizer_state.fit(state, trainer)
            return state

        with mock.patch.object(checkpoint_utils, "load_checkpoint_to_cpu", read_and_fit):
            return load_checkpoint(trainer, filename, reset_optimizer, *args, **options)

    return load
