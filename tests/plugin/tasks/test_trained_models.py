"""Two models that have learnt the synthetic corpus: the stored AAN, and a Transformer that is trained here."""

import pytest
import sacrebleu

from aan_plugin import Translator
from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import FORMAT_1, aan, assert_same_output, fairseq, train, write_pairs

pytestmark = pytest.mark.slow

PAIRS = generate(2220, seed=7)
SPLITS = {"train": PAIRS[:2000], "valid": PAIRS[2000:2020], "test": PAIRS[2020:]}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A data folder with the stored model's vocabulary."""
    folder = tmp_path_factory.mktemp("synthetic")
    splits = [word for name, part in SPLITS.items() for word in (f"--{name}", write_pairs(folder / name, part))]
    like = "--like", FORMAT_1 / "data", "--workers", 1
    assert aan("prepare", "-s", "en", "-t", "de", *splits, *like, "-o", folder / "data") == 0
    return folder / "data"


@pytest.fixture(scope="module", params=["aan", "transformer"])
def trained(request, corpus, tmp_path_factory):
    if request.param == "aan":
        return FORMAT_1 / "checkpoint.pt"
    sizes = "--encoder-embed-dim", 32, "--decoder-layers", 1, "--encoder-attention-heads", 4
    model = *sizes, "--decoder-attention-heads", 4, "--encoder-normalize-before", "--decoder-normalize-before"
    schedule = "--lr", 0.01, "--dropout", 0, "--disable-validation"
    return train(corpus, tmp_path_factory.mktemp("transformer"), *model, *schedule, arch="transformer", updates=400)


def test_the_engine_gives_fairseqs_output(corpus, trained):
    ours, stock = (
        fairseq("generate", corpus, "--path", trained, "--task", task, "--beam", 4, "--batch-size", 64)
        for task in ("aan_translation", "translation")
    )
    assert_same_output(ours, stock, len(SPLITS["test"]))


def test_int8_and_a_shortlist_lose_under_a_bleu_point(corpus, trained, tmp_path):
    assert aan("export", trained, "--data", corpus, "--shortlist", "-o", tmp_path / "model") == 0
    sources, references = zip(*SPLITS["test"], strict=True)

    def bleu(precision, shortlist):
        translator = Translator.load(tmp_path / "model", device="cpu", precision=precision)
        return sacrebleu.corpus_bleu(translator.translate(list(sources), shortlist=shortlist), [references]).score

    exact = bleu("fp32", False)
    assert exact > 80
    assert bleu("int8", False) > exact - 1
    assert bleu("fp32", 128) > exact - 1
