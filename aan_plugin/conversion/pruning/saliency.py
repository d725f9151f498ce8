"""Ranks each sublayer's heads or neurons by second-order saliency, as Optimal Brain Surgeon does (Hassibi and Stork).

For an output matrix W whose inputs have the covariance H, and whose output has the Fisher matrix F, removing the
inputs S and refitting the rest raises the loss by about tr(F W_S (H^-1_SS)^-1 W_S^T) / 2.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aan_plugin.conversion.pruning.streams import Moments, Place, Stream, walk
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.plugin.training.criterions import Sample

_GRADIENT_BATCHES = 6
_DAMPING = 0.01
_FEWEST_AT_ONCE, _SHARE_AT_ONCE = 16, 1 / 32  # of the neurons that are left, between two updates of the saliencies


class Removal(NamedTuple):
    """Some inputs of an output matrix, and the loss that their removal adds after that of all before them."""

    inputs: Tensor
    loss: float


class Statistics(NamedTuple):
    """``weight`` is the output matrix, premultiplied so that its squared errors are in units of the loss.

    ``loss_of_mean`` is for losing the output's mean, which a bias keeps until the whole sublayer goes.
    """

    weight: Tensor
    covariance: Tensor
    loss_of_mean: float = 0.0


@torch.no_grad()
def measure(model: FolderModel, batches: Sequence[Sample]) -> Iterator[tuple[Place, Statistics]]:
    """For each sublayer in turn that has an output matrix."""
    fishers = _fishers(model, batches[:_GRADIENT_BATCHES])
    streams = [Stream(model, batch) for batch in batches]
    for place in walk(model, streams):
        _, layer, part = place
        output = streams[0].sublayer(layer, part).output
        moments, weight_sum, tokens = Moments(getattr(output, "in_features", 0)), 0.0, 0
        for stream in streams:
            sublayer, weights = stream.sublayer(layer, part), stream.token_weights()
            hidden = sublayer.hidden(stream.x)
            if isinstance(output, nn.Linear):
                moments.add(weights, hidden[stream.is_real])
            weight_sum, tokens = weight_sum + float(weights.sum()), tokens + len(weights)
            stream.x = sublayer.finish(stream.x, hidden)
        if isinstance(output, nn.Linear):
            # The covariance is a weighted mean, and the Fisher matrix a sum over tokens divided by their weights.
            values, vectors = torch.linalg.eigh(fishers.pop(place).double() * (weight_sum / tokens))
            root = (vectors * values.clamp(min=0).sqrt()).T
            weight, bias = root @ output.weight.double(), root @ output.bias.double()
            loss_of_mean = float((weight @ moments.means()[0] + bias).square().sum())
            yield place, Statistics(weight, moments.covariance(_DAMPING), loss_of_mean)


@torch.enable_grad()
def _fishers(model: FolderModel, batches: Sequence[Sample]) -> dict[Place, Tensor]:
    """The second moments of the loss's gradient at each sublayer's output, under the model's own predictions."""
    fishers: dict[Place, Tensor] = {}
    for batch in batches:
        stream, seen = Stream(model, batch), {}
        for side, layer, part in walk(model, [stream]):
            sublayer = stream.sublayer(layer, part)
            probe = torch.zeros_like(stream.x, requires_grad=True)
            seen[side, layer, part] = probe, stream.is_real, stream.token_weights()
            stream.x = sublayer.finish(stream.x + probe, sublayer.hidden(stream.x))
        logits = model.decoder.output_projection(stream.features())
        loss = F.cross_entropy(logits, torch.multinomial(logits.detach().softmax(1), 1)[:, 0], reduction="sum")
        gradients = torch.autograd.grad(loss, [probe for probe, _, _ in seen.values()])
        for (place, (_, is_real, weights)), gradient in zip(seen.items(), gradients, strict=True):
            scaled = gradient[is_real] * weights.rsqrt()[:, None]
            fishers[place] = fishers.get(place, 0) + scaled.T @ scaled
    return fishers


def rank_heads(statistics: Statistics, head_size: int) -> list[Removal]:
    """All the heads, the least missed first."""
    surgeon = _Surgeon(statistics)
    removals = []
    while len(surgeon.inputs):
        heads = torch.arange(len(surgeon.inputs)).split(head_size)
        removals.append(surgeon.remove(min(heads, key=surgeon.loss_without)))
    return removals


def rank_neurons(statistics: Statistics, group: int) -> list[Removal]:
    """All the neurons, the least missed first, in groups that each leave a multiple of ``group``."""
    surgeon = _Surgeon(statistics)
    removals = []
    while len(surgeon.inputs):
        left = (len(surgeon.inputs) - 1) // group * group
        steps, at_once = [], max(_FEWEST_AT_ONCE, int(left * _SHARE_AT_ONCE))
        while excess := len(surgeon.inputs) - left:
            steps.append(surgeon.remove(surgeon.single_losses().argsort()[: min(excess, at_once)]))
        removals.append(Removal(torch.cat([step.inputs for step in steps]), sum(step.loss for step in steps)))
    return removals


class _Surgeon:
    """Removes inputs from a matrix, and lets the others make up for them. A *place* is an index into ``inputs``."""

    def __init__(self, statistics: Statistics) -> None:
        self.inputs = torch.arange(len(statistics.covariance))
        self._weight, self._loss_of_mean = statistics.weight, statistics.loss_of_mean
        self._inverse = torch.cholesky_inverse(torch.linalg.cholesky(statistics.covariance))

    def single_losses(self) -> Tensor:
        return self._weight.square().sum(0) / self._inverse.diagonal()

    def loss_without(self, places: Tensor) -> float:
        columns = self._weight[:, places]
        return float((columns.T * torch.linalg.solve(self._inverse[places][:, places], columns.T)).sum())

    def remove(self, places: Tensor) -> Removal:
        are_last = len(places) == len(self.inputs)
        removal = Removal(self.inputs[places], self.loss_without(places) + are_last * self._loss_of_mean)
        stays = torch.ones(len(self.inputs), dtype=torch.bool).index_fill(0, places, False).nonzero()[:, 0]
        rows = self._inverse[places]
        shift = torch.linalg.solve(rows[:, places], rows[:, stays])
        self._weight = self._weight.index_select(1, stays) - self._weight[:, places] @ shift
        self._inverse = self._inverse.index_select(0, stays).index_select(1, stays)
        self._inverse.addmm_(rows[:, stays].T, shift, alpha=-1)
        self.inputs = self.inputs[stays]
        return removal
