"""Fits each output matrix by least squares, from the pruned model's own activations to the teacher's residual stream.

So a sublayer also makes up for the errors of those before it, and for any that were removed.
"""

from collections.abc import Sequence

import torch
from torch import nn

from aan_plugin.conversion.pruning.streams import Moments, Stream, walk
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.plugin.training.criterions import Sample

_RIDGE = 0.01  # towards the old weights


@torch.no_grad()
def refit(pruned: FolderModel, teacher: FolderModel, batches: Sequence[Sample]) -> None:
    ours, theirs = ([Stream(model, batch) for batch in batches] for model in (pruned, teacher))
    for _, layer, part in walk(pruned, [*ours, *theirs]):
        weights, wanted = [their.token_weights() for their in theirs], []
        for their in theirs:
            original = their.sublayer(layer, part)
            wanted.append(original.summed(their.x, original.hidden(their.x)))
            their.x = original.normalised(wanted[-1])

        first = ours[0].sublayer(layer, part)
        hiddens = [own.sublayer(layer, part).hidden(own.x) for own in ours]
        if isinstance(first.output, nn.Linear):
            moments = Moments(first.output.in_features)
            for own, hidden, sum_, weight in zip(ours, hiddens, wanted, weights, strict=True):
                moments.add(weight, hidden[own.is_real], (sum_ - first.summed(own.x, hidden))[own.is_real])
            _correct(first.output, moments)
        for own, hidden in zip(ours, hiddens, strict=True):
            own.x = first.finish(own.x, hidden)


def _correct(output: nn.Linear, errors: Moments) -> None:
    change = torch.linalg.solve(errors.covariance(_RIDGE), errors.cross_covariance())
    mean_input, mean_error = errors.means()
    output.weight.add_(change.T)
    output.bias.add_(mean_error - mean_input @ change)
