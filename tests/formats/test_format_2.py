"""What was stored in format 2 still opens, and gives what it gave."""

import pytest

from aan_plugin import Translator
from aan_plugin.formats.folder import Defaults, ModelFolder, Provenance
from tests.helpers import ROOT, aan, fairseq, hypotheses_in

FORMAT_2 = ROOT / "tests" / "format-2"
EXPECTED = [line.split("\t") for line in (FORMAT_2 / "expected.tsv").read_text("utf-8").splitlines()]
TRAINED = [line.split("\t") for line in (FORMAT_2 / "trained.tsv").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("name", ["t5", "mbart50"])
def test_it_translates_and_scores_as_it_did(name):
    translator = Translator.load(FORMAT_2 / name, "cpu", "fp32")
    rows = [row[1:] for row in EXPECTED if row[0] == name]
    assert len(rows) == 4
    for target, source, output, other, score in rows:
        assert translator.translate([source], target=target, split="none", carry=False) == [output]
        assert translator.score([source], [other], target=target) == [pytest.approx(float(score), abs=1e-3)]


def test_its_direction_defaults_and_origin_are_read():
    folder = ModelFolder.open(FORMAT_2 / "mbart50")
    assert folder.directions.choose() == ("en_XX", "de_DE")
    assert folder.defaults == Defaults(beam=3, lenpen=0.8, no_repeat_ngram_size=2, min_len=3, max_len=37)
    assert folder.origin == Provenance("seeded-mbart50", "mit")


def assert_translates(model, column, **options):
    found = Translator.load(model, "cpu", "fp32").nbest([row[0] for row in TRAINED], 1, carry=False, **options)
    assert [best.text for (best,) in found] == [row[column] for row in TRAINED]
    assert [best.score for (best,) in found] == pytest.approx([float(row[column + 1]) for row in TRAINED], abs=1e-3)


def test_a_calibrated_folder_keeps_its_selector(monkeypatch):
    monkeypatch.setattr("aan_plugin.engine.fast.THRESHOLD", 1.0)  # with which the expected text was made
    assert_translates(FORMAT_2 / "calibrated", 3, fast=True)


@pytest.mark.slow
def test_the_checkpoint_exports_and_decodes_its_data(tmp_path):
    checkpoint, data = FORMAT_2 / "checkpoint.pt", FORMAT_2 / "data"
    assert aan("export", checkpoint, "--data", data, "-o", tmp_path / "model") == 0
    assert_translates(tmp_path / "model", 1)
    flags = "--gen-subset", "valid", "--beam", 4, "--post-process", "sentencepiece"
    found = sorted(hypotheses_in(fairseq("generate", data, "--path", checkpoint, *flags)))
    assert [text for _, _, text in found[: len(TRAINED)]] == [row[1] for row in TRAINED]
