"""From a model folder, through `aan convert` and fairseq-train, to another model folder."""

import argparse

import pytest
import torch

from aan_plugin import InputError, Translator
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.models import config
from aan_plugin.models.pretrained import load_folder, student_of, student_spec
from tests.conversion.importing import seeded
from tests.conversion.students.steps import (
    DISTIL,
    assert_scores_as_the_engine,
    convert,
    divergence,
    export,
    train,
    whole_batch,
)
from tests.helpers import aan, weights_of


@pytest.mark.parametrize("name", [*seeded.CASES, "an exported AAN"])
def test_a_folders_model_scores_a_padded_batch_as_the_engine_does(imported, model, text, name):
    folder = imported(name) if name in seeded.CASES else model
    assert_scores_as_the_engine(load_folder(ModelFolder.open(folder)), folder, text, whole_batch(folder, text))


@pytest.mark.parametrize(
    ("name", "mixer", "ffn", "layers", "positions"),
    [
        ("t5", "average", True, None, "learned"),
        ("t5", "decay", None, 1, "none"),
        ("madlad", "projected", None, None, "none"),
        ("marian-separate", "ssru", None, None, "learned"),
        ("mbart", "average", None, None, "learned"),
    ],
)
def test_an_exported_student_is_the_model_that_training_builds(
    imported, text, tmp_path, name, mixer, ffn, layers, positions
):
    folder, teacher = imported(name), ModelFolder.open(imported(name))
    flags = ["--aan-mixer", mixer, *["--aan-ffn"] * bool(ffn), *["--decoder-layers", layers] * bool(layers)]
    convert(folder, tmp_path / "start.pt", *flags)
    options = argparse.Namespace(aan_mixer=mixer, aan_ffn=ffn, decoder_layers=layers, aan_lag=mixer == "projected")
    config.resolve(options, ffn=False)
    student = student_of(load_folder(teacher), student_spec(teacher, options))
    student.load_state_dict(weights_of(tmp_path / "start.pt"))
    exported = ModelFolder.open(export(tmp_path / "start.pt", folder))
    assert_scores_as_the_engine(student, exported.path, text, whole_batch(folder, text))
    assert exported.spec.decoder.positions == positions
    assert student.has_added_positions == (positions != teacher.spec.decoder.positions)
    inherited = ("tied", "defaults", "origin", "split", "text", "langs")
    assert all(getattr(exported, key) == getattr(teacher, key) for key in inherited)


@pytest.mark.parametrize(
    ("name", "mixer"),
    [("t5", ["--aan-mixer", "projected"]), ("t5", ["--aan-ffn"]), ("bart", ["--aan-mixer", "projected"])],
)
@pytest.mark.slow
def test_the_fit_and_then_distillation_each_bring_a_student_nearer(imported, text, tmp_path, name, mixer):
    folder, plain, fitted = imported(name), tmp_path / "plain.pt", tmp_path / "fitted.pt"
    convert(folder, plain, *mixer)
    flags = convert(folder, fitted, *mixer, "--fit", text)
    trained = train(text, tmp_path, *flags, *DISTIL, "--finetune-from-model", fitted, updates=30)
    distances = [divergence(checkpoint, folder, text) for checkpoint in (plain, fitted, trained)]
    assert distances[1] < 0.9 * distances[0] and distances[2] < 0.95 * distances[1], distances

    before, after = weights_of(fitted), weights_of(trained)
    changed = {key for key in before if not torch.equal(before[key], after[key])}
    mixers = {key for key in before if key.startswith("decoder") and ".self_attn" in key}
    assert changed == mixers | ({"decoder.embed_positions.weight"} if "--aan-ffn" in mixer else set())


