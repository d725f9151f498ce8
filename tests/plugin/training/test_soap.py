import pytest
import torch

from aan_plugin.plugin.training import soap
from aan_plugin.plugin.training.soap import Soap


def remaining_error(make_optimizer, scale=1.0, steps=100):
    """Of a linear regression whose inputs vary a hundred times as much in some directions as in others."""
    torch.manual_seed(0)
    mixing = torch.logspace(0, -2, 16)[:, None] * torch.linalg.qr(torch.randn(16, 16)).Q
    wanted, weight = torch.randn(8, 16) * scale, torch.nn.Parameter(torch.randn(8, 16) * scale)
    optimizer = make_optimizer([weight])
    for _ in range(steps):
        (torch.randn(64, 16) @ mixing @ (weight - wanted).T / scale).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return ((weight - wanted).norm() / wanted.norm()).item()


def test_it_learns_the_faint_directions_that_adam_leaves():
    adams = min(remaining_error(lambda params, lr=lr: torch.optim.Adam(params, lr)) for lr in (0.03, 0.1, 0.3))
    assert remaining_error(lambda params: Soap(params, 0.1)) < 0.6 * adams


@pytest.mark.parametrize("scale", [2.0**-10, 2.0**10])
def test_the_rate_is_relative_to_the_weights(scale):
    errors = [remaining_error(lambda params: Soap(params, 0.02), factor, steps=25) for factor in (1.0, scale)]
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_zeros_move_and_a_long_side_gets_no_basis(monkeypatch):
    monkeypatch.setattr(soap, "_WIDEST", 4)
    torch.manual_seed(0)
    matrix, vector, unused = (torch.nn.Parameter(torch.zeros(shape)) for shape in ((9, 3), (5,), (2, 2)))
    optimizer = Soap([matrix, vector, unused], 0.1)
    for _ in range(12):
        ((matrix - torch.rand(9, 3)).square().sum() + (vector - 1).square().sum() + 0 * unused.sum()).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert matrix.mean() > 0.1 and vector.min() > 0 and not unused.any()
    assert "columns" in optimizer.state[matrix] and "rows" not in optimizer.state[matrix]
