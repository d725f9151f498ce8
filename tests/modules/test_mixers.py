"""Each mixer, in each of its forms, against its equations as a plain float64 loop."""

import copy

import pytest
import torch

from aan_plugin.modules import SSRU, AverageAttention, DecayAttention, scan
from aan_plugin.modules.projected import ProjectedAverage

DIM = 6
MIXERS = {
    "cumsum": lambda: AverageAttention(DIM),
    "mask": lambda: AverageAttention(DIM, 9, mask=True),
    "ffn": lambda: AverageAttention(DIM, 9),
    "no-gate": lambda: AverageAttention(DIM, 9, gate=False),
    "bare": lambda: AverageAttention(DIM, gate=False),
    "decay": lambda: DecayAttention(DIM, 9),
    "ssru": lambda: SSRU(DIM),
    "projected": lambda: ProjectedAverage(DIM, 2, 4),
    "lagging": lambda: ProjectedAverage(DIM, 2, 4, lag=True),
}


@pytest.fixture(params=MIXERS)
def mixer(request):
    torch.manual_seed(0)
    built = MIXERS[request.param]().double()
    for parameter in built.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return built


def plain_loop(mixer, y):
    """y is T x C."""
    outputs, cell = [], 0
    for j in range(len(y)):
        if mixer.mixer == "ssru":
            forget = torch.sigmoid(mixer.forget.weight @ y[j] + mixer.forget.bias)
            cell = forget * cell + (1 - forget) * (mixer.value.weight @ y[j])
            outputs.append(cell.relu())
            continue
        if mixer.mixer == "projected":
            layers = mixer.forget, mixer.v_proj, mixer.output_gate
            forget, value, gate = (layer.weight @ y[j] + layer.bias for layer in layers)
            before, cell = cell, forget.sigmoid() * cell + (1 - forget.sigmoid()) * value
            read = cell if mixer.lag is None else cell + mixer.lag * (before - cell)
            outputs.append(mixer.out_proj.weight @ (read * 2 * gate.sigmoid()) + mixer.out_proj.bias)
            continue
        keep = torch.ones(DIM).double() if mixer.decay is None else mixer.decay.sigmoid()
        weights = keep ** torch.arange(j, -1, -1)[:, None]
        g = (weights * y[: j + 1]).sum(0) / weights.sum(0)
        if mixer.fc1 is not None:
            g = mixer.fc2.weight @ (mixer.fc1.weight @ g + mixer.fc1.bias).relu() + mixer.fc2.bias
        if mixer.gate is not None:
            gates = torch.sigmoid(mixer.gate.weight @ torch.cat([y[j], g]) + mixer.gate.bias)
            g = gates[:DIM] * y[j] + gates[DIM:] * g
        outputs.append(g)
    return torch.stack(outputs)


def in_chunks(mixer, y, size, padding=None, state=None):
    outputs = []
    for start in range(0, len(y), size):
        part = slice(start, start + size)
        output, state = mixer(y[part], None if padding is None else padding[:, part], state)
        outputs.append(output)
    return torch.cat(outputs), state


@pytest.mark.parametrize("chunk", [11, 1, 4])
def test_values_and_gradients_with_padding_on_either_side(mixer, chunk):
    y = torch.randn(11, 3, DIM, dtype=torch.float64, requires_grad=True)
    padding = torch.zeros(3, 11, dtype=torch.bool)
    padding[1, :5] = padding[2, 7:] = True
    found = in_chunks(mixer, y, chunk, padding)[0].transpose(0, 1)[~padding]
    expected = torch.cat([plain_loop(mixer, y[~padding[b], b]) for b in range(3)])
    torch.testing.assert_close(found, expected)
    direction, inputs = torch.randn_like(found), [y, *mixer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, direction) for out in (found, expected)))


def test_reordering_the_state_reorders_the_past(mixer):
    past, future = torch.randn(5, 4, DIM).double(), torch.randn(3, 3, DIM).double()
    order = torch.tensor([2, 2, 0])
    state = {name: value[order] for name, value in mixer(past)[1].items()}
    whole = torch.cat([past[:, order], future])
    expected = torch.stack([plain_loop(mixer, whole[:, b])[5:] for b in range(3)], 1)
    torch.testing.assert_close(in_chunks(mixer, future, 1, state=state)[0], expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 0.004), (torch.bfloat16, 0.03)])
def test_1024_steps_in_half_precision(mixer, dtype, tolerance):
    """The inputs are large enough that a sum in this dtype would overflow or stall."""
    for name, parameter in mixer.named_parameters():
        parameter.data *= 0.01 if name in ("gate.weight", "forget.weight", "output_gate.weight") else 1
    half = copy.deepcopy(mixer).to(dtype)
    y = (100 + 5 * torch.randn(1024, 1, DIM)).to(dtype)
    with torch.no_grad():
        expected = plain_loop(copy.deepcopy(half).double(), y[:, 0].double())
        for chunk in (1024, 1):
            found, state = in_chunks(half, y, chunk)
            torch.testing.assert_close(found[:, 0].double(), expected, rtol=0, atol=tolerance * expected.abs().max())
            assert all(value.numel() <= DIM for value in state.values())


@pytest.mark.parametrize("inner", [4, 10])
@torch.no_grad()
def test_the_projected_mixer_imitates_an_attention_whose_weights_fade_with_age(inner):
    torch.manual_seed(0)
    mixer, value, out = ProjectedAverage(DIM, 2, inner), torch.nn.Linear(DIM, inner), torch.nn.Linear(inner, DIM)
    mixer.imitate(value, out)
    y, keep = torch.randn(9, DIM), mixer.forget.bias.sigmoid()
    ages = (torch.arange(9)[:, None] - torch.arange(9))[:, :, None]  # query x key x 1
    attention = torch.where(ages >= 0, (1 - keep) * keep**ages, 0)
    torch.testing.assert_close(mixer(y[:, None])[0][:, 0], out((attention * value(y)).sum(1)))


@pytest.mark.parametrize("length", [2, 3, 8, 37])
def test_the_scan_for_gpus_gives_the_same_cells(length):
    torch.manual_seed(length)
    keep, new = torch.rand(2, length, 3, DIM, dtype=torch.float64)
    cells = new.clone()
    scan._by_doubling(keep, cells)
    torch.testing.assert_close(cells, scan.scan(keep, new))
