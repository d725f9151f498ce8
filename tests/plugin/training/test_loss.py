import pytest
import torch
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss

from aan_plugin.plugin.training import loss
from aan_plugin.plugin.training.loss import Teacher, projected_loss

PAD = 1


@pytest.fixture
def batch(monkeypatch):
    monkeypatch.setattr(loss, "_MIN_ROWS", 7)
    monkeypatch.setitem(loss._CHUNK, "cpu", 1)
    torch.manual_seed(0)
    features, weight = (torch.randn(n, 12, dtype=torch.float64, requires_grad=True) for n in (30, 19))
    target = torch.randint(0, 19, (30,))
    target[::4] = PAD
    return features, weight, target


@pytest.mark.parametrize(("smoothing", "share"), [(0, 0), (0.1, 0), (0.1, 0.4), (0.3, 1)])
def test_value_and_gradient_equal_fairseqs(batch, smoothing, share):
    features, weight, target = batch
    teacher = Teacher(torch.randn(30, 5).double(), torch.randn(19, 5).double(), share)
    lprobs = (features @ weight.T).log_softmax(1)
    expected, expected_nll = label_smoothed_nll_loss(lprobs, target, smoothing, PAD)
    taught = -((teacher.features @ teacher.weight.T).softmax(1) * lprobs)[target != PAD].sum()
    expected = (1 - share) * expected + share * taught

    found, nll = projected_loss(features, weight, target, PAD, smoothing, teacher if share else None)
    torch.testing.assert_close((found, nll), (expected, expected_nll))
    grads = [torch.autograd.grad(3 * value, (features, weight)) for value in (found, expected)]
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_stays_close_to_fp32(batch, dtype):
    features, weight = (x.detach().float().requires_grad_() for x in batch[:2])
    expected = projected_loss(features, weight, batch[2], PAD, 0.1)[0]
    with torch.autocast("cpu", dtype):
        found = projected_loss(features, weight, batch[2], PAD, 0.1)[0]
    assert found != expected
    torch.testing.assert_close(found, expected, rtol=0.01, atol=0)
    grads = [torch.autograd.grad(value, (features, weight)) for value in (found, expected)]
    torch.testing.assert_close(*grads, rtol=0.05, atol=0.1)
