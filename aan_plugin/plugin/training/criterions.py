"""``aan_cross_entropy``: fairseq's label-smoothed loss, made fast."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.criterions import label_smoothed_cross_entropy as stock
from fairseq.criterions import register_criterion
from torch import Tensor, nn

from aan_plugin.plugin.training.loss import projected_loss

Sample = dict[str, Any]
Result = tuple[Tensor, int, dict[str, Any]]

# No layer has the index -1, so none computes the attention weights that only alignments need.
FEATURES_ONLY = {"features_only": True, "alignment_layer": -1}


@dataclass
class CrossEntropyConfig(stock.LabelSmoothedCrossEntropyCriterionConfig):
    pass


@register_criterion("aan_cross_entropy", dataclass=CrossEntropyConfig)
class LabelSmoothedCrossEntropyCriterion(stock.LabelSmoothedCrossEntropyCriterion):
    """It bears the stock class's name, which fairseq checks on resuming, so a run can go on with either."""

    def forward(self, model: nn.Module, sample: Sample, reduce: bool = True) -> Result:
        layer = output_layer(model)
        if not reduce or self.report_accuracy or self.ignore_prefix_size or layer is None:
            return super().forward(model, sample, reduce)
        features, weight = factors(model(**sample["net_input"], **FEATURES_ONLY)[0], layer)
        losses = projected_loss(features, weight, sample["target"].flatten(), self.padding_idx, self.eps)
        return self._result(sample, *losses)

    def _result(self, sample: Sample, loss: Tensor, nll: Tensor) -> Result:
        size = len(sample["target"]) if self.sentence_avg else sample["ntokens"]
        counts = {"ntokens": sample["ntokens"], "nsentences": len(sample["target"]), "sample_size": size}
        return loss, size, {"loss": loss.detach(), "nll_loss": nll, **counts}


def output_layer(model: Any) -> nn.Linear | None:
    """The layer that makes the logits, if it is a plain one that may be used from outside the model."""
    decoder = getattr(model, "decoder", None)
    layer = getattr(decoder, "output_projection", None)
    if type(layer) is not nn.Linear or getattr(decoder, "adaptive_softmax", None):
        return None
    # These two wrappers need every weight to be used inside the model's own forward.
    sharded = "Sharded" in type(getattr(model, "module", model)).__name__
    return None if sharded or getattr(model, "find_unused_parameters", False) else layer


def factors(features: Tensor, layer: nn.Linear, pieces: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
    """Tokens x C and pieces x C, whose product is the logits. A bias takes 8 more columns, which keeps rows aligned."""
    features, weight = features.flatten(0, 1), layer.weight[pieces]
    if layer.bias is None:
        return features, weight
    return F.pad(features, (0, 8), value=1.0), torch.cat([weight, F.pad(layer.bias[pieces, None], (0, 7))], 1)
