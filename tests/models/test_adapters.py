"""Low-rank adapters, in whitened coordinates."""

import pytest
import torch

from aan_plugin.conversion.students.whitening import whiten_adapters
from aan_plugin.engine.spec import ModelSpec, StackSpec
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.plugin.describe import describe
from tests.engine.checks import random_weights

STACK = StackSpec(37, 1, 24, 40, 4, pre_norm=True, final_norm=True)
SPEC = ModelSpec(STACK, STACK, "attention", gate=False)


def adapted(weights):
    torch.manual_seed(0)
    tokens = torch.randint(4, 37, (100, 12))
    inputs = {"src_tokens": tokens, "src_lengths": torch.full((100,), 12), "prev_output_tokens": tokens.flip(0)}
    model = FolderModel(SPEC, weights)
    model.adapt(4)
    whiten_adapters(model, [{"net_input": inputs, "target": tokens, "ntokens": tokens.numel()}])
    return model.requires_grad_(False), inputs


def test_they_change_nothing_at_first_and_merge_into_the_same_model():
    weights = random_weights(SPEC)
    model, inputs = adapted(weights)
    before = FolderModel(SPEC, weights)(**inputs)[0]
    torch.testing.assert_close(model(**inputs)[0], before)
    for name, weight in model.named_parameters():
        if name.endswith(".up"):
            weight.normal_(0, 0.1)
    assert (model(**inputs)[0] - before).abs().max() > 0.1
    plain = FolderModel(*describe(model))  # as for --eval-bleu
    torch.testing.assert_close(plain(**inputs)[0], model(**inputs)[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "name", ["encoder.layers.0.fc1", "decoder.layers.0.fc2", "decoder.layers.0.encoder_attn.k_proj"]
)
def test_a_step_changes_the_predictions_as_much_in_any_layer_whatever_its_size(name):
    weights = random_weights(SPEC)
    for side in ("encoder", "decoder"):
        weights[f"{side}.layers.0.fc1.weight"] *= 1000
        weights[f"{side}.layers.0.fc1.bias"] *= 1000
        weights[f"{side}.layers.0.fc2.weight"] /= 1000
    model, inputs = adapted(weights)
    before = model.double()(**inputs)[0].log_softmax(2)
    model.get_submodule(name).adapter.up.normal_(0, 0.01)
    divergence = (before.exp() * (before - model(**inputs)[0].log_softmax(2))).sum(2).mean()
    assert 0.4 < divergence / (0.005**2 / 2) < 2.5
