"""Forced target prefixes, against fairseq's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator

from aan_plugin import InputError
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions
from aan_plugin.engine.spec import BOS, EOS, PAD, UNK
from aan_plugin.plugin.describe import describe
from tests.engine.checks import build_case
from tests.engine.test_search_parity import draw_model, draw_options
from tests.helpers import assert_same_hypotheses, kernel_names, make_kernels, padded, random_sources, sample_of


@pytest.mark.parametrize("seed", range(14))
def test_prefixes_equal_fairseqs(seed):
    model, options = draw_model(seed), replace(draw_options(seed), no_repeat_ngram_size=0)
    words, max_len, sources = model.decoder.dictionary, 5 + seed % 4, random_sources(seed, 6)
    ordinary = np.random.default_rng(seed).integers(UNK + 1, len(words), 4).tolist()
    prefixes = [ordinary, ordinary[:2], [], [BOS, UNK], [ordinary[3], EOS], [len(words) - 1]]
    prefix_tokens = padded(prefixes, left=False).long()
    settings = {"len_penalty": options.lenpen, "unk_penalty": options.unkpen, "temperature": options.temperature}
    generator = SequenceGenerator([model], words, options.beam, max_len_b=max_len, min_len=options.min_len, **settings)
    with torch.no_grad():
        theirs = generator.generate([model], sample_of(sources), prefix_tokens=prefix_tokens)
    expected = [
        [Hypothesis(h["tokens"].numpy(), h["score"].item(), h["positional_scores"].numpy(), False) for h in found]
        for found in theirs
    ]
    # fairseq pads its lists with copies of a hypothesis that the prefix has ended.
    expected = [[*{h.tokens.tobytes(): h for h in found}.values()] for found in expected]
    requests = [Request(s, max_len, prefix=ids) for s, ids in zip(sources, prefix_tokens.tolist(), strict=True)]
    for name in kernel_names():
        found = Engine(*describe(model), kernels=make_kernels(name)).search(requests, options, 1 + seed % 4)
        assert_same_hypotheses(found, expected)
        assert not found[4][0].truncated


@pytest.mark.parametrize("name", kernel_names())
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_prefix_holds_with_a_shortlist_and_against_ngram_blocking_and_leaves_no_trace(name, precision):
    spec, weights, requests, options = build_case(3)  # it bans every repeated token
    engine = Engine(spec, weights, kernels=make_kernels(name, precision))
    before = engine.search(requests, options)
    forced = [request._replace(prefix=[request.shortlist[-1]] * 3) for request in requests]
    for request, found in zip(forced, engine.search(forced, options), strict=True):
        assert [h.tokens[:3].tolist() for h in found] == [request.prefix] * options.beam
    assert_same_hypotheses(engine.search(requests, options), before)


@pytest.mark.parametrize("name", kernel_names())
def test_a_prefix_may_end_at_once_or_fill_the_length_limit(name):
    """fairseq fails an assertion on both."""
    engine = Engine(*build_case(0)[:2], kernels=make_kernels(name))
    requests = [Request([5, EOS], 3, prefix=prefix) for prefix in ([EOS], [9, 8, 7, 6, 5])]
    (empty,), (full,) = engine.search(requests, SearchOptions(4, 4))
    assert (empty.tokens.tolist(), empty.truncated) == ([EOS], False)
    assert (full.tokens.tolist(), full.truncated) == ([9, 8, 7, EOS], True)
    np.testing.assert_allclose(full.token_scores, engine.score([[5, EOS]], [full.tokens])[0], atol=1e-4)


@pytest.mark.parametrize(("prefix", "shortlist"), [([5000], None), ([-1], None), ([9], np.arange(8))])
def test_a_prefix_that_the_model_cannot_write_is_refused(prefix, shortlist):
    requests = [Request([EOS], 5, shortlist, [PAD]), Request([EOS], 5, shortlist, prefix)]
    with pytest.raises(InputError, match="prefix 2"):
        Engine(*build_case(0)[:2]).search(requests, SearchOptions())
