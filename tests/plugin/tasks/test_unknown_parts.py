"""The engine runs only code that it knows exactly. All else is left to fairseq's search, and is not exported."""

import functools
import sys
from argparse import Namespace

import pytest
import torch
from torch import nn

from aan_plugin.formats.checkpoints import load_checkpoint, save_checkpoint
from aan_plugin.modules import AverageAttention
from aan_plugin.plugin.tasks.generator import obstacles
from aan_plugin.plugin.training.fast_layers import CheapDropout, LeanAttention
from tests.helpers import CASES, SMALL, aan, assert_same_output, random_model, spawn


def reasons(model):
    return "; ".join(obstacles([model], Namespace(), {}))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"aan_ffn": True}, {"aan_mixer": "projected"}, {"arch": "transformer"}])
def test_a_subclass_a_hook_or_a_replaced_method_is_found_in_any_part(options):
    model = random_model(0, layers=1, layernorm_embedding=True, decoder_learned_pos=True, **options)
    for module in model.modules():
        assert reasons(model) == ""
        stock = type(module)
        module.__class__ = type("Own", (stock,), {})
        assert "Own as its" in reasons(model)
        module.__class__ = stock
        for register in (module.register_forward_hook, module.register_forward_pre_hook):
            with register(lambda *_: None):
                assert "a hook on its" in reasons(model)
        module.forward = lambda *_: None
        assert "a replaced" in reasons(model)
        del module.forward


@pytest.mark.parametrize(
    ("part", "name", "value", "reason"),
    [
        ("decoder.layers.0", "fc2", nn.Identity(), "Identity as its decoder.layers.N.fc2"),
        ("decoder.layers.0", "scale", nn.Parameter(torch.ones(1)), "decoder.layers.0.scale"),
        ("decoder.layers.0", "fc1_bias", nn.Parameter(torch.ones(1)), "decoder.layers.0.fc1_bias"),
        ("decoder.layers.0.encoder_attn", "scaling", 1.0, "unusual scale"),
        ("decoder.embed_tokens", "max_norm", 1.0, "max_norm"),
        ("decoder.dropout_module", "apply_during_inference", True, "dropout"),
        ("decoder.layers.0", "activation_fn", nn.functional.relu6, "--activation-fn"),
        ("decoder.layers.0", "activation_fn", lambda x: x.relu().clamp(max=1e6), "--activation-fn"),
    ],
)
def test_a_changed_part_is_named(part, name, value, reason):
    model = random_model(0)
    setattr(model.get_submodule(part), name, value)
    assert reason in reasons(model)


def test_a_method_that_was_replaced_in_its_class_is_named(monkeypatch):
    stock = AverageAttention.accumulate
    monkeypatch.setattr(AverageAttention, "accumulate", functools.wraps(stock)(lambda *given: stock(*given)))
    assert "a replaced AverageAttention.accumulate" in reasons(random_model(0))


@pytest.mark.parametrize(
    "options",
    [
        {"checkpoint_activations": True},
        {"decoder_layerdrop": 0.5},
        *({"activation_fn": name} for name in ("gelu", "gelu_accurate", "tanh", "linear", "relu_squared")),
    ],
)
def test_fairseqs_and_our_own_changes_keep_the_engine(options):
    model = random_model(0, **options)
    model.encoder.layers[0].self_attn.__class__ = LeanAttention
    model.decoder.dropout_module.__class__ = CheapDropout
    model.make_generation_fast_()
    assert reasons(model) == ""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["export", "convert"])
def test_a_checkpoint_with_an_extra_weight_is_refused(data, transformer_checkpoint, tmp_path, capsys, command):
    state = load_checkpoint(transformer_checkpoint)
    state["model"]["decoder.output_bias"] = torch.ones(3)
    save_checkpoint(state, tmp_path / "own.pt")
    assert aan(command, tmp_path / "own.pt", *["--data", data] * (command == "export"), "-o", tmp_path / "out") == 2
    assert "decoder.output_bias" in capsys.readouterr().err


@pytest.mark.slow
def test_a_users_mixer_is_decoded_by_fairseq_and_is_neither_exported_nor_converted(data, tmp_path, capsys):
    def run(command, *flags):
        own = "--user-dir", CASES / "plugin" / "own_mixer", "--cpu", "--num-workers", 0
        result = spawn(sys.executable, "-m", f"fairseq_cli.{command}", data, *own, *flags)
        return result.stdout + result.stderr

    schedule = "--optimizer", "adam", "--lr", 0.003, "--max-update", 2, "--max-tokens", 400
    run("train", "--arch", "half_tiny", *SMALL, *schedule, "--distributed-world-size", 1, "--save-dir", tmp_path)
    checkpoint = tmp_path / "checkpoint_last.pt"
    ours, stock = (
        run("generate", "--path", checkpoint, "--max-len-b", 8, "--task", task)
        for task in ("aan_translation", "translation")
    )
    assert_same_output(ours, stock, 19)
    assert ours.count("using fairseq's own search") == 1 and "decoding with the AAN engine" not in ours
    for command in (["export", "--data", data], ["convert"]):
        assert aan(*command, checkpoint, "-o", tmp_path / "out") == 2
        assert "'half_tiny'" in capsys.readouterr().err
        assert not (tmp_path / "out").exists()
