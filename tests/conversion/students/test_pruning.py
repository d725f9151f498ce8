"""`aan convert --keep`, and models whose layers differ in width."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from aan_plugin import InputError
from aan_plugin.conversion.pruning.prune import input_cost, layers_cost, prune
from aan_plugin.conversion.pruning.saliency import Statistics, rank_heads, rank_neurons
from aan_plugin.conversion.pruning.streams import Moments, Stream
from aan_plugin.conversion.students.fitting import draw_batches
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.spec import EOS, LayerWidths, ModelSpec, StackSpec
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.models.narrowing import narrowed_weights, widths_flag, with_widths
from aan_plugin.models.pretrained import FolderModel, load_folder
from aan_plugin.workflow.recipes.flags import without
from tests.conversion.importing import seeded
from tests.conversion.students.steps import (
    DISTIL,
    assert_scores_as_the_engine,
    convert,
    export,
    log_probabilities,
    task_of,
    train,
    whole_batch,
)
from tests.engine.checks import random_weights
from tests.helpers import aan, kernel_names, make_kernels, random_sources


def cost_of(spec):
    total = 0.0
    for side in ("encoder", "decoder"):
        stack = getattr(spec, side)
        for self_heads, cross_heads, ffn_dim in map(stack.widths_of, range(stack.layers)):
            total += len(self_heads) * stack.head_size * input_cost(spec, side, "self_attn")
            total += ffn_dim * input_cost(spec, side, "ffn")
            total += (side == "decoder") * cross_heads * stack.head_size * input_cost(spec, side, "encoder_attn")
    return total


def uneven_spec(mixer, pre_norm):
    """Each kind of sublayer is narrowed in one layer, and but for the mixer, removed in the other."""
    stack = StackSpec(37, 2, 24, 40, 4, pre_norm=pre_norm, final_norm=pre_norm, relative_distance=3)
    encoder = replace(stack, widths=(LayerWidths((), 0, 13), LayerWidths((1, 3), 0, 0)))
    decoder = replace(stack, widths=(LayerWidths((2,), 0, 24), LayerWidths((0, 1, 3), 3, 0)))
    if mixer != "attention":
        decoder = replace(decoder, relative_distance=0)
    return ModelSpec(encoder, decoder, mixer, gate=False, gated_ffn=pre_norm, lag=mixer == "projected")


@pytest.mark.parametrize("kernels", kernel_names())
@pytest.mark.parametrize(("mixer", "pre_norm"), [("attention", True), ("attention", False), ("projected", True)])
def test_the_engine_scores_a_pruned_model_as_torch_does(kernels, mixer, pre_norm):
    spec = uneven_spec(mixer, pre_norm)
    weights, sources, targets = random_weights(spec), random_sources(0, 5), random_sources(1, 5)
    model = FolderModel(spec, weights).eval()
    for precision, tolerance in (("fp32", 1e-3), ("int8", 0.15)):
        engine = Engine(spec, weights, kernels=make_kernels(kernels, precision))
        for source, target, found in zip(sources, targets, engine.score(sources, targets), strict=True):
            inputs = torch.tensor([source]), torch.tensor([len(source)]), torch.tensor([[EOS, *target[:-1]]])
            expected = model(*inputs)[0][0].log_softmax(1)[range(len(target)), target].detach()
            assert np.abs(found - expected.numpy()).mean() < tolerance


@pytest.mark.parametrize("pre_norm", [True, False])
def test_every_weight_that_may_learn_gets_a_gradient_as_several_gpus_need(pre_norm):
    spec, tokens = uneven_spec("attention", pre_norm), torch.tensor([[5, 6, EOS]])
    model = FolderModel(spec, random_weights(spec))
    model(tokens, torch.tensor([3]), tokens)[0].sum().backward()
    assert all(weight.requires_grad == (weight.grad is not None) for weight in model.parameters())
    assert all(weight.requires_grad for weight in model.parameters()) != pre_norm


def test_widths_are_stored_and_spelt_without_loss():
    spec = uneven_spec("attention", True)
    whole = replace(spec, encoder=replace(spec.encoder, widths=()), decoder=replace(spec.decoder, widths=()))
    assert ModelSpec.from_dict(json.loads(json.dumps(spec.to_dict()))) == spec == with_widths(whole, widths_flag(spec))
    assert "widths" not in whole.to_dict()["encoder"]
    for wrong in ("f:0:8/f:4:8", "1f:0:8,f:0:8/f:4:8,f:4:8", "f:0:8,f:0:8/0:4:8,f:4:8", "what"):
        with pytest.raises(InputError, match="--aan-widths"):
            with_widths(whole, wrong)


def test_an_input_that_the_others_can_stand_in_for_goes_first_though_its_weights_are_large():
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(4000, 8, generator=generator, dtype=torch.double)
    inputs[:, 4:6] = inputs[:, :2] + inputs[:, 2:4] + 0.01 * inputs[:, 4:6]
    weight = torch.randn(5, 8, generator=generator, dtype=torch.double)
    weight[:, :6] *= 10
    statistics = Statistics(weight, inputs.T.cov())
    first, *others = rank_heads(statistics, 2)
    assert first.inputs.max() < 6 and first.loss < 0.1 * min(removal.loss for removal in others)
    neurons = rank_neurons(statistics, 3)
    assert [len(removal.inputs) for removal in neurons] == [2, 3, 3]
    everything = float(torch.trace(weight @ statistics.covariance @ weight.T))
    assert sum(removal.loss for removal in neurons) == pytest.approx(everything)


def test_a_giant_neuron_does_not_hide_which_of_the_others_are_silent():
    generator = torch.Generator().manual_seed(0)
    inputs, weight = torch.randn(2000, 128, generator=generator), torch.randn(5, 128, generator=generator).double()
    inputs[:, 0] *= 1e4
    inputs[:, 64:] = 0
    moments = Moments(128)
    moments.add(torch.ones(len(inputs)), inputs)
    first, second = rank_neurons(Statistics(weight, moments.covariance(0.01)), 64)
    assert sorted(first.inputs.tolist()) == list(range(64, 128))
    assert first.loss < 0.02 * float(weight[:, 64:].square().sum()) < second.loss


@pytest.mark.parametrize(("name", "rounds"), [*((name, 1) for name in seeded.CASES), ("t5", 3)])
def test_every_family_is_pruned_to_its_share_and_beats_an_arbitrary_cut(imported, text, name, rounds):
    folder = imported(name)
    teacher, batch = load_folder(ModelFolder.open(folder)), whole_batch(folder, text)
    torch.manual_seed(0)
    batches = draw_batches(task_of(folder, text).read_pairs("train"), teacher.max_positions())
    pruned = prune(teacher, 0.7, batches, rounds)
    assert 0.6 < cost_of(pruned.spec) / cost_of(teacher.spec) <= 0.7
    arbitrary = FolderModel(pruned.spec, narrowed_weights(teacher.weights(), teacher.spec, pruned.spec))
    theirs = log_probabilities(teacher, batch)
    ours, blind = (
        (theirs.exp() * (theirs - log_probabilities(model, batch))).sum(2)[batch["target"] != 1].mean()
        for model in (pruned, arbitrary)
    )
    assert ours < 0.7 * blind  # random weights have little to spare


def test_a_forced_pieces_position_counts_since_later_ones_read_it(imported, text):
    batch = whole_batch(imported("m2m100"), text)
    stream = Stream(load_folder(ModelFolder.open(imported("m2m100"))), batch)
    stream.start_decoder()
    assert stream.is_real[0].all() and stream.is_real.sum() == batch["ntokens"] + len(batch["id"])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "mixer"), [("t5", "attention"), ("madlad", "projected"), ("mbart", "ssru")])
def test_a_pruned_student_trains_and_exports(imported, text, tmp_path, name, mixer):
    folder, start = imported(name), tmp_path / "start.pt"
    flags = convert(folder, start, "--keep", 0.8, "--aan-mixer", mixer, "--fit", text)
    with pytest.raises(InputError, match="needs --aan-widths"):
        train(text, tmp_path / "run", *without(flags, "--aan-widths"), "--finetune-from-model", start, *DISTIL)
    trained = train(text, tmp_path / "run", *flags, "--finetune-from-model", start, *DISTIL)
    student = ModelFolder.open(export(trained, folder))
    assert student.spec.is_pruned and student.spec.mixer == mixer
    assert json.loads((student.path / "config.json").read_text())["format"] == 3
    assert_scores_as_the_engine(load_folder(student), student.path, text, whole_batch(folder, text))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--keep", 0.5], "name its folder with --fit"),
        (["--keep", 0.5, "--fit", "TEXT", "--decoder-layers", 1], "does not go with --decoder-layers"),
        (["--keep", 0.01, "--fit", "TEXT"], "that the mixers alone need"),
    ],
)
def test_what_cannot_be_pruned_is_refused(imported, text, tmp_path, capsys, flags, complaint):
    flags = [text if flag == "TEXT" else flag for flag in flags]
    assert aan("convert", imported("t5"), "-o", tmp_path / "start.pt", *flags) == 2
    assert complaint in capsys.readouterr().err and not (tmp_path / "start.pt").exists()


@pytest.mark.slow
@pytest.mark.parametrize("is_aan", [True, False])
def test_our_own_checkpoint_is_pruned_on_its_data_folder(data, checkpoint, transformer_checkpoint, tmp_path, is_aan):
    source, mixer = (checkpoint, []) if is_aan else (transformer_checkpoint, ["--aan-mixer", "attention"])
    flags = convert(source, tmp_path / "start.pt", "--keep", 0.8, "--fit", data, *mixer)
    folder = ModelFolder.open(flags[flags.index("--aan-folder") + 1])
    trained = train(data, tmp_path / "run", *flags, "--finetune-from-model", tmp_path / "start.pt", *DISTIL)
    pruned = ModelFolder.open(export(trained, folder.path))
    assert pruned.spec.mixer == folder.spec.mixer == ("average" if is_aan else "attention")
    assert 0.7 < layers_cost(pruned.spec) / layers_cost(folder.spec) <= 0.8
