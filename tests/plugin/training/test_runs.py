"""Whole runs of fairseq-train, a few updates long."""

import itertools
import re
import shlex
import sys

import pytest
import torch

from aan_plugin import InputError
from aan_plugin.formats.checkpoints import load_checkpoint, num_updates
from aan_plugin.plugin.training import compiling, fast_layers
from tests.helpers import PLUGIN, aan, fairseq, spawn, train, weights_of

TASK = ("--task", "aan_translation")
OURS = (*TASK, "--criterion", "aan_cross_entropy", "--optimizer", "aan_adam", "--aan-fast")


def assert_same_weights(left, right, tolerance=0.0):
    # The gradient of a key's bias is zero but for rounding, which Adam magnifies.
    found = [
        {k: v for k, v in weights_of(path).items() if not (tolerance and "k_proj.bias" in k)} for path in (left, right)
    ]
    torch.testing.assert_close(*found, rtol=0, atol=tolerance)


def largest_difference(left, right):
    ours, theirs = weights_of(left), weights_of(right)
    return max((ours[name] - theirs[name]).abs().max() for name in ours if "k_proj.bias" not in name)


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["transformer", "transformer_aan_tiny"])
def test_the_fast_flags_make_the_same_updates_and_resume_from_stock(data, tmp_path, arch):
    flags = ("--dropout", 0, "--weight-decay", 0.1, "--clip-norm", 0.5, "--adam-eps", 1e-4)
    stock = train(data, tmp_path / "stock", *flags, arch=arch, updates=6)
    train(data, tmp_path / "mixed", *flags, arch=arch, updates=2)
    train(data, tmp_path / "mixed", *flags, *OURS, arch=arch, updates=4)
    assert_same_weights(stock, train(data, tmp_path / "mixed", *flags, arch=arch, updates=6), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["translation", "aan_translation"])
def test_eval_bleu_changes_no_weight(data, tmp_path, task):
    flags = ("--task", task, "--validate-interval-updates", 2)
    bleu = ("--eval-bleu", "--eval-bleu-args", '{"beam": 2, "max_len_b": 5}')
    assert_same_weights(train(data, tmp_path / "a", *flags), train(data, tmp_path / "b", *flags, *bleu))


@pytest.mark.slow
def test_resuming_and_activation_checkpointing_change_no_weight(data, tmp_path):
    flags = (*OURS, "--aan-ffn", "--decoder-layerdrop", 0.3)
    train(data, tmp_path / "b", *flags, "--checkpoint-activations", updates=2)
    resumed = train(data, tmp_path / "b", *flags, "--checkpoint-activations")
    assert_same_weights(train(data, tmp_path / "a", *flags), resumed, 1e-6)


