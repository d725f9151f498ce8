"""The divergence from a teacher of which only the likeliest pieces at each position are known.

The student's softmax is taken over the pieces that the teacher names anywhere in the batch: a tenth or so of the
vocabulary, and nearly all that the student could prefer.
"""

from typing import Any

import torch
from torch import Tensor, nn

from aan_plugin.plugin.training.criterions import factors


def top_loss(
    features: Tensor, layer: nn.Linear, target: Tensor, ids: Tensor, log_probabilities: Tensor, share: float
) -> tuple[Tensor, Tensor]:
    """Return the summed loss and negative log-likelihood. ``share`` of the loss is the divergence, and the rest that.

    ``features`` is N x C and ``target`` N. ``ids`` and ``log_probabilities`` are the teacher's, N x K.
    """
    pieces, columns = torch.cat([ids, target[:, None]], 1).unique(return_inverse=True)
    features, weight = factors(features[None], layer, pieces)
    return _TopLoss.apply(features @ weight.T, columns, log_probabilities, share)


class _TopLoss(torch.autograd.Function):
    """All but the teacher's K pieces count as one, whose shares the student chooses.

    The teacher's share for that one includes pieces outside the batch, so it is only an upper bound. A student that
    equals its teacher then has no gradient.
    """

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, columns: Tensor, log_probabilities: Tensor, share: float
    ) -> tuple[Tensor, Tensor]:
        named, gold = columns[:, :-1], columns[:, -1:]
        ours = logits.log_softmax(1, dtype=torch.float32)
        ours_named, nll = ours.gather(1, named), -ours.gather(1, gold)
        probabilities = ours.exp_()
        rest = probabilities.scatter(1, named, 0.0)
        our_rest = rest.sum(1, keepdim=True).clamp(min=1e-20)
        their_rest = (1 - log_probabilities.exp().sum(1, keepdim=True)).clamp(min=0).minimum(our_rest)
        theirs = log_probabilities.softmax(1) * (1 - their_rest)
        divergence = (theirs.xlogy(theirs) - theirs * ours_named).sum() + their_rest.xlogy(their_rest / our_rest).sum()

        grad = probabilities.addcmul_(rest, their_rest / our_rest, value=-share)
        grad.scatter_add_(1, columns, torch.cat([-share * theirs, torch.full_like(nll, share - 1)], 1))
        ctx.save_for_backward(grad.to(logits.dtype))
        ctx.mark_non_differentiable(total_nll := nll.sum())
        return share * divergence + (1 - share) * total_nll, total_nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * scale, None, None, None
