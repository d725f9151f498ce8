"""``aan_cross_entropy``, fairseq's label-smoothed loss made fast, and ``aan_distillation``, which adds a teacher."""

import os
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.criterions import label_smoothed_cross_entropy as stock
from fairseq.criterions import register_criterion
from torch import Tensor, nn

from aan_plugin.errors import InputError
from aan_plugin.training.loss import Teacher, projected_loss

Sample = dict[str, Any]
Result = tuple[Tensor, int, dict[str, Any]]


@dataclass
class CrossEntropyConfig(stock.LabelSmoothedCrossEntropyCriterionConfig):
    pass


@register_criterion("aan_cross_entropy", dataclass=CrossEntropyConfig)
class LabelSmoothedCrossEntropyCriterion(stock.LabelSmoothedCrossEntropyCriterion):
    """It bears the stock class's name, which fairseq checks on resuming, so a run can go on with either."""

    def forward(self, model: nn.Module, sample: Sample, reduce: bool = True) -> Result:
        if not reduce or self.report_accuracy or self.ignore_prefix_size or _output_matrix(model) is None:
            return super().forward(model, sample, reduce)
        return self._chunked(model, sample, None)

    def _chunked(self, model: nn.Module, sample: Sample, teacher: Teacher | None) -> Result:
        target, weight = sample["target"], _output_matrix(model)
        assert weight is not None
        features = _features(model, sample)
        loss, nll = projected_loss(features, weight, target.flatten(), self.padding_idx, self.eps, teacher)
        size = len(target) if self.sentence_avg else sample["ntokens"]
        counts = {"ntokens": sample["ntokens"], "nsentences": len(target), "sample_size": size}
        return loss, size, {"loss": loss.detach(), "nll_loss": nll, **counts}


@dataclass
class DistillationConfig(CrossEntropyConfig):
    aan_teacher: str = field(
        default="", metadata={"help": "the teacher's checkpoint, trained on the same dictionaries"}
    )
    aan_teacher_share: float = field(
        default=0.5, metadata={"help": "the share of each target that is the teacher's distribution, from 0 to 1"}
    )


@register_criterion("aan_distillation", dataclass=DistillationConfig)
class DistillationCriterion(LabelSmoothedCrossEntropyCriterion):
    """Word-level distillation (Kim and Rush, 2016). Validation reports the ordinary loss, without the teacher."""

    def __init__(self, cfg: DistillationConfig, task: Any) -> None:
        super().__init__(task, cfg.sentence_avg, cfg.label_smoothing)
        if not os.path.isfile(cfg.aan_teacher):
            raise InputError(f"--criterion aan_distillation needs --aan-teacher CHECKPOINT; got {cfg.aan_teacher!r}")
        if not 0 <= cfg.aan_teacher_share <= 1:
            raise InputError(f"--aan-teacher-share must be from 0 to 1, not {cfg.aan_teacher_share}")
        if cfg.report_accuracy or cfg.ignore_prefix_size:
            raise InputError("--report-accuracy and --ignore-prefix-size do not apply to aan_distillation")
        self.share = cfg.aan_teacher_share
        # In a list, so that it is no submodule: it must stay out of the optimiser and of checkpoints.
        self.teachers = [_load_teacher(cfg.aan_teacher, task)]

    def forward(self, model: nn.Module, sample: Sample, reduce: bool = True) -> Result:
        if not model.training:
            return super().forward(model, sample, reduce)
        student = _output_matrix(model)
        if student is None or _output_matrix(self.teachers[0]) is None:
            raise InputError(
                "aan_distillation does not work with an adaptive softmax, FSDP or --find-unused-parameters"
            )
        teacher: Any = self.teachers[0]
        if next(teacher.parameters()).is_cpu != student.is_cpu or next(teacher.parameters()).dtype != student.dtype:
            teacher.to(student)
        with torch.no_grad():
            lesson = Teacher(_features(teacher, sample), teacher.decoder.output_projection.weight, self.share)
        return self._chunked(model, sample, lesson)


def _load_teacher(path: str, task: Any) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        try:
            (teacher,), _ = checkpoint_utils.load_model_ensemble([path], task=task)
        except RuntimeError as error:
            raise InputError(f"--aan-teacher {path} does not fit this data's dictionaries: {error}") from None
    return teacher.eval().requires_grad_(False)


def _output_matrix(model: Any) -> Tensor | None:
    """The matrix that makes the logits, if that is all there is to the output layer."""
    decoder = getattr(model, "decoder", None)
    layer = getattr(decoder, "output_projection", None)
    if type(layer) is not nn.Linear or layer.bias is not None or getattr(decoder, "adaptive_softmax", None):
        return None
    # These two wrappers need every weight to be used inside the model's own forward.
    sharded = "Sharded" in type(getattr(model, "module", model)).__name__
    return None if sharded or getattr(model, "find_unused_parameters", False) else layer.weight


def _features(model: nn.Module, sample: Sample) -> Tensor:
    # No layer has the index -1, so none computes the attention weights that only alignments need.
    features = model(**sample["net_input"], features_only=True, alignment_layer=-1)[0]
    return features.flatten(0, 1)
