"""The loss against a teacher's likeliest pieces."""

import pytest
import torch
import torch.nn.functional as F

from aan_plugin.plugin.training.top_loss import top_loss


def case(pieces):
    torch.manual_seed(0)
    layer, ours, theirs = torch.nn.Linear(8, pieces), 3 * torch.randn(5, 8), 3 * torch.randn(5, 8)
    return layer, ours.requires_grad_(), layer(theirs).log_softmax(1).detach(), torch.arange(5)


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_with_every_piece_known_it_is_the_plain_divergence_and_likelihood(share):
    layer, ours, theirs, target = case(pieces=9)
    loss, nll = top_loss(ours, layer, target, torch.arange(9).expand(5, 9), theirs, share)
    own = layer(ours).log_softmax(1)
    expected_nll = F.nll_loss(own, target, reduction="sum")
    expected = share * F.kl_div(own, theirs, reduction="sum", log_target=True) + (1 - share) * expected_nll
    torch.testing.assert_close((loss, nll), (expected, expected_nll), atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(each, [ours, layer.weight, layer.bias]) for each in (loss, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_student_that_equals_its_teacher_stays_though_most_pieces_are_left_out():
    layer, ours, _, target = case(pieces=200)
    scores, ids = layer(ours).log_softmax(1).detach().topk(4)
    assert scores.exp().sum(1).min() < 0.6
    loss, _ = top_loss(ours, layer, target, ids, scores, 1.0)
    assert loss.abs() < 1e-4 and torch.autograd.grad(loss, ours)[0].abs().max() < 1e-5


def test_a_piece_that_the_teacher_does_not_name_there_is_pushed_down():
    layer, features = torch.nn.Linear(4, 4, bias=False), torch.tensor([[0.0, 0, 5, 0], [0, 0, 0, 0]])
    layer.weight.data = torch.eye(4)
    ids, scores = torch.tensor([[0, 1], [2, 3]]), torch.tensor([[0.6, 0.3], [0.5, 0.4]]).log()
    loss, _ = top_loss(features.requires_grad_(), layer, ids[:, 0], ids, scores, 1.0)
    gradient = torch.autograd.grad(loss, features)[0][0]
    assert gradient[2] > 0.8 and gradient[0] < gradient[1] < 0
