"""int8 on the kinds of weights and activations that training makes, and random initialisation does not."""

from dataclasses import replace

import numpy as np
import pytest
import sacrebleu
import torch

from aan_plugin import Translator
from aan_plugin.engine.engine import Engine
from aan_plugin.formats.checkpoints import load_checkpoint, save_checkpoint
from aan_plugin.formats.tensors import StoredWeights, save_weights
from aan_plugin.workflow.demo.corpus import generate
from tests.engine.checks import build_case, product
from tests.helpers import FORMAT_1, aan, kernel_names, make_kernels


def relative_error(kernels, x, weight):
    exact = x @ weight.T
    return float((product(kernels, x, weight) - exact).norm() / exact.norm())


def rescale_channels(weights, factor):
    """The same function, with every 16th channel of each inner activation of a pre-norm model `factor` times larger."""
    feeds = {"encoder.layer_norm": []}
    for layer in {name.split(".fc1")[0] for name in weights if ".fc1." in name and "self_attn" not in name}:
        feeds[f"{layer}.final_layer_norm"], feeds[f"{layer}.fc1"] = [f"{layer}.fc1"], [f"{layer}.fc2"]
        attention = f"{layer}.self_attn" if layer.startswith("encoder") else f"{layer}.encoder_attn"
        feeds[f"{attention}.v_proj"] = [f"{attention}.out_proj"]
        feeds[f"{attention}_layer_norm"] = [f"{attention}.q_proj"]
        reads_source = f"{attention}_layer_norm" if layer.startswith("encoder") else "encoder.layer_norm"
        feeds[reads_source] += [f"{attention}.k_proj", f"{attention}.v_proj"]
    weights = {name: value.clone() for name, value in weights.items()}
    for producer, consumers in feeds.items():
        if f"{producer}.weight" in weights:
            weights[f"{producer}.weight"][::16] *= factor
            weights[f"{producer}.bias"][::16] *= factor
            for consumer in consumers:
                weights[f"{consumer}.weight"][:, ::16] /= factor
    return weights


@pytest.mark.parametrize("name", kernel_names())
@pytest.mark.parametrize("factor", [100, 0.01, 1e4])
def test_rescaled_channels_round_as_before(name, factor):
    torch.manual_seed(0)
    x, weight, scales = torch.randn(20, 200), torch.randn(50, 200), torch.ones(200)
    scales[::16] = factor
    kernels = make_kernels(name, "int8")
    assert relative_error(kernels, x * scales, weight / scales) < 1.05 * relative_error(kernels, x, weight) < 0.025


@pytest.mark.parametrize("name", kernel_names())
def test_small_activations_beside_a_huge_one_do_not_round_one_way(name):
    """As after a GELU: nearly all are close to zero, and the weights' mean adds up any common error."""
    torch.manual_seed(0)
    x, weight = torch.nn.functional.gelu(torch.randn(20, 2048) - 3), torch.randn(50, 2048) + 1
    x[:, 7] = 30
    assert relative_error(make_kernels(name, "int8"), x, weight) < 0.04


@pytest.mark.parametrize("name", kernel_names())
def test_unused_channels_and_zero_rows_stay_exact(name):
    torch.manual_seed(0)
    x, weight = torch.randn(3, 70), torch.randn(5, 70)
    x[0], x[1:, 3], weight[:, 3], weight[0] = 0, 1e6, 0, 0
    kernels = make_kernels(name, "int8")
    out = product(kernels, x, weight)
    assert not out[0].any() and not out[:, 0].any()
    assert relative_error(kernels, x, weight) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("name", kernel_names())
@pytest.mark.parametrize("storage", ["fp32", "int8"])
def test_a_model_with_rescaled_channels_scores_as_well_in_int8(name, storage, tmp_path):
    spec, weights, requests, _ = build_case(5, sentences=12)  # pre-norm
    spec = replace(spec, activation="relu")  # it commutes with scaling
    sentences = [request.source for request in requests]

    def scores(tensors, precision):
        return np.concatenate(Engine(spec, tensors, kernels=make_kernels(name, precision)).score(sentences, sentences))

    def error(tensors):
        tied = save_weights(tmp_path / "weights", tensors, storage)
        return np.abs(scores(StoredWeights(tmp_path / "weights", tied), "int8") - exact).mean()

    exact, rescaled = scores(weights, "fp32"), rescale_channels(weights, 100)
    np.testing.assert_allclose(scores(rescaled, "fp32"), exact, atol=1e-3)
    assert error(rescaled) < 1.5 * error(weights)


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["fp32", "int8"])
def test_rescaled_channels_cost_a_trained_model_under_a_bleu_point(storage, tmp_path):
    state = load_checkpoint(FORMAT_1 / "checkpoint.pt")  # pre-norm
    save_checkpoint({**state, "model": rescale_channels(state["model"], 100)}, tmp_path / "rescaled.pt")
    export = "export", tmp_path / "rescaled.pt", "--data", FORMAT_1 / "data", "--weights", storage
    assert aan(*export, "-o", tmp_path / "rescaled") == 0
    sources, references = zip(*generate(200, seed=7), strict=True)

    def bleu(folder, precision):
        found = Translator.load(folder, device="cpu", precision=precision).translate(list(sources))
        return sacrebleu.corpus_bleu(found, [references]).score

    assert bleu(tmp_path / "rescaled", "int8") > bleu(FORMAT_1 / "model", "fp32") - 1 > 50
