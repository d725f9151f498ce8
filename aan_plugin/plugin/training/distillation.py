"""``aan_distillation``: word-level distillation (Kim and Rush, 2016) from a checkpoint or a model folder."""

import logging
import os
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.criterions import register_criterion
from torch import Tensor, nn

from aan_plugin.engine.spec import PAD
from aan_plugin.errors import InputError
from aan_plugin.models.pretrained import load_folder
from aan_plugin.plugin.training import criterions
from aan_plugin.plugin.training.criterions import FEATURES_ONLY, Result, Sample, factors, output_layer
from aan_plugin.plugin.training.encoder_cache import EncoderCache
from aan_plugin.plugin.training.freezing import has_teachers_encoder
from aan_plugin.plugin.training.loss import Teacher, projected_loss
from aan_plugin.plugin.training.top_loss import top_loss

logger = logging.getLogger(__name__)


@dataclass
class DistillationConfig(criterions.CrossEntropyConfig):
    aan_teacher: str = field(
        default="",
        metadata={"help": "a checkpoint on the same dictionaries; under --task aan_folder, a model folder"},
    )
    aan_teacher_share: float = field(
        default=0.5, metadata={"help": "the share of each target that is the teacher's distribution, from 0 to 1"}
    )
    aan_encoder_cache: str = field(
        default="", metadata={"help": "with --aan-stored-teacher, keep a frozen encoder's output in this folder"}
    )


@register_criterion("aan_distillation", dataclass=DistillationConfig)
class DistillationCriterion(criterions.LabelSmoothedCrossEntropyCriterion):
    """Validation reports the ordinary loss, without the teacher, unless that is stored."""

    def __init__(self, cfg: DistillationConfig, task: Any) -> None:
        super().__init__(task, cfg.sentence_avg, cfg.label_smoothing)
        if not 0 <= cfg.aan_teacher_share <= 1:
            raise InputError(f"--aan-teacher-share must be from 0 to 1, not {cfg.aan_teacher_share}")
        if cfg.report_accuracy or cfg.ignore_prefix_size:
            raise InputError("--report-accuracy and --ignore-prefix-size do not apply to aan_distillation")
        self.share = cfg.aan_teacher_share
        self._is_stored = bool(getattr(task.cfg, "aan_stored_teacher", ""))
        if self._is_stored and (cfg.aan_teacher or cfg.label_smoothing):
            raise InputError("--aan-stored-teacher goes with neither --aan-teacher nor --label-smoothing")
        if cfg.aan_encoder_cache and not self._is_stored:
            raise InputError("--aan-encoder-cache needs --aan-stored-teacher")
        self._encoder_cache = EncoderCache(cfg.aan_encoder_cache) if cfg.aan_encoder_cache else None
        load = _load_folder if hasattr(task, "folder") else _load_checkpoint
        # In a list, so that it is no submodule: it must stay out of the optimiser and of checkpoints.
        self.teachers = [] if self._is_stored else [load(cfg.aan_teacher, task).eval().requires_grad_(False)]
        self._shares_encoder: bool | None = None  # known at the first update, when the student has its weights

    def forward(self, model: nn.Module, sample: Sample, reduce: bool = True) -> Result:
        if self._is_stored:
            return self._from_stored_teacher(model, sample)
        if not model.training:
            return super().forward(model, sample, reduce)
        teacher = self.teachers[0]
        layer, teachers_layer = output_layer(model), output_layer(teacher)
        if layer is None or teachers_layer is None:
            raise InputError(
                "aan_distillation does not work with an adaptive softmax, FSDP or --find-unused-parameters"
            )
        if self._shares_encoder is None:
            self._shares_encoder = has_teachers_encoder(model, teacher.to(layer.weight))
            logger.info(
                "the teacher and the student %s", "share one encoder pass" if self._shares_encoder else "each encode"
            )

        ours, theirs = self._features(model, teacher, sample["net_input"])
        pieces, target, padding = self._pieces_to_compare(layer, sample["target"].flatten())
        lesson = Teacher(*factors(theirs, teachers_layer, pieces), self.share)
        return self._result(sample, *projected_loss(*factors(ours, layer, pieces), target, padding, self.eps, lesson))

    def _from_stored_teacher(self, model: Any, sample: Sample) -> Result:
        inputs, is_learnt, layer = sample["net_input"], sample["target"] != PAD, output_layer(model)
        if layer is None:
            raise InputError("aan_distillation does not work with FSDP or --find-unused-parameters")
        if self._encoder_cache and model.training:
            inputs = inputs | {"encoded": self._encoder_cache.encode(model, sample)}
        features = model(**inputs, **FEATURES_ONLY)[0][is_learnt]
        top = sample["top_ids"], sample["top_log_probabilities"].float()
        return self._result(sample, *top_loss(features, layer, sample["target"][is_learnt], *top, self.share))

    def _features(self, model: Any, teacher: Any, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The student's and the teacher's last hidden states."""
        if not self._shares_encoder:
            with torch.no_grad():
                theirs = teacher(**inputs, **FEATURES_ONLY)[0]
            return model(**inputs, **FEATURES_ONLY)[0], theirs
        encoded: list[Any] = []
        model.encoder.eval()  # the teacher must not see dropout
        with model.encoder.register_forward_hook(lambda module, given, output: encoded.append(output)):
            ours = model(**inputs, **FEATURES_ONLY)[0]
        with torch.no_grad():
            return ours, teacher.decoder(inputs["prev_output_tokens"], encoder_out=encoded[0], **FEATURES_ONLY)[0]

    def _pieces_to_compare(self, layer: nn.Linear, target: Tensor) -> tuple[Tensor | slice, Tensor, int]:
        """Return them, and the target and the padding by their places among them.

        A frozen output layer is used only for the pieces of the training text. An imported model has many more, of
        other languages, and their logits follow from the same hidden state.
        """
        used = getattr(self.task, "target_pieces", None)
        if used is None or layer.weight.requires_grad:
            return slice(None), target, self.padding_idx
        pieces = used.to(target.device)
        return pieces, torch.searchsorted(pieces, target), int((used < self.padding_idx).sum())


def _load_checkpoint(path: str, task: Any) -> nn.Module:
    if not os.path.isfile(path):
        hint = "; a model folder teaches under --task aan_folder" if os.path.isdir(path) else ""
        raise InputError(f"--criterion aan_distillation needs --aan-teacher CHECKPOINT; got {path!r}{hint}")
    with torch.random.fork_rng(devices=[]):
        try:
            (teacher,), _ = checkpoint_utils.load_model_ensemble([path], task=task)
        except RuntimeError as error:
            raise InputError(f"--aan-teacher {path} does not fit this data's dictionaries: {error}") from None
    return teacher


def _load_folder(path: str, task: Any) -> nn.Module:
    """By default the teacher is the folder that the student came from."""
    return load_folder(task.open_teacher(path, "--aan-teacher") if path else task.folder)
