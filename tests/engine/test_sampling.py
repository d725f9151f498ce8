"""Sampling, against the model's true distribution."""

import itertools
import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from fairseq.search import Sampling

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.sampling import mixed_seed, uniforms
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.spec import EOS, PAD, UNK, ModelSpec, StackSpec
from aan_plugin.errors import InputError, OptionError
from tests.engine.checks import SAMPLED, build_case, random_weights, rough_selector
from tests.helpers import kernel_names, make_kernels

VOCABULARY, LONGEST, SOURCE = 8, 3, [4, 6, 5, EOS]
_STACK = StackSpec(VOCABULARY, 1, 16, 16, 2)
SPEC = ModelSpec(_STACK, _STACK, "average", True, 0, "relu")
WEIGHTS = random_weights(SPEC, 3)
WEIGHTS["decoder.output_projection.weight"] /= 2

# Options, and what the request adds.
MODES = {
    "full": ({}, {}),
    "top-k": ({"sampling_topk": 3}, {}),
    "top-p": ({"sampling_topp": 0.6}, {}),
    "cold": ({"temperature": 0.6, "min_len": 0}, {}),
    "rules": ({"sampling_topp": 0.7, "unkpen": 1.0, "min_len": 2, "no_repeat_ngram_size": 1}, {}),
    "listed": ({"sampling_topk": 4}, {"shortlist": np.array([0, 1, 2, 3, 7, 5]), "prefix": [PAD, 7]}),
}


def engine_of(name, spec=SPEC, weights=WEIGHTS, precision="fp32", threads=1, **more):
    return Engine(spec, weights, kernels=make_kernels(name, precision, threads), **more)


@pytest.fixture(scope="module")
def next_lprobs():
    """By forced scoring, for every start of a translation."""
    starts = [start for n in range(LONGEST + 1) for start in itertools.product(range(VOCABULARY), repeat=n)]
    starts = [start for start in starts if EOS not in start and PAD not in start]
    targets = [[*start, token] for start in starts for token in range(VOCABULARY)]
    scores = engine_of("torch").score([SOURCE] * len(targets), targets)
    return dict(zip(starts, torch.tensor([row[-1] for row in scores]).view(-1, VOCABULARY), strict=True))


def true_distribution(next_lprobs, options, request, start=()):
    """Yields each translation with its probability and its sum. The rules go in fairseq's order."""
    lprobs, step, tokens = next_lprobs[start] / options.temperature, len(start), torch.arange(VOCABULARY)
    if request.shortlist is not None:
        lprobs[~np.isin(tokens, request.shortlist)] = -math.inf
    lprobs = lprobs.log_softmax(0)
    lprobs[PAD] = -math.inf
    lprobs[UNK] -= options.unkpen
    forced = EOS if step == LONGEST else request.prefix[step] if step < len(request.prefix) else None
    if forced not in (None, PAD):
        lprobs[tokens != forced] = -math.inf
    if forced is None and step < options.min_len:
        lprobs[EOS] = -math.inf
    if options.no_repeat_ngram_size == 1:
        lprobs[list(start)] = -math.inf
    if options.sampling_topp:
        search = Sampling.__new__(Sampling)
        search.sampling_topp = options.sampling_topp
        chances, kept = (x.flatten() for x in search._sample_topp(lprobs.clone()[None, None]))
    else:
        chances, kept = lprobs.exp().topk(options.sampling_topk or VOCABULARY)
    for chance, token in zip((chances / chances.sum()).tolist(), kept.tolist(), strict=True):
        if chance:
            rest = [((), 1, 0)] if token == EOS else true_distribution(next_lprobs, options, request, (*start, token))
            yield from (((token, *more), chance * later, lprobs[token].item() + total) for more, later, total in rest)


