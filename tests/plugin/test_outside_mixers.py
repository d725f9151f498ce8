"""A user's own mixer, as docs/mixers.md shows it."""

import os
import re
import shutil
import sys
from argparse import Namespace

import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator

from aan_plugin import InputError, Translator, mixers
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.mixers.average import AverageStep
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.formats.checkpoints import load_checkpoint, save_checkpoint
from aan_plugin.mixers import register_mixer, register_step
from aan_plugin.models.self_attention import slot_class
from aan_plugin.modules import AverageAttention
from aan_plugin.plugin.describe import describe
from aan_plugin.plugin.tasks.generator import obstacles
from tests.helpers import (
    AAN,
    FORMAT_1,
    ROOT,
    SMALL,
    aan,
    assert_same_output,
    hypotheses_in,
    kernel_names,
    make_kernels,
    padded,
    random_model,
    random_sources,
    sample_of,
    spawn,
)

EXAMPLE = ROOT / "examples" / "leaky_mixer"
FALLBACK, ENGINE = "using fairseq's own search", "decoding with the AAN engine"


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    """What a test registers or imports is forgotten after it."""
    monkeypatch.delenv("AAN_USER_DIR", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = dict(mixers.MIXERS)
    yield
    for name in mixers.MIXERS.keys() - before.keys():
        del mixers.MIXERS[name]
    for name in [name for name in sys.modules if name.partition(".")[0] == EXAMPLE.name]:
        del sys.modules[name]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setenv("AAN_USER_DIR", str(EXAMPLE))


def reasons(model):
    return "; ".join(obstacles([model], Namespace(), {}))


def test_the_guide_shows_the_examples_files():
    shown = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "mixers.md").read_text("utf-8"), re.S)
    assert shown == [(EXAMPLE / name).read_text("utf-8") for name in ("layer.py", "step.py")]


def test_stepping_with_reordered_beams_equals_the_whole_pass(example):
    model = random_model(0, aan_mixer="leaky")
    source, target = padded(random_sources(0, 4)), torch.randint(4, 30, (4, 5))
    encoded, state = model.encoder(source), {}
    for step in range(1, 6):
        if step == 3:
            order = torch.tensor([3, 1, 1])
            source, target, encoded = source[order], target[order], model.encoder.reorder_encoder_out(encoded, order)
            model.decoder.reorder_incremental_state_scripting(state, order)
        found = model.decoder(target[:, :step], encoded, incremental_state=state)[0]
        torch.testing.assert_close(found[:, 0], model(source, None, target)[0][:, step - 1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kernels", kernel_names())
def test_the_step_gives_fairseqs_hypotheses(example, kernels):
    model, sources = random_model(0, aan_mixer="leaky"), random_sources(0, 6)
    expected = SequenceGenerator([model], model.decoder.dictionary, beam_size=3, max_len_b=12)(sample_of(sources))
    engine = Engine(*describe(model), kernels=make_kernels(kernels))
    found = engine.search([Request(source, 12) for source in sources], SearchOptions(beam=3, nbest=3))
    for ours, theirs in zip(found, expected, strict=True):
        assert [h.tokens.tolist() for h in ours] == [h["tokens"].tolist() for h in theirs]
        assert [h.score for h in ours] == pytest.approx([float(h["score"]) for h in theirs], abs=1e-3)


def test_a_subclass_takes_its_parents_flags_but_not_its_step():
    @register_mixer("doubled")
    class Doubled(AverageAttention):
        def accumulate(self, values, real, state):
            return super().accumulate(2 * values, real, state)

    model = random_model(0, aan_mixer="doubled", aan_ffn=True)
    mixer = model.decoder.layers[0].self_attn
    assert isinstance(mixer, Doubled) and mixer.gate is not None and mixer.fc1 is not None
    assert "the mixer doubled, for which no engine step is registered" in reasons(model)

    register_step("doubled")(type("DoubledStep", (AverageStep,), {}))
    assert reasons(model) == ""
    assert describe(model)[0].mixer == "doubled"
    model.decoder.layers[1].self_attn.__class__ = slot_class("average")
    assert "different mixers" in reasons(model)


def test_a_subclass_or_a_hook_of_a_users_mixer_does_not_get_its_step(example):
    model = random_model(0, aan_mixer="leaky")
    mixer = model.decoder.layers[0].self_attn
    with mixer.out.register_forward_hook(lambda *_: None):
        assert "a hook on its decoder.layers.N.self_attn.out" in reasons(model)
    mixer.__class__ = type("Own", (type(mixer),), {})
    assert "Own as its" in reasons(model)


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda: register_mixer("average"), "built in"),
        (lambda: register_step("attention"), "built in"),
        (lambda: register_mixer("My Mixer"), "lower-case"),
        (lambda: register_mixer(AverageAttention), "lower-case"),
        (lambda: register_mixer("plain")(torch.nn.Linear), "subclass of aan_plugin.modules.Mixer"),
        (lambda: register_mixer("leaky")(AverageAttention), "already registered"),
        (lambda: register_step("leaky")(AverageStep), "already has"),
        (lambda: random_model(0, aan_mixer="leaky", aan_ffn=True), "--aan-ffn does not apply"),
    ],
)
def test_misuse_is_refused(example, register, message):
    assert "leaky" in mixers.mixer_names()
    with pytest.raises(InputError, match=message):
        register()


