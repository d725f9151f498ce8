"""What our tasks add to fairseq's: the engine's search, and our training flags."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Optional

import torch
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.logging import progress_bar
from fairseq.tasks import FairseqTask
from omegaconf import II
from torch import nn

from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import load_checkpoint
from aan_plugin.plugin.compat.recomputing import repeat_in_bf16
from aan_plugin.plugin.tasks import generator
from aan_plugin.plugin.training import compiling, fast_layers, freezing

Precision: Any = ChoiceEnum(["auto", "fp32", "fp16", "bf16", "int8"])
Rule: Any = ChoiceEnum(["fairseq", "paper"])

COMPILED_LENGTH_MULTIPLE = 8


@dataclass
class AANTaskConfig(FairseqDataclass):
    aan_precision: Precision = field(
        default="auto", metadata={"help": "the arithmetic of the search; auto follows the model's dtype"}
    )
    aan_search: Rule = field(
        default="fairseq", metadata={"help": "the length penalty and stopping rule: fairseq's, or the AAN paper's"}
    )
    aan_inexact: bool = field(
        default=False, metadata={"help": "search as aan translate --fast does without a selector: drop hopeless beams"}
    )
    aan_fast: bool = field(default=False, metadata={"help": "train with leaner attention and dropout"})
    aan_bf16: bool = field(
        default=False, metadata={"help": "train with bf16 products and fp32 weights, on a GPU or a CPU"}
    )
    aan_compile: bool = field(
        default=False, metadata={"help": "compile the layers for training, and pad lengths to multiples of 8"}
    )
    aan_freeze: bool = field(default=False, metadata={"help": "train only the mixers, with their norms"})
    fp16: bool = II("common.fp16")
    save_dir: str = II("checkpoint.save_dir")
    tensorboard_logdir: Optional[str] = II("common.tensorboard_logdir")  # noqa: UP045  (fairseq cannot read "str | None")


class AANTask(FairseqTask):
    """It goes before one of fairseq's tasks in a class's bases. ``flags`` have the fields of `AANTaskConfig`."""

    def __init__(self, flags: Any, *args: Any) -> None:
        super().__init__(flags, *args)
        if flags.aan_bf16 and flags.fp16 is True:
            raise InputError("--aan-bf16 and --fp16 exclude each other")
        self.flags = flags
        self._engines = generator.EngineCache(str(flags.aan_precision))

    def check_training_options(self, options: Mapping[str, Any]) -> None:
        """Refuse a checkpoint that was trained on other input than this task would give it."""
        raise NotImplementedError

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> nn.Module:
        if from_checkpoint:
            self.check_training_options(cfg if isinstance(cfg, Mapping) else vars(cfg))
        model = super().build_model(cfg, from_checkpoint)
        if from_checkpoint:
            return model
        self._check_tensorboard()
        self._check_run_to_resume()
        if self.flags.aan_freeze:
            freezing.freeze_all_but_mixers(model)
        if self.flags.aan_bf16:
            repeat_in_bf16(model)
        if self.flags.aan_fast or self.flags.aan_compile:
            fast_layers.accelerate(model)
        if self.flags.aan_compile:
            compiling.compile_layers(model)
        return model

    def _check_tensorboard(self) -> None:
        """Without the package, fairseq puts one warning among its logs and writes nothing."""
        if progress_bar.SummaryWriter is None and self.flags.tensorboard_logdir:
            raise InputError("--tensorboard-logdir needs TensorBoard, which is not installed: pip install tensorboard")

    def _check_run_to_resume(self) -> None:
        """fairseq's trainer does not show the task the checkpoint that it resumes from."""
        try:
            state = load_checkpoint(os.path.join(self.flags.save_dir, "checkpoint_last.pt"))
        except InputError:
            return  # there is none, or fairseq will say what is wrong with it
        self.load_state_dict(state.get("task_state") or {})

    def build_generator(
        self,
        models: list[nn.Module],
        args: Any,
        seq_gen_cls: Any = None,
        extra_gen_cls_kwargs: dict[str, Any] | None = None,
        prefix_allowed_tokens_fn: Any = None,
    ) -> Any:
        asked = {"seq_gen_cls": seq_gen_cls, "prefix_allowed_tokens_fn": prefix_allowed_tokens_fn}
        asked = {name: value for name, value in asked.items() if value}  # not every task of fairseq's takes both
        extra = asked | (extra_gen_cls_kwargs or {})
        stock = super().build_generator(models, args, extra_gen_cls_kwargs=extra_gen_cls_kwargs, **asked)
        rule = str(self.flags.aan_search)
        if reasons := generator.obstacles(models, args, extra):
            generator.announce_fallback(reasons, rule)
            return stock
        options = generator.search_options(args, rule)
        if self.flags.aan_inexact:
            options = generator.inexact(options, args)
        return generator.EngineGenerator(stock, models[0], options, self._engines)

    def begin_valid_epoch(self, epoch: int, model: nn.Module) -> None:
        self._engines.clear()

    def train_step(self, sample: Any, model: nn.Module, criterion: Any, *args: Any, **options: Any) -> Any:
        self._engines.clear()

        def forward(model: nn.Module, sample: Any) -> Any:
            with self._autocast(sample):
                return criterion(model, sample)

        return super().train_step(sample, model, forward, *args, **options)

    def _autocast(self, sample: Any) -> contextlib.AbstractContextManager[Any]:
        if not self.flags.aan_bf16:
            return contextlib.nullcontext()
        return torch.autocast(sample["target"].device.type, torch.bfloat16)
