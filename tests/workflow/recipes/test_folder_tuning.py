"""own_corpus.sh --finetune-from MODEL"""

import shutil

import numpy as np
import pytest

from aan_plugin import Translator
from aan_plugin.formats.folder import WEIGHTS, ModelFolder
from aan_plugin.formats.tensors import StoredWeights
from aan_plugin.text.scoring import score
from aan_plugin.workflow.demo.corpus import generate
from aan_plugin.workflow.recipes.stamps import describe_inputs, write_lines
from tests.helpers import FORMAT_1, ROOT, aan, write_pairs
from tests.workflow.recipes.made_up import tables_in
from tests.workflow.recipes.running import recipe, simulate

T5 = ROOT / "tests" / "format-2" / "t5"
LANGS = ("--source", "en", "--target", "de")


@pytest.mark.slow
def test_an_aan_folder_learns_a_domain_and_keeps_its_mixer(model, tmp_path):
    pairs = [(source, " ".join(target.split()[:2])) for source, target in generate(300)]
    train, valid = (
        write_pairs(tmp_path / "my train", [("", "x"), *pairs[20:]]),
        write_pairs(tmp_path / "dev", pairs[:20]),
    )
    work, general = tmp_path / "my work", FORMAT_1 / "data" / "valid"
    flags = *LANGS, "--train", train, "--valid", valid, "--general", general, "--finetune-from", model, "--work", work
    flags += ("--gpus", 0, "--updates", 30, "--max-ratio", "inf")
    assert "kept 280 of 281" in recipe("own_corpus", *flags)

    original = ModelFolder.open(model)
    run = work / f"{original.spec.mixer}.tuned"
    tuned = ModelFolder.open(run / "model")
    assert (tuned.spec, tuned.text, tuned.tied) == (original.spec, original.text, original.tied)
    sides = [source for source, _ in pairs[:20]], [target for _, target in pairs[:20]]
    before, after = (np.mean(Translator.load(path, "cpu").score(*sides)) for path in (model, tuned.path))
    assert after > before + 0.1

    rows, lines = tables_in((work / "report.md").read_text())[0], general.with_suffix(".en").read_text().splitlines()
    for name, path in (("original", model), (run.name, tuned.path)):
        translations = Translator.load(path, "cpu").translate(lines, beam=4, split="none")
        bleu = score(translations, general.with_suffix(".de").read_text().splitlines(), "de")["sacrebleu"]
        assert rows[name]["General BLEU"].startswith(f"{bleu:.2f}")

    assert aan("export", run / "average.pt", "--data", model, "-o", tmp_path / "whole") == 0
    start, shipped, whole = (
        ModelFolder.open(path).load_weights()["decoder.layers.0.fc1.weight"]
        for path in (model, tuned.path, tmp_path / "whole")
    )
    change = whole - start
    assert np.vdot(shipped - start, change) / np.vdot(change, change) == pytest.approx(0.7, abs=0.01)
    stored = [StoredWeights(folder.path / WEIGHTS, folder.tied).storage for folder in (original, tuned)]
    assert stored == ["int8", "fp16"]
    again = recipe("own_corpus", *flags, "--stages", "prepare,train,average,export,generate")
    assert again.count("already done") == again.count("== ")
    shutil.rmtree(run / "checkpoints")
    other = [T5 if word == model else word for word in flags]
    assert "did not start from" in simulate("own_corpus", *other, status=2)
    from_scratch = *LANGS, "--train", train, "--valid", valid, "--work", work, "--gpus", 0
    assert "holds another kind of run" in simulate("own_corpus", *from_scratch, status=2)


def test_a_work_folder_has_one_direction(tmp_path):
    (tmp_path / "run").mkdir()
    write_lines(tmp_path / "run" / "run.txt", [*describe_inputs([T5 / WEIGHTS]), "-s", "en", "-t", "fr"])
    flags = "--train", "a", "--valid", "b", "--gpus", 0, "--work", tmp_path, "--finetune-from", T5
    assert "another direction than en to de" in simulate("own_corpus", *LANGS, *flags, status=2)


def test_no_other_recipe_takes_a_folder(tmp_path):
    assert "only own_corpus.sh" in simulate(
        "multi30k", "--finetune-from", T5, "--work", tmp_path, "--gpus", 0, status=2
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--finetune-from {t5} --systems ssru", "--systems does not apply"),
        ("--finetune-from {t5} --precision fp16", "overflows fp16"),
        ("--finetune-from {t5} --interpolate 2", "at most 1"),
        ("--finetune-from {empty}", "config.json"),
        ("--general x", "--general goes with --finetune-from"),
        ("--precision int8", "int8 is for training a model folder"),
    ],
)
def test_wrong_options_are_refused_before_anything_is_written(tmp_path, flags, message):
    words = [word.format(t5=T5, empty=tmp_path) for word in flags.split()]
    text = "--train", "a", "--valid", "b", "--gpus", 0, "--work", tmp_path / "work"
    assert message in simulate("own_corpus", *LANGS, *text, *words, status=2)
    assert not (tmp_path / "work").exists()
