import functools
import os
import sys

import numpy as np
import pytest
import torch

from aan_plugin import Translator
from aan_plugin.formats.folder import ModelFolder
from tests.conversion.importing import parity, seeded
from tests.conversion.importing.seeded import CASES, WORDS
from tests.helpers import ROOT, aan, kernel_names, make_kernels, spawn

_rng = np.random.default_rng(0)
TEXTS = [" ".join(_rng.choice(WORDS, length)) for length in (2, 1, 5, 11, 19)]


def generate(model, case, text, beam, max_len):
    """transformers' pieces after the forced ones, and their scores. It is told to search as fairseq does."""
    pieces = case.target_pieces or case.pieces
    source = torch.tensor([[case.pieces.index(piece) for piece in case.source.format(text).split()]])
    start, *forced = opening = [pieces.index(piece) for piece in case.opening.split()]
    pad, eos = pieces.index("<pad>"), pieces.index("</s>")

    def end_at_the_limit(ids, scores):
        is_last = ids.shape[1] == len(opening) + max_len
        return scores.masked_fill(torch.arange(len(pieces)) != eos, -torch.inf) if is_last else scores

    (ids,) = model.generate(
        source,
        num_beams=beam,
        early_stopping=beam > 1,
        decoder_start_token_id=start,
        forced_bos_token_id=forced[0] if forced else None,
        forced_eos_token_id=None,
        bad_words_ids=[[pad]],
        min_length=len(opening) + 1,
        max_length=len(opening) + max_len + 1,
        logits_processor=[end_at_the_limit],
    )
    with torch.no_grad():
        logits = model(source, decoder_input_ids=ids[None, :-1], use_cache=False).logits[0]
    scores = logits.log_softmax(-1).gather(1, ids[1:, None])[len(forced) :, 0]
    return [pieces[row] for row in ids[len(opening) :]], scores.tolist()


def search(model, name, texts, beam, max_len):
    pieces, scores = zip(*(generate(model, CASES[name], text, beam, max_len) for text in texts), strict=True)
    return {"texts": texts, "beam": beam, "max_len": max_len, "pieces": pieces, "scores": scores}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """`imported(name)` is transformers' model, our folder, and transformers' greedy and beam search."""

    @functools.cache
    def make(name):
        model, folder = seeded.build(name), tmp_path_factory.mktemp(name)
        saved = seeded.save(model, name, folder / "saved")
        assert aan("import", saved, "-s", "en", "-t", "de", "-o", folder / "model") == 0
        if CASES[name].model_type == "marian":  # Marian itself has no padding piece
            model.final_logits_bias[0, (CASES[name].target_pieces or CASES[name].pieces).index("<pad>")] = -1e9
        return model, folder / "model", [search(model, name, TEXTS, beam, 11) for beam in (1, 3)]

    return make


@pytest.mark.parametrize("kernels", kernel_names())
@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_scores_and_searches_equal_transformers(imported, name, kernels):
    _, folder, searches = imported(name)
    greedy, beam = (found["pieces"] for found in searches)
    assert greedy != beam and len({tuple(pieces) for pieces in beam}) > 2, "the model is too dull to prove anything"
    assert len({len(pieces) for pieces in greedy + beam}) > 1
    parity.check(folder, searches, make_kernels(kernels))


@pytest.mark.slow
def test_the_triton_kernels_equal_transformers(imported, tmp_path):
    pytest.importorskip("triton")
    for name in ("marian", "m2m100", "mbart", "fsmt", "madlad"):
        model, folder, _ = imported(name)
        searches = [search(model, name, TEXTS[:1], 2, 1)]
        seeded.write_json(tmp_path / name, {"path": str(folder), "searches": searches})
    environment = {**os.environ, "TRITON_INTERPRET": "1"}
    spawn(sys.executable, "-m", "tests.conversion.importing.parity", *tmp_path.iterdir(), cwd=ROOT, env=environment)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"marian-separate"}))
def test_a_translator_scores_text_as_transformers_does(imported, name):
    _, folder, (greedy, _) = imported(name)
    plain = [i for i, pieces in enumerate(greedy["pieces"]) if set(pieces[:-1]) <= set(WORDS)]
    assert plain
    sources, outputs = [TEXTS[i] for i in plain], [" ".join(greedy["pieces"][i][:-1]) for i in plain]
    scores = Translator.load(folder, "cpu", "fp32").score(sources, outputs)
    np.testing.assert_allclose(scores, [np.mean(greedy["scores"][i]) for i in plain], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "tables"), [("marian", 1), ("marian-separate", 2), ("bart", 1), ("fsmt", 3), ("t5", 1), ("madlad", 2)]
)
def test_tied_tables_are_stored_once(imported, name, tables):
    assert len(ModelFolder.open(imported(name)[1]).tied) == 3 - tables


def test_t5_is_kept_from_fp16(imported):
    assert [ModelFolder.open(imported(name)[1]).spec.fits_fp16 for name in ("t5", "bart")] == [False, True]