def test_a_user_dir_that_cannot_be_imported_is_named(monkeypatch, tmp_path):
    (tmp_path / "json").mkdir()
    monkeypatch.setenv("AAN_USER_DIR", str(tmp_path / "json"))
    with pytest.raises(InputError, match=r"AAN_USER_DIR .* not a folder with an __init__\.py"):
        mixers.mixer_names()
    (tmp_path / "json" / "__init__.py").touch()
    with pytest.raises(InputError, match="another module is called json"):
        mixers.mixer_names()


def test_a_checkpoint_with_an_unregistered_mixer_names_it_and_the_cure(tmp_path, capsys):
    state = load_checkpoint(FORMAT_1 / "checkpoint.pt")
    state["cfg"]["model"].aan_mixer = "leaky"
    save_checkpoint(state, tmp_path / "own.pt")
    assert aan("export", tmp_path / "own.pt", "--data", FORMAT_1 / "data", "-o", tmp_path / "model") == 2
    assert re.search("unknown mixer 'leaky'.*--user-dir.*AAN_USER_DIR", capsys.readouterr().err)


@pytest.mark.slow
def test_the_guides_commands_without_and_with_the_step(data, tmp_path, monkeypatch):
    def run(command, user_dir, *flags):
        common = "--user-dir", user_dir, "--cpu", "--num-workers", 0
        result = spawn(sys.executable, "-m", f"fairseq_cli.{command}", data, *common, *flags)
        return result.stdout + result.stderr

    def package_of(file):
        (folder := tmp_path / f"only_{file}").mkdir()
        shutil.copyfile(EXAMPLE / f"{file}.py", folder / "__init__.py")
        return folder

    layer_only, checkpoint = package_of("layer"), tmp_path / "checkpoint_last.pt"
    model = "--arch", "transformer_aan_tiny", "--aan-mixer", "leaky", *SMALL
    schedule = "--optimizer", "adam", "--lr", 0.01, "--max-update", 20, "--max-tokens", 400, "--no-epoch-checkpoints"
    run("train", layer_only, *model, *schedule, "--distributed-world-size", 1, "--save-dir", tmp_path)
    search = "--path", checkpoint, "--task", "aan_translation", "--beam", 3, "--max-len-b", 8
    stock, ours = (run("generate", user_dir, *search) for user_dir in (layer_only, EXAMPLE))
    assert stock.count(FALLBACK) == 1 and "no engine step" in stock and ENGINE not in stock
    assert ENGINE in ours and FALLBACK not in ours
    assert_same_output(ours, stock, 19)

    monkeypatch.setenv("AAN_USER_DIR", str(EXAMPLE))
    assert aan("export", checkpoint, "--data", data, "--weights", "fp32", "-o", tmp_path / "model") == 0
    translator = Translator.load(tmp_path / "model", device="cpu", precision="fp32")
    sources = (data / "test.en").read_text("utf-8").splitlines()
    found = translator.translate(sources, beam=3, max_len_a=0, max_len_b=8, split="none")
    pieces = [text for _, _, text in sorted(hypotheses_in(stock))]
    assert found == [" ".join(text.replace(" ", "").replace("▁", " ").split()) for text in pieces]

    translate = *AAN, "translate", tmp_path / "model", "-i", data / "test.en", "--device", "cpu", "--max-len-b", 8
    step_only = {**os.environ, "AAN_USER_DIR": str(package_of("step"))}
    assert len(spawn(*translate, env=step_only).stdout.splitlines()) == 19
    del mixers.MIXERS["leaky"]
    monkeypatch.delenv("AAN_USER_DIR")
    with pytest.raises(InputError, match=r"unknown mixer 'leaky'.*AAN_USER_DIR"):
        Translator.load(tmp_path / "model")
