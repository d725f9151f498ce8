"""--aan-int8"""

import pytest
import torch

from aan_plugin.engine.spec import ModelSpec, StackSpec
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.plugin.training.int8_layers import use_int8
from tests.engine.checks import random_weights
from tests.helpers import kernel_names

pytestmark = pytest.mark.skipif(kernel_names() == ["torch"], reason="the native core is not built")


def models(**options):
    stack = StackSpec(37, 1, 72, 150, 4, pre_norm=True, final_norm=True)
    spec = ModelSpec(stack, stack, "projected", gate=False, **options)
    plain, fast = (FolderModel(spec, random_weights(spec)) for _ in range(2))
    assert use_int8(fast)
    return plain, fast


def logits(model):
    tokens = torch.randint(4, 37, (6, 9), generator=torch.Generator().manual_seed(0))
    return model(tokens, torch.arange(4, 10), tokens)[0]


def distance(found, expected):
    return float((found - expected).detach().norm() / expected.detach().norm())


@pytest.mark.parametrize("options", [{}, {"activation": "gelu", "gated_ffn": True}, {"gated_ffn": True}])
def test_outputs_and_gradients_are_those_of_fp32_but_for_rounding(options):
    plain, fast = models(**options)
    for model in (plain, fast):
        model.decoder.layers[0].fc2.requires_grad_(False)
        logits(model).square().sum().backward()
    assert 0 < distance(logits(fast), logits(plain)) < 0.05
    for name in ("encoder.layers.0.self_attn.v_proj.weight", "decoder.layers.0.fc1.bias"):
        assert distance(fast.get_parameter(name).grad, plain.get_parameter(name).grad) < 0.2


@pytest.mark.parametrize("learns", [True, False])
def test_a_changed_weight_is_packed_again(learns):
    plain, fast = models()
    before = logits(fast.requires_grad_(learns))
    for model in (plain, fast):
        weight = model.decoder.layers[0].fc2.weight
        (weight.data if learns else weight.detach()).mul_(-3)  # as an optimiser writes, and as loading does
    assert distance(logits(fast), logits(plain)) < 0.05 < distance(before, logits(plain))