@pytest.mark.slow
def test_a_run_of_a_student_resumes_exactly(imported, text, tmp_path):
    flags = (*convert(imported("t5"), tmp_path / "start.pt", "--aan-mixer", "projected"), *DISTIL)
    whole = train(text, tmp_path / "whole", *flags, updates=14)
    train(text, tmp_path / "parts", *flags, updates=7)
    parts = train(text, tmp_path / "parts", *flags, updates=14)
    torch.testing.assert_close(weights_of(whole), weights_of(parts), rtol=0, atol=0)
    with pytest.raises(InputError, match=r"checkpoint_last.pt needs --aan-lag"):
        train(text, tmp_path / "parts", *(flag for flag in flags if flag != "--aan-lag"), updates=15)
    with pytest.raises(InputError, match="translates en to de, not en to fr"):
        train(text, tmp_path / "parts", *flags, "-t", "fr", updates=15)
    parts.write_bytes(b"cut")
    assert weights_of(train(text, tmp_path / "parts", *flags, "--restore-file", whole, updates=15))


@pytest.mark.slow
def test_a_student_that_was_trained_in_fp16_keeps_its_ties(imported, text, tmp_path):
    flags = *convert(imported("bart"), tmp_path / "start.pt"), *DISTIL, "--fp16", "--fp16-no-flatten-grads"
    student = ModelFolder.open(export(train(text, tmp_path, *flags), imported("bart")))
    assert student.tied == ModelFolder.open(imported("bart")).tied != {}


@pytest.mark.slow
def test_checkpoints_of_two_directions_are_not_mixed(imported, text, tmp_path, capsys):
    french, german = tmp_path / "fr.pt", tmp_path / "de.pt"
    convert(imported("t5"), french, "-t", "fr")
    with pytest.raises(InputError, match="translates en to fr, not en to de"):
        train(text, tmp_path, *convert(imported("t5"), german), *DISTIL, "--finetune-from-model", french)
    assert aan("average", french, german, "-o", tmp_path / "mean.pt") == 2
    assert "model folders or directions" in capsys.readouterr().err


def test_a_student_offers_only_the_direction_that_it_learnt(imported, tmp_path):
    assert convert(imported("t5"), tmp_path / "fr.pt", "-t", "fr")[-2:] == ["-t", "fr"]
    student = Translator.load(export(tmp_path / "fr.pt", imported("t5")))
    assert student.translate(["w4 w5"]) == student.translate(["w4 w5"], target="fr")
    with pytest.raises(InputError, match="'de' is not a target language"):
        student.translate(["w4 w5"], target="de")


def test_what_cannot_be_converted_or_exported_is_refused(imported, model, tmp_path, capsys):
    folder, start, out = imported("t5"), tmp_path / "start.pt", tmp_path / "out"
    convert(folder, start)
    (tmp_path / "train.source").write_text("w1\nw2\n")
    (tmp_path / "train.target").write_text("w1\n")
    refusals = {
        "already an AAN model": ("convert", model, "-o", out),
        "from 1 to the model's 2": ("convert", folder, "--decoder-layers", 3, "-o", out),
        "-t 'xx' is not a target language": ("convert", folder, "-t", "xx", "-o", out),
        "train.target ends after line 1": ("convert", folder, "--fit", tmp_path, "-o", out),
        "weights.safetensors": ("convert", folder, "-o", folder / "weights.safetensors"),
        "not the model folder that the checkpoint": ("export", start, "--data", imported("madlad"), "-o", out),
        "would replace the model folder": ("export", start, "--data", folder, "-o", folder),
        "--interpolate needs the mixer": ("export", start, "--data", folder, "--interpolate", 0.5, "-o", out),
        "can only keep its --aan-mixer": ("convert", model, "--aan-mixer", "decay", "--decoder-layers", 1, "-o", out),
        "--aan-rank measures the model on text": ("convert", folder, "--aan-rank", 4, "-o", out),
        "only --data": ("export", start, "--data", folder, "--shortlist", "-o", out),
    }
    for message, command in refusals.items():
        assert aan(*command) == 2
        assert message in capsys.readouterr().err and not out.exists()


@pytest.mark.slow
def test_a_teacher_that_reads_other_ids_is_refused(imported, text, tmp_path):
    flags = convert(imported("t5"), tmp_path / "start.pt")
    with pytest.raises(InputError, match="other dictionaries, tags or prompts"):
        train(text, tmp_path, *flags, *DISTIL, "--aan-teacher", imported("madlad"))
