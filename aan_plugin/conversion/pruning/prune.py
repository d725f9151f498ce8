"""Chooses what to remove for a budget of multiply-adds, and refits each output matrix by least squares."""

import heapq
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from aan_plugin.conversion.pruning.saliency import Removal, measure, rank_heads, rank_neurons
from aan_plugin.conversion.pruning.streams import Moments, Stream, output_matrix_name, walk
from aan_plugin.engine.spec import LayerWidths, ModelSpec
from aan_plugin.errors import InputError
from aan_plugin.models.narrowing import SIDES, narrowed_weights
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.plugin.training.criterions import Sample

logger = logging.getLogger(__name__)

DECODER_WEIGHT = 1.7
"""What a decoder's multiply-add costs beside an encoder's: each beam pays it, though the beams share their loads."""

_GROUP, _SMALL_GROUP = 64, 8  # neurons; int8 mixes channels in blocks of the first
_RIDGE = 0.01  # towards the old weights

_Place = tuple[str, int, str]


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


def prune(teacher: FolderModel, share: float, batches: Sequence[Sample], keeps_mixer_width: bool) -> FolderModel:
    """``keeps_mixer_width`` leaves decoder self-attention whole, for a mixer whose width does not follow it."""
    spec = teacher.spec
    teacher.requires_grad_(False)
    logger.info("ranking heads and neurons on %d pieces", sum(batch["ntokens"] for batch in batches))
    candidates = {}
    for (side, layer, part), statistics in measure(teacher, batches):
        stack = getattr(spec, side)
        if part == "ffn":
            removals = rank_neurons(statistics, _GROUP if stack.ffn_dim >= 4 * _GROUP else _SMALL_GROUP)
        else:
            removals = rank_heads(statistics, stack.head_size)
        most = len(removals)
        if (side, part) == ("decoder", "self_attn"):  # a mixer will take its place, so it is never removed whole
            most = 0 if keeps_mixer_width else most - 1
        candidates[side, layer, part] = _Candidates(removals, most, input_cost(spec, side, part))
    reached = _choose(list(candidates.values()), share)

    kept = {place: each.kept() for place, each in candidates.items()}
    narrow = _narrow_spec(spec, kept)
    if not any(layer.cross_heads for layer in narrow.decoder.widths):
        raise InputError(f"--keep {share:g} would leave no attention to the source; keep more")
    by_name = {output_matrix_name(*place): inputs for place, inputs in kept.items()}
    pruned = FolderModel(narrow, narrowed_weights(teacher.weights(), spec, narrow, by_name)).eval()
    logger.info("keeping %.1f%% of the layers' multiply-adds; refitting", 100 * reached)
    refit(pruned, teacher, batches)
    return pruned


def _choose(sublayers: list[_Candidates], share: float) -> float:
    """Take the removals that lose least for what they save. Returns the share that is left."""
    whole = left = sum(each.cost(removal) for each in sublayers for removal in each.removals)

    def offer(number: int) -> tuple[float, int]:
        each = sublayers[number]
        removal = each.removals[each.taken]
        return removal.loss / each.cost(removal), number

    offers = sorted(offer(number) for number, each in enumerate(sublayers) if each.most)
    while left > share * whole:
        if not offers:
            raise InputError(f"--keep {share:g} is below the {left / whole:.2f} that the mixers alone need")
        _, number = heapq.heappop(offers)
        each = sublayers[number]
        left -= each.cost(each.removals[each.taken])
        each.taken += 1
        if each.taken < each.most:
            heapq.heappush(offers, offer(number))
    return left / whole


def _narrow_spec(spec: ModelSpec, kept: dict[_Place, Tensor]) -> ModelSpec:
    def widths(side: str, layer: int) -> LayerWidths:
        size = getattr(spec, side).head_size
        self_heads = tuple((kept[side, layer, "self_attn"][::size] // size).tolist())
        cross_heads = len(kept.get((side, layer, "encoder_attn"), ())) // size
        return LayerWidths(self_heads, cross_heads, len(kept[side, layer, "ffn"]))

    stacks = {side: getattr(spec, side) for side in SIDES}
    encoder, decoder = (
        replace(stack, widths=tuple(widths(side, layer) for layer in range(stack.layers)))
        for side, stack in stacks.items()
    )
    return replace(spec, encoder=encoder, decoder=decoder)


@torch.no_grad()
def refit(pruned: FolderModel, teacher: FolderModel, batches: Sequence[Sample]) -> None:
    """Fit each output matrix in turn, from the pruned model's own activations to the teacher's residual stream.

    So a sublayer also makes up for the errors of those before it, and for any that were removed.
    """
    ours, theirs = ([Stream(model, batch) for batch in batches] for model in (pruned, teacher))
    for _, layer, part in walk(pruned, [*ours, *theirs]):
        moments, hiddens = Moments(), []
        for own, their in zip(ours, theirs, strict=True):
            sublayer, original = own.sublayer(layer, part), their.sublayer(layer, part)
            weights, wanted = their.token_weights(), original.summed(their.x, original.hidden(their.x))
            hiddens.append(sublayer.hidden(own.x))
            if sublayer.output is not None:
                error = wanted - sublayer.summed(own.x, hiddens[-1])
                moments.add(weights, hiddens[-1][own.is_real], error[own.is_real])
            their.x = original.normalised(wanted)
        if (output := sublayer.output) is not None:
            change = torch.linalg.solve(moments.covariance(_RIDGE), moments.cross_covariance())
            mean_input, mean_error = moments.means()
            output.weight += change.T
            output.bias += mean_error - mean_input @ change
        for own, hidden in zip(ours, hiddens, strict=True):
            own.x = own.sublayer(layer, part).finish(own.x, hidden)
