"""Tries a set of kernels against another, by whole searches with two small random models."""

import numpy as np

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions
from aan_plugin.engine.spec import EOS, UNK, ModelSpec, StackSpec

_STACK = StackSpec(vocabulary=40, layers=1, dim=32, ffn_dim=48, heads=2)
_MODELS = ModelSpec(_STACK, _STACK, "average"), ModelSpec(_STACK, _STACK, "attention", gate=False)
_REQUESTS = Request([9, 31, 5, 17, 22, EOS], max_len=3), Request([12, EOS], max_len=2)
_SEED = 77  # with it, four times bf16's rounding error turns no choice in these searches
_TOLERANCES = {"fp32": 0.03, "fp16": 0.03, "bf16": 0.2}  # of a log-probability; fp32's allows for TF32 products


def disagreement(kernels: Kernels, reference: Kernels) -> str | None:
    """How the two differ, if by more than rounding. The passes are recorded and replayed, as in any search."""
    for spec in _MODELS:
        weights = _random_weights(spec)
        for found, expected in zip(_search(spec, weights, kernels), _search(spec, weights, reference), strict=True):
            if found.tokens.tolist() != expected.tokens.tolist():
                return f"the tokens {found.tokens.tolist()} in place of {expected.tokens.tolist()}"
            error = np.abs(found.token_scores - expected.token_scores).max()
            if not error <= _TOLERANCES[kernels.precision]:
                return f"a log-probability that is off by {error:.2f}"
    return None


def _search(spec: ModelSpec, weights: dict[str, np.ndarray], kernels: Kernels) -> list[Hypothesis]:
    engine, options = Engine(spec, weights, kernels=kernels), SearchOptions(beam=2)
    # Recording a pass also runs it, which would hide a replay that does nothing. So other sentences do the recording.
    engine.search([Request([UNK] * len(request.source), max_len=1) for request in _REQUESTS], options)
    return [best for (best,) in engine.search(_REQUESTS, options)]


def _random_weights(spec: ModelSpec) -> dict[str, np.ndarray]:
    rng = np.random.RandomState(_SEED)  # unlike a Generator's, its numbers are the same in every numpy
    weights = {}
    for name, shape in sorted(spec.shapes().items()):
        if len(shape) == 2:
            values = rng.normal(0, 1 if "embed_tokens" in name else shape[1] ** -0.5, shape)
        else:
            values = rng.normal(1 if name.endswith("norm.weight") else 0, 0.2, shape)
        weights[name] = values.astype(np.float32)
    weights["decoder.output_projection.weight"] *= 2
    return weights
