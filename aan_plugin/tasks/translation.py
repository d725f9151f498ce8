"""fairseq's translation task, with our search and our training flags."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.dataclass import ChoiceEnum
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from omegaconf import II
from torch import nn

from aan_plugin.errors import InputError
from aan_plugin.fairseq_compat.multilingual import refuse_multilingual
from aan_plugin.fairseq_compat.recomputing import repeat_in_bf16
from aan_plugin.storage import identity
from aan_plugin.storage.checkpoints import load_checkpoint
from aan_plugin.tasks import generator
from aan_plugin.training import compiling, fast_layers

Precision: Any = ChoiceEnum(["auto", "fp32", "fp16", "bf16", "int8"])
Rule: Any = ChoiceEnum(["fairseq", "paper"])


@dataclass
class AANTranslationConfig(TranslationConfig):
    aan_precision: Precision = field(
        default="auto", metadata={"help": "the arithmetic of the search; auto follows the model's dtype"}
    )
    aan_search: Rule = field(
        default="fairseq", metadata={"help": "the length penalty and stopping rule: fairseq's, or the AAN paper's"}
    )
    aan_fast: bool = field(default=False, metadata={"help": "train with leaner attention and dropout"})
    aan_bf16: bool = field(
        default=False, metadata={"help": "train with bf16 products and fp32 weights, on a GPU or a CPU"}
    )
    aan_compile: bool = field(
        default=False, metadata={"help": "compile the layers for training, and pad lengths to multiples of 8"}
    )
    fp16: bool = II("common.fp16")
    save_dir: str = II("checkpoint.save_dir")


@register_task("aan_translation", dataclass=AANTranslationConfig)
class AANTranslationTask(TranslationTask):
    """Translates with the AAN engine, and refuses a checkpoint that was trained on other dictionaries or languages."""

    cfg: AANTranslationConfig

    def __init__(self, cfg: AANTranslationConfig, src_dict: Any, tgt_dict: Any) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        if cfg.aan_bf16 and cfg.fp16 is True:
            raise InputError("--aan-bf16 and --fp16 exclude each other")
        if cfg.aan_compile and cfg.required_seq_len_multiple == 1:
            cfg.required_seq_len_multiple = 8
        # Taken now: fairseq-generate adds words to the target dictionary as it goes.
        self.identity = identity.identify(cfg.source_lang, cfg.target_lang, src_dict.symbols, tgt_dict.symbols)
        self._engines = generator.EngineCache(str(cfg.aan_precision))

    def state_dict(self) -> dict[str, Any]:
        return {identity.KEY: self.identity}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        identity.check(state_dict.get(identity.KEY), self.identity, self.cfg.data)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> nn.Module:
        if from_checkpoint:
            refuse_multilingual(cfg if isinstance(cfg, Mapping) else vars(cfg), "the checkpoint")
        model = super().build_model(cfg, from_checkpoint)
        if from_checkpoint:
            return model
        self._check_run_to_resume()
        if self.cfg.aan_bf16:
            repeat_in_bf16(model)
        if self.cfg.aan_fast or self.cfg.aan_compile:
            fast_layers.accelerate(model)
        if self.cfg.aan_compile:
            compiling.compile_layers(model)
        return model

    def _check_run_to_resume(self) -> None:
        """fairseq's trainer does not show the task the checkpoint that it resumes from."""
        try:
            state = load_checkpoint(os.path.join(self.cfg.save_dir, "checkpoint_last.pt"))
        except InputError:
            return  # there is none, or fairseq will say what is wrong with it
        identity.check(identity.stored_in(state), self.identity, self.cfg.data)

    def build_generator(
        self,
        models: list[nn.Module],
        args: Any,
        seq_gen_cls: Any = None,
        extra_gen_cls_kwargs: dict[str, Any] | None = None,
        prefix_allowed_tokens_fn: Any = None,
    ) -> Any:
        asked = {"seq_gen_cls": seq_gen_cls, "prefix_allowed_tokens_fn": prefix_allowed_tokens_fn}
        extra = {name: value for name, value in asked.items() if value} | (extra_gen_cls_kwargs or {})
        stock = super().build_generator(models, args, seq_gen_cls, extra_gen_cls_kwargs, prefix_allowed_tokens_fn)
        rule = str(self.cfg.aan_search)
        if reasons := generator.obstacles(models, args, extra):
            generator.announce_fallback(reasons, rule)
            return stock
        return generator.EngineGenerator(stock, models[0], generator.search_options(args, rule), self._engines)

    def begin_valid_epoch(self, epoch: int, model: nn.Module) -> None:
        self._engines.clear()

    def train_step(self, sample: Any, model: nn.Module, criterion: Any, *args: Any, **options: Any) -> Any:
        self._engines.clear()

        def forward(model: nn.Module, sample: Any) -> Any:
            with self._autocast(sample):
                return criterion(model, sample)

        return super().train_step(sample, model, forward, *args, **options)

    def _autocast(self, sample: Any) -> contextlib.AbstractContextManager[Any]:
        if not self.cfg.aan_bf16:
            return contextlib.nullcontext()
        return torch.autocast(sample["target"].device.type, torch.bfloat16)
