"""The mixers' steps in the shapes, and on the weights, that converting an imported model gives."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from aan_plugin.engine.activations import Activations
from aan_plugin.engine.buffers import BufferKind
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.mixers.projected import ProjectedStep
from aan_plugin.engine.reading import WeightReader
from aan_plugin.engine.rounding import Rounding
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.search_state import RowIndex
from aan_plugin.engine.spec import StackSpec
from aan_plugin.mixers import AAN_MIXERS
from aan_plugin.modules.projected import ProjectedAverage
from tests.engine.checks import random_weights, t5_student
from tests.helpers import assert_same_hypotheses, kernel_names, make_kernels, random_sources

SLOT = "decoder.layers.0.self_attn"
PRECISIONS = [
    *((name, precision) for name in kernel_names() for precision in ("fp32", "int8")),
    ("torch", "fp16"),
    ("torch", "bf16"),
]
TOLERANCES = {"fp32": 1e-5, "fp16": 0.002, "bf16": 0.015, "int8": 0.04}


@pytest.mark.slow
@pytest.mark.parametrize("attention_dim", [9, 75])
@pytest.mark.parametrize("mixer", AAN_MIXERS)
def test_a_student_of_t5_searches_as_on_the_reference(mixer, attention_dim):
    spec = t5_student(StackSpec(41, 2, 21, 28, 3), mixer, attention_dim, gate=mixer in ("average", "decay"))
    weights, sources = random_weights(spec), random_sources(0, 3)
    requests, options = [Request(source, 6) for source in sources], SearchOptions(3, 3)
    expected = Engine(spec, weights, kernels=make_kernels("torch")).search(requests, options)
    for name in kernel_names():
        engine = Engine(spec, weights, kernels=make_kernels(name))
        assert_same_hypotheses(engine.search(requests, options, batch_size=2), expected)


def stepped(kernels, module, y):
    """The engine's outputs for y (T x B x C), with the module's weights."""
    (_, count, dim), inner = y.shape, module.forget.out_features
    spec = t5_student(StackSpec(9, 1, dim, 1, 1), "projected", inner)
    mixer = ProjectedStep(WeightReader(spec, module.state_dict(prefix=f"{SLOT}."), kernels, Rounding()), SLOT)
    buffers, outputs = Activations.allocate(kernels, spec, spec.decoder, count), []
    state = mixer.new_state(kernels, SimpleNamespace(state_rows=2 * count))
    assert state.past.nbytes == count * mixer.state_bytes(kernels, len(y))
    read, out = np.full(count, -1, np.int32), kernels.zeros(BufferKind.FP32, count, dim)
    for position, inputs in enumerate(y.numpy()):
        write = np.arange(count, dtype=np.int32) + position % 2 * count
        buffers.y[:] = kernels.upload(inputs)
        out[:] = mixer.step(buffers, state, RowIndex(*map(kernels.upload, (write, write, write, read, write))))
        outputs.append(torch.tensor(kernels.download(out)))
        read = write
    return torch.stack(outputs)


@pytest.mark.parametrize(("name", "precision"), PRECISIONS)
@pytest.mark.parametrize(("inner", "gates", "values"), [(20, 1, 1), (150, 0, 300), (70, 1, 1e4), (70, 1, 1e-4)])
def test_the_projected_step_equals_the_module_whatever_the_sizes_of_its_weights(name, precision, inner, gates, values):
    torch.manual_seed(0)
    module, y = ProjectedAverage(64, 2, inner, lag=True).requires_grad_(False), torch.randn(6, 5, 64)
    module.v_proj.bias.normal_(0, 0.2)
    module.v_proj.weight[:, ::8] *= 1e-3  # channels that only the gates read
    module.v_proj.weight[3] = module.v_proj.bias[3] = module.out_proj.weight[:, 3] = 0
    for layer, factor in ((module.forget, gates), (module.output_gate, gates), (module.v_proj, values)):
        layer.weight *= factor
    module.v_proj.bias *= values
    module.out_proj.weight /= values
    expected = module(y)[0]
    error = stepped(make_kernels(name, precision), module, y) - expected
    assert error.norm() < TOLERANCES[precision] * expected.norm()
