"""Our search against fairseq's, on seeded random models and options."""

import random

import numpy as np
import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions
from aan_plugin.engine.spec import ACTIVATIONS, EOS, PAD
from aan_plugin.plugin.describe import describe
from tests.helpers import (
    assert_same_hypotheses,
    kernel_names,
    make_kernels,
    padded,
    random_model,
    random_sources,
    sample_of,
)

FAIRSEQ_ACTIVATIONS = [name for name in ACTIVATIONS if name != "swish"]
MIXERS = [
    {},
    {"aan_ffn": True},
    {"aan_gate": False},
    {"aan_gate": False, "aan_ffn": True},
    {"aan_mixer": "decay"},
    {"aan_mixer": "ssru"},
    {"arch": "transformer"},
    {"aan_mixer": "projected"},
]


def draw_model(seed):
    rng = random.Random(seed)
    switches = ("normalize_before", "learned_pos")
    options = {f"{side}_{name}": rng.random() < 0.5 for side in ("encoder", "decoder") for name in switches}
    rare = ("layernorm_embedding", "no_scale_embedding", "no_token_positional_embeddings", "no_decoder_final_norm")
    options |= {name: rng.random() < 0.25 for name in rare}
    options["dim"], options["heads"] = rng.choice([(24, 2), (21, 3), (64, 1), (10, 5)])
    if rng.random() < 0.3:
        options["encoder_embed_dim"] = 6 * options["heads"]
    activation = FAIRSEQ_ACTIVATIONS[seed % len(FAIRSEQ_ACTIVATIONS)]
    options |= {"activation_fn": activation, "target_size": rng.choice([17, 37, 600])}
    return random_model(seed, **options, **MIXERS[seed % len(MIXERS)])


def draw_options(seed):
    rng = random.Random(-seed)
    beam = rng.choice([1, 2, 4, 5, 7])
    return SearchOptions(
        beam=beam,
        nbest=beam,
        lenpen=rng.choice([0, 0.6, 1, 2, -0.5]),
        min_len=rng.choice([0, 1, 4]),
        unkpen=rng.choice([0, 1.5, -1]),
        temperature=rng.choice([1, 0.7, 1.8]),
        no_repeat_ngram_size=rng.choice([0, 0, 2, 3]),
    )


def fairseq_search(model, sources, options, max_len):
    generator = SequenceGenerator(
        [model],
        model.decoder.dictionary,
        beam_size=options.beam,
        max_len_b=max_len,
        min_len=options.min_len,
        len_penalty=options.lenpen,
        unk_penalty=options.unkpen,
        temperature=options.temperature,
        no_repeat_ngram_size=options.no_repeat_ngram_size,
    )
    return [
        [Hypothesis(h["tokens"].numpy(), h["score"].item(), h["positional_scores"].numpy(), False) for h in found]
        for found in generator.generate([model], sample_of(sources))
    ]


@pytest.mark.parametrize("seed", range(42))
def test_equals_fairseqs_search(seed):
    model, options, sources = draw_model(seed), draw_options(seed), random_sources(seed, 6)
    max_len = 4 + seed % 11
    expected = fairseq_search(model, sources, options, max_len)
    for name in kernel_names():
        engine = Engine(*describe(model), kernels=make_kernels(name))
        found = engine.search([Request(source, max_len) for source in sources], options, batch_size=1 + seed % 6)
        assert_same_hypotheses(found, expected)
        assert all(h.truncated == (len(h.tokens) == max_len + 1) for hypotheses in found for h in hypotheses)


@pytest.mark.parametrize("name", kernel_names())
def test_the_models_positions_cap_the_length(name):
    model, sources = random_model(0, max_target_positions=9, decoder_learned_pos=True), random_sources(0, 3)
    options = SearchOptions(beam=20, nbest=20, min_len=8)
    found = Engine(*describe(model), kernels=make_kernels(name)).search([Request(s, 50) for s in sources], options)
    assert_same_hypotheses(found, fairseq_search(model, sources, options, 50))


def next_lprobs(model, source, prefix):
    with torch.no_grad():
        logits = model(padded([source]), torch.tensor([len(source)]), torch.tensor([[EOS, *prefix]]))[0]
    return logits[0].log_softmax(-1)


def paper_search(model, source, beam, alpha, max_len):
    """The authors' search, as a plain loop."""
    live, kept = [(0.0, [])], []
    for step in range(max_len + 1):
        choices = [
            (total + lprob, [*prefix, token])
            for total, prefix in live
            for token, lprob in enumerate(next_lprobs(model, source, prefix)[-1].tolist())
            if token != PAD and (step > 0 if token == EOS else step < max_len)
        ]
        best = sorted(choices, reverse=True)[: 2 * beam]
        kept += [(total / ((6 + step) / 6) ** alpha, tokens) for total, tokens in best if tokens[-1] == EOS]
        kept = sorted(kept, reverse=True)[:beam]
        live = [choice for choice in best if choice[1][-1] != EOS][:beam]
        if not live or (len(kept) == beam and kept[-1][0] >= live[0][0] / ((6 + max_len) / 6) ** alpha):
            break
    return kept


@pytest.mark.parametrize("seed", range(4))
def test_the_papers_rule_equals_a_plain_loop(seed):
    model, sources = random_model(seed, target_size=11, layers=1), random_sources(seed, 2)
    alpha = [0.6, 2][seed % 2]
    expected = [paper_search(model, source, 3, alpha, 9) for source in sources]
    for name in kernel_names():
        engine = Engine(*describe(model), kernels=make_kernels(name))
        found = engine.search([Request(s, 9) for s in sources], SearchOptions(3, 3, alpha, rule="paper"))
        for ours, theirs in zip(found, expected, strict=True):
            assert [h.tokens.tolist() for h in ours] == [tokens for _, tokens in theirs]
            assert [h.score for h in ours] == pytest.approx([score for score, _ in theirs], abs=1e-4)


@pytest.mark.parametrize("seed", range(len(MIXERS)))
def test_scoring_equals_the_training_pass(seed):
    model, sources, targets = draw_model(seed), random_sources(seed, 5), random_sources(seed + 1, 5, 17)
    for name in kernel_names():
        found = Engine(*describe(model), kernels=make_kernels(name)).score(sources, targets, batch_size=3)
        for source, target, scores in zip(sources, targets, found, strict=True):
            expected = next_lprobs(model, source, target[:-1])[range(len(target)), target]
            np.testing.assert_allclose(scores, expected, atol=1e-3)
