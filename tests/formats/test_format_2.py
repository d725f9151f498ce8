"""The kept model folders of format 2 still open, and give what transformers gave."""

import pytest

from aan_plugin import Translator
from aan_plugin.formats.folder import Defaults, ModelFolder, Provenance
from tests.helpers import ROOT

FORMAT_2 = ROOT / "tests" / "format-2"
EXPECTED = [line.split("\t") for line in (FORMAT_2 / "expected.tsv").read_text("utf-8").splitlines()]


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
