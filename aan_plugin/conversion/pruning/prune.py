"""Chooses what to remove for a budget of multiply-adds."""

import heapq
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from aan_plugin.conversion.pruning.refitting import refit
from aan_plugin.conversion.pruning.saliency import Removal, measure, rank_heads, rank_neurons
from aan_plugin.conversion.pruning.streams import Place, output_matrix_name
from aan_plugin.engine.spec import LayerWidths, ModelSpec
from aan_plugin.errors import InputError
from aan_plugin.models.narrowing import SIDES, narrowed_weights
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.plugin.training.criterions import Sample
from aan_plugin.plugin.training.int8_layers import use_int8

logger = logging.getLogger(__name__)

DECODER_WEIGHT = 3
"""What a decoder's multiply-add costs beside an encoder's, since each beam pays it: 4 at beam 4, 2 with `fast`."""

_GROUP, _SMALL_GROUP = 64, 8  # neurons; int8 mixes channels in blocks of the first


@dataclass
class _Candidates:
    """A sublayer's removals in order, of which the first ``taken`` are made, and at most ``most``."""

    removals: list[Removal]
    most: int
    cost_of_input: float
    taken: int = 0

    def cost(self, removal: Removal) -> float:
        return len(removal.inputs) * self.cost_of_input

    def kept(self) -> Tensor:
        inputs = [removal.inputs for removal in self.removals[self.taken :]]
        return torch.cat(inputs).sort().values if inputs else torch.zeros(0, dtype=torch.long)


def input_cost(spec: ModelSpec, side: str, part: str) -> float:
    """The weighted multiply-adds, for one token on each side, that go with one input of a sublayer's output matrix."""
    dim, weight = getattr(spec, side).dim, DECODER_WEIGHT if side == "decoder" else 1
    if part == "encoder_attn":  # its keys and values are made once, for all beams
        return 2 * dim * weight + 2 * spec.encoder.dim
    return dim * weight * (4 if part == "self_attn" else 3 if spec.gated_ffn else 2)


def layers_cost(spec: ModelSpec) -> float:
    """The weighted multiply-adds of all layers, for one token on each side."""
    total = 0.0
    for name, shape in spec.shapes().items():
        if ".layers." in name and len(shape) == 2:
            is_once = name.startswith("encoder.") or ".encoder_attn.k_proj" in name or ".encoder_attn.v_proj" in name
            total += shape[0] * shape[1] * (1 if is_once else DECODER_WEIGHT)
    return total


def prune(teacher: FolderModel, share: float, batches: Sequence[Sample], rounds: int = 1) -> FolderModel:
    """Each round ranks anew what the last one left, removes a like share of it, and refits the rest to the teacher."""
    model, whole = teacher.requires_grad_(False), layers_cost(teacher.spec)
    use_int8(teacher)
    for number in range(1, rounds + 1):
        logger.info("ranking heads and neurons on %d pieces", sum(batch["ntokens"] for batch in batches))
        candidates = _rank(model, batches)
        _choose(list(candidates.values()), layers_cost(model.spec), whole, share ** (number / rounds))
        kept = {place: each.kept() for place, each in candidates.items()}
        narrow = _narrow_spec(model.spec, kept)
        if not any(layer.cross_heads for layer in narrow.decoder.widths):
            raise InputError(f"--keep {share:g} would leave no attention to the source; keep more")
        logger.info("keeping %.1f%% of the layers' multiply-adds; refitting", 100 * layers_cost(narrow) / whole)
        by_name = {output_matrix_name(*place): inputs for place, inputs in kept.items()}
        model = FolderModel(narrow, narrowed_weights(model.weights(), model.spec, narrow, by_name))
        use_int8(model.eval().requires_grad_(False))
        refit(model, teacher, batches)
    return model


def _rank(model: FolderModel, batches: Sequence[Sample]) -> dict[Place, _Candidates]:
    candidates = {}
    for (side, layer, part), statistics in measure(model, batches):
        stack = getattr(model.spec, side)
        if part == "ffn":
            removals = rank_neurons(statistics, _GROUP if stack.ffn_dim >= 4 * _GROUP else _SMALL_GROUP)
        else:
            removals = rank_heads(statistics, stack.head_size)
        most = len(removals)
        if (side, part) == ("decoder", "self_attn"):  # a mixer will take its place, so it is never removed whole
            most -= 1
        candidates[side, layer, part] = _Candidates(removals, most, input_cost(model.spec, side, part))
    return candidates


def _choose(sublayers: list[_Candidates], left: float, whole: float, share: float) -> None:
    """Take the removals that lose least for what they save, until the cost ``left`` is ``share`` of ``whole``."""

    def offer(number: int) -> tuple[float, int]:
        each = sublayers[number]
        removal = each.removals[each.taken]
        return removal.loss / each.cost(removal), number

    offers = sorted(offer(number) for number, each in enumerate(sublayers) if each.most)
    while left > share * whole:
        if not offers:
            raise InputError(f"--keep is below the {left / whole:.2f} that the mixers alone need")
        _, number = heapq.heappop(offers)
        each = sublayers[number]
        left -= each.cost(each.removals[each.taken])
        each.taken += 1
        if each.taken < each.most:
            heapq.heappush(offers, offer(number))


def _narrow_spec(spec: ModelSpec, kept: dict[Place, Tensor]) -> ModelSpec:
    """``kept`` lacks the mixers, and the sublayers that were removed before."""

    def widths(side: str, layer: int) -> LayerWidths:
        size, self_heads = getattr(spec, side).head_size, getattr(spec, side).widths_of(layer).self_heads
        if (inputs := kept.get((side, layer, "self_attn"))) is not None:
            self_heads = tuple(self_heads[first // size] for first in inputs[::size].tolist())
        cross_heads = len(kept.get((side, layer, "encoder_attn"), ())) // size
        return LayerWidths(self_heads, cross_heads, len(kept.get((side, layer, "ffn"), ())))

    stacks = {side: getattr(spec, side) for side in SIDES}
    encoder, decoder = (
        replace(stack, widths=tuple(widths(side, layer) for layer in range(stack.layers)))
        for side, stack in stacks.items()
    )
    return replace(spec, encoder=encoder, decoder=decoder)