def surprise(counts, chances):
    """Pearson's chi-square, in standard deviations by Wilson and Hilferty. Rare outcomes are pooled."""
    n = counts.total()
    cells = [(counts[outcome], n * chance) for outcome, chance in chances.items() if n * chance >= 5]
    rest = n - sum(seen for seen, _ in cells), n - sum(expected for _, expected in cells)
    cells += [rest] * (rest[1] > 1)
    statistic, freedom = sum((seen - expected) ** 2 / expected for seen, expected in cells), len(cells) - 1
    assert freedom >= 5
    return ((statistic / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) / (2 / (9 * freedom)) ** 0.5


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kernels", dict.fromkeys(["torch", kernel_names()[-1]]))
def test_whole_translations_follow_the_true_distribution(next_lprobs, kernels, mode):
    options = SearchOptions(beam=1, nbest=100, lenpen=0, sampling=True, **MODES[mode][0])
    request = Request(SOURCE, LONGEST, **MODES[mode][1])
    found = engine_of(kernels).search([request._replace(seed=seed) for seed in range(40)], options)
    samples = [(tuple(sample.tokens.tolist()), sample.score) for own in found for sample in own]
    truth = list(true_distribution(next_lprobs, options, request))
    sums, counts = {tokens: total for tokens, _, total in truth}, Counter(tokens for tokens, _ in samples)

    assert counts.keys() <= sums.keys()
    np.testing.assert_allclose([score for _, score in samples], [sums[tokens] for tokens, _ in samples], atol=1e-3)
    assert abs(surprise(counts, {tokens: chance for tokens, chance, _ in truth})) < 3.5

    warmer = true_distribution(next_lprobs, replace(options, temperature=1.3 * options.temperature), request)
    assert surprise(counts, {tokens: chance for tokens, chance, _ in warmer}) > 3.5, "the test has no power"


@pytest.mark.parametrize("cut", [{}, {"sampling_topk": 700}, {"sampling_topk": 10**12}, {"sampling_topp": 0.95}])
@pytest.mark.parametrize("temperature", [0.02, 3.0])
def test_all_kernels_draw_alike_from_a_large_vocabulary(cut, temperature):
    spec, weights, requests, _ = build_case(SAMPLED[0], layers=1, max_len=4)
    options = SearchOptions(beam=1, nbest=8, sampling=True, temperature=temperature, no_repeat_ngram_size=1, **cut)
    expected, *others = (
        [sample.tokens.tolist() for own in engine_of(name, spec, weights).search(requests, options) for sample in own]
        for name in sorted(kernel_names(), key=lambda name: name != "torch")
    )
    for found in others:  # rounding may move a boundary across a random number
        assert sum(ours != theirs for ours, theirs in zip(found, expected, strict=True)) <= 1


@pytest.mark.parametrize("number", SAMPLED)
@pytest.mark.parametrize("kernels", kernel_names())
def test_samples_depend_on_the_seed_alone(kernels, number):
    spec, weights, requests, options = build_case(number, layers=1, max_len=5, prefixed=True)
    options, precision = replace(options, nbest=3), "fp32" if kernels == "torch" else "int8"

    def samples(requests, options, threads=1, batch_size=None):
        engine = engine_of(kernels, spec, weights, precision, threads, selector=rough_selector(spec, weights))
        return [[sample.tokens.tolist() for sample in own] for own in engine.search(requests, options, batch_size)]

    found = samples(requests, options)
    assert samples(requests[::-1], options, threads=3, batch_size=2)[::-1] == found
    assert samples(requests, replace(options, selects=True, threshold=0.0)) == found
    assert samples(requests, replace(options, nbest=1, rule="fairseq", scored=False)) == [own[:1] for own in found]
    assert samples([request._replace(seed=99) for request in requests], options) != found


@pytest.mark.parametrize("cut", [{"sampling_topk": 1}, {"sampling_topp": 1e-9}])
@pytest.mark.parametrize("kernels", kernel_names())
def test_the_narrowest_sampling_is_greedy_search(kernels, cut):
    spec, weights, requests, _ = build_case(0, layers=1, prefixed=True)
    engine = engine_of(kernels, spec, weights)
    greedy = engine.search(requests, SearchOptions(beam=1))
    sampled = engine.search(requests, SearchOptions(beam=1, sampling=True, **cut))
    assert [best.tokens.tolist() for (best,) in sampled] == [best.tokens.tolist() for (best,) in greedy]


@pytest.mark.parametrize("cut", [{}, {"sampling_topk": 2}, {"sampling_topp": 0.5}])
@pytest.mark.parametrize("kernels", kernel_names())
def test_nothing_is_drawn_from_nans_or_from_nothing(kernels, cut):
    options = SearchOptions(beam=1, sampling=True, **cut)
    overflowing = replace(options, temperature=1e-40)
    all_banned = replace(options, min_len=VOCABULARY, no_repeat_ngram_size=1)
    for own in (overflowing, all_banned):
        with pytest.raises(InputError, match="no hypothesis a finite score"):
            engine_of(kernels).search([Request(SOURCE, 20)], own)


def test_random_numbers_are_uniform_and_unrelated():
    numbers = uniforms([mixed_seed(1, line) for line in range(4000)], 8)
    assert numbers.dtype == np.float32 and numbers.min() >= 0 and numbers.max() < 1
    for first, second in ((numbers[:, 0], numbers[:, 1]), (numbers[::2, 5], numbers[1::2, 5])):
        cells = Counter(zip((8 * first).astype(int).tolist(), (8 * second).astype(int).tolist(), strict=True))
        assert abs(surprise(cells, dict.fromkeys(itertools.product(range(8), repeat=2), 1 / 64))) < 3.5


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"beam": 2}, "has no `beam`"),
        ({"nbest": 10**6}, "nbest"),
        ({"sampling_topk": 0}, "sampling_topk"),
        ({"sampling_topp": math.nan}, "sampling_topp"),
        ({"sampling_topk": 2, "sampling_topp": 0.5}, "exclude each other"),
        ({"sampling": False, "sampling_topp": 0.5}, "`sampling_topp` needs `sampling`"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(OptionError, match=complaint):
        SearchOptions(**{"beam": 1, "sampling": True, **options})
