"""The two trained Multi30k models, on all 1,000 test sentences."""

import math
import re

import pytest
import sentencepiece

from aan_plugin import Translator
from aan_plugin.text.lines import read_lines
from aan_plugin.text.scoring import score
from tests.helpers import aan, fairseq


@pytest.fixture(scope="module", params=["aan-tiny", "transformer-tiny"])
def prepared(request, shared, shared_checkpoint, tmp_path_factory):
    model, text, data = shared_checkpoint(request.param), shared / "data" / "multi30k", tmp_path_factory.mktemp("m30k")
    splits = "--train", text / "train", "--valid", text / "val", "--test", text / "test_2016_flickr"
    assert aan("prepare", "-s", "en", "-t", "de", *splits, "--like", model, "--workers", 1, "-o", data) == 0
    return request.param, model / "checkpoint.pt", data


@pytest.mark.parametrize("task", ["translation", "aan_translation"])
def test_fp32_reproduces_the_expected_output(shared, prepared, task):
    name, checkpoint, data = prepared
    log = fairseq("generate", data, "--path", checkpoint, "--task", task, "--beam", 4, "--batch-size", 64)
    found = sorted((int(n), float(s), text) for n, s, text in re.findall(r"^H-(\d+)\t(\S+)\t(.*)$", log, re.M))
    expected = [line.split("\t") for line in (shared / "models" / name / "expected.tsv").read_text().splitlines()]
    assert len(found) == len(expected) == 1000
    assert [row[1] * math.log(2) for row in found] == pytest.approx([float(row[0]) for row in expected], abs=1e-3)
    assert sum(ours[2] != theirs[1] for ours, theirs in zip(found, expected, strict=True)) <= 2  # near-ties


def test_int8_and_a_shortlist_of_500_lose_at_most_a_fifth_of_a_bleu_point(shared, prepared, tmp_path):
    name, checkpoint, data = prepared
    assert aan("export", checkpoint, "--data", data, "--shortlist", "-o", tmp_path / "model") == 0
    sources, references = (read_lines(data / f"test.{lang}") for lang in ("en", "de"))
    pieces = [
        row.split("\t")[1].split() for row in (shared / "models" / name / "expected.tsv").read_text().splitlines()
    ]
    exact = sentencepiece.SentencePieceProcessor(model_file=str(data / "spm.model")).decode(pieces)
    baseline = score(exact, references, "de")["sacrebleu"]
    for precision, shortlist in (("int8", False), ("fp32", 500)):
        found = Translator.load(tmp_path / "model", "cpu", precision).translate(sources, shortlist=shortlist)
        assert score(found, references, "de")["sacrebleu"] >= baseline - 0.2