@pytest.mark.slow
def test_activation_checkpointing_changes_no_weight_in_bf16(data, tmp_path):
    flags = (*OURS, "--aan-bf16")
    repeated = train(data, tmp_path / "b", *flags, "--checkpoint-activations")
    assert_same_weights(train(data, tmp_path / "a", *flags), repeated, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("mixer", ["average", "decay", "ssru"])
@pytest.mark.parametrize("flags", [("--fp16", "--fp16-no-flatten-grads", "--fp16-init-scale", 4), ("--aan-bf16",)])
def test_half_precision_follows_fp32(data, tmp_path, flags, mixer):
    common = (*OURS, "--aan-mixer", mixer, "--dropout", 0)
    runs = [train(data, tmp_path / str(len(more)), *common, *more) for more in ((), flags)]
    exact, rounded = (load_checkpoint(path)["extra_state"]["val_loss"] for path in runs)
    assert rounded == pytest.approx(exact, abs=0.03)
    assert not torch.equal(*(weights_of(path)["decoder.layers.0.fc1.weight"].float() for path in runs))


@pytest.mark.slow
def test_hydra_trains_a_model_that_generates(data, tmp_path):
    settings = f"""
        common: {{user_dir: '{PLUGIN}', cpu: true}}
        task: {{_name: aan_translation, data: '{data}'}}
        model: {{_name: transformer_aan_tiny, aan_mixer: ssru, encoder: {{layers: 1}}, decoder_layers: 1}}
        criterion: {{_name: aan_cross_entropy}}
        optimizer: {{_name: aan_adam}}
        lr_scheduler: {{_name: fixed}}
        optimization: {{lr: [0.001], max_update: 2}}
        dataset: {{max_tokens: 400, num_workers: 0}}
        distributed_training: {{distributed_world_size: 1}}
        checkpoint: {{save_dir: '{tmp_path}'}}"""
    (tmp_path / "small.yaml").write_text(settings)
    spawn(
        sys.executable,
        "-m",
        "fairseq_cli.hydra_train",
        "--config-dir",
        tmp_path,
        "--config-name",
        "small",
        cwd=tmp_path,
    )
    last = tmp_path / "checkpoint_last.pt"
    assert {name.split(".")[2] for name in weights_of(last) if ".layers." in name} == {"0"}
    assert fairseq("generate", data, "--path", last, *TASK, "--max-len-b", 3).count("\nH-") == 19
    assert aan("export", last, "--data", data, "-o", tmp_path / "model") == 0


@pytest.mark.slow
def test_compiling_pads_lengths_to_multiples_of_8(data, tmp_path, monkeypatch):
    shapes = []

    def watch(model):
        model.decoder.layers[0].register_forward_pre_hook(lambda _, inputs: shapes.extend(map(len, inputs[:2])))

    monkeypatch.setattr(compiling, "compile_layers", watch)
    train(data, tmp_path, *OURS, "--aan-compile")
    assert shapes
    assert all(length % 8 == 0 for length in shapes)


def test_cheap_dropout_has_the_rate_and_the_mean():
    torch.manual_seed(0)
    dropped = fast_layers.CheapDropout(0.1)(torch.ones(401, 499))
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--aan-ffn"], ["--aan-mixer", "ssru", "--decoder-layers", "1"]])
def test_convert_keeps_all_but_self_attention_and_fine_tunes(data, transformer_checkpoint, tmp_path, capsys, options):
    converted = tmp_path / "converted.pt"
    assert aan("convert", transformer_checkpoint, "-o", converted, *options) == 0
    flags = shlex.split(capsys.readouterr().out.splitlines()[-1])
    old, new = weights_of(transformer_checkpoint), weights_of(converted)
    kept = [name for name in new if not (name.startswith("decoder") and ".self_attn." in name)]
    assert len(kept) > 20
    assert all(torch.equal(old[name], new[name]) for name in kept)
    assert aan("export", converted, "--data", data, "-o", tmp_path / "model") == 0
    tuning = (*OURS, *flags, "--lr", 1e-5, "--finetune-from-model", converted)
    teaching = ("--criterion", "aan_distillation", "--aan-teacher", transformer_checkpoint)
    tuned, untaught = train(data, tmp_path / "run", *tuning, *teaching), train(data, tmp_path / "alone", *tuning)
    assert largest_difference(tuned, untaught) > 1e-5
    assert num_updates(load_checkpoint(tuned)) == 4
    torch.testing.assert_close(weights_of(tuned), new, atol=1e-3, rtol=0)
    assert aan("convert", tuned, "-o", tmp_path / "again.pt") == 2


@pytest.mark.slow
def test_a_checkpoints_mixers_are_fitted_and_then_trained_alone(data, transformer_checkpoint, tmp_path, capsys):
    plain, fitted = tmp_path / "plain.pt", tmp_path / "fitted.pt"
    converting = ("convert", transformer_checkpoint, "--aan-mixer", "projected")
    assert aan(*converting, "-o", plain) == aan(*converting, "--fit", data, "-o", fitted) == 0
    printed = capsys.readouterr()
    errors = re.findall(r"the error fell from (\d+)% to (\d+)%", printed.err)
    assert len(errors) == 2 and all(int(after) < int(before) for before, after in errors)
    teaching = ("--criterion", "aan_distillation", "--aan-teacher", transformer_checkpoint, "--aan-freeze")
    flags = shlex.split(printed.out.splitlines()[-1])
    tuned = train(data, tmp_path, *OURS, *flags, *teaching, "--finetune-from-model", fitted)
    for before, after in itertools.pairwise(map(weights_of, (plain, fitted, tuned))):
        changed = [name for name in before if not torch.equal(before[name], after[name])]
        assert len(changed) >= 16 and all(re.match(r"decoder\.layers\.\d\.self_attn", name) for name in changed)


@pytest.mark.slow
def test_a_student_learns_only_where_it_differs_from_its_teacher(data, checkpoint, transformer_checkpoint, tmp_path):
    student = (*TASK, "--share-all-embeddings", "--dropout", 0, "--finetune-from-model", checkpoint)
    lesson = ("--criterion", "aan_distillation", "--aan-teacher-share", 1, "--label-smoothing", 0)
    plain_steps = ("--optimizer", "sgd", "--lr", 0.1)  # Adam would magnify a gradient that is only rounding
    by_itself, by_another = (
        train(data, tmp_path / name, *student, *lesson, *plain_steps, "--aan-teacher", teacher, updates=1)
        for name, teacher in (("itself", checkpoint), ("another", transformer_checkpoint))
    )
    assert largest_difference(by_itself, checkpoint) < 1e-6
    assert largest_difference(by_another, checkpoint) > 1e-3


@pytest.mark.slow
def test_distillation_needs_a_teacher(data, tmp_path):
    with pytest.raises(InputError, match="--aan-teacher"):
        train(data, tmp_path, "--criterion", "aan_distillation")
