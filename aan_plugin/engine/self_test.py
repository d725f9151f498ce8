"""Tries a set of kernels against another, by whole searches with small random models.

Together the cases launch every Triton kernel and take each of its compile-time branches; tests/engine/compiling.py
fails if they do not. They share their sizes, so that few variants are compiled.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aan_plugin.engine.batch import BatchKey, Job
from aan_plugin.engine.buffers import BufferKind
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.sampling import mixed_seed
from aan_plugin.engine.scheduler import Scheduler
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.selector import Selector
from aan_plugin.engine.sizing import room
from aan_plugin.engine.spec import ACTIVATIONS, EOS, UNK, ModelSpec, StackSpec
from aan_plugin.engine.weights import Weights
from aan_plugin.engine.workspace import SearchWorkspace, Sentence


class SelfTestCase(NamedTuple):
    """With the weights that ``seed`` gives, four times bf16's rounding error turns no choice in the search."""

    spec: ModelSpec
    options: SearchOptions
    requests: list[Request]
    seed: int


_STACK = StackSpec(vocabulary=40, layers=1, dim=32, ffn_dim=48, heads=2)
_RELATIVE = replace(_STACK, pre_norm=True, final_norm=True, positions="none", relative_distance=2)
_AVERAGE = ModelSpec(_STACK, _STACK, "average")
_TRANSFORMER = ModelSpec(_STACK, _STACK, "attention", gate=False)
_SSRU = ModelSpec(_STACK, _STACK, "ssru", gate=False)
_PROJECTED = ModelSpec(_STACK, _STACK, "projected", gate=False, output_bias=True, lag=True)
_T5 = ModelSpec(_RELATIVE, _RELATIVE, "attention", gate=False, gated_ffn=True, rms_norm=True, output_bias=True)

_PLAIN, _SHORT = Request([9, 31, 5, 17, 22, EOS], max_len=3), Request([12, EOS], max_len=2)
_LISTED = _PLAIN._replace(shortlist=np.r_[:4, 39:7:-2])
_SAMPLING = SearchOptions(beam=1, sampling=True)
CASES = (
    SelfTestCase(_AVERAGE, SearchOptions(beam=2, selects=True), [_PLAIN, _SHORT], 0),
    SelfTestCase(_TRANSFORMER, SearchOptions(beam=2, no_repeat_ngram_size=2), [_LISTED], 8),
    SelfTestCase(
        _T5, SearchOptions(beam=2, free_prefix=True, threshold=3.0, recombine=2), [_LISTED._replace(prefix=[11])], 0
    ),
    SelfTestCase(_PROJECTED, SearchOptions(beam=2, selects=True, rule="paper"), [_SHORT], 0),
    SelfTestCase(_SSRU, _SAMPLING, [_SHORT], 0),
    SelfTestCase(_SSRU, replace(_SAMPLING, sampling_topk=3, no_repeat_ngram_size=2), [_PLAIN], 13),
    SelfTestCase(_SSRU, replace(_SAMPLING, sampling_topp=0.6, no_repeat_ngram_size=2), [_LISTED], 33),
)
_TOLERANCES = {"fp32": 0.03, "fp16": 0.03, "bf16": 0.2}  # of a log-probability; fp32's allows for TF32 products


def disagreement(kernels: Kernels, reference: Kernels) -> str | None:
    """How the two differ, if by more than rounding. The passes are recorded and replayed, as in any search."""
    tolerance = _TOLERANCES[kernels.precision]
    for case in CASES:
        for found, expected in zip(_search(case, kernels), _search(case, reference), strict=True):
            if found.tokens.tolist() != expected.tokens.tolist():
                return f"the tokens {found.tokens.tolist()} in place of {expected.tokens.tolist()}"
            error = np.abs(found.token_scores - expected.token_scores).max()
            if not error <= tolerance:
                return f"a log-probability that is off by {error:.2f}"
    for activation in ACTIVATIONS:
        error = np.abs(gated_values(kernels, activation) - gated_values(reference, activation)).max()
        if not error <= tolerance:
            return f"a gated {activation} that is off by {error:.2f}"
    return None


def gated_values(kernels: Kernels, activation: str) -> np.ndarray:
    """Each activation is a branch of ``gate``, and one call tries it for less than a model would."""
    width = 2 * _STACK.ffn_dim
    with kernels.session():
        halves, result = kernels.zeros(BufferKind.ACTIVATIONS, 1, width), kernels.zeros(BufferKind.FP32, 1, width)
        halves[:] = kernels.upload(2 * np.sin(np.arange(width, dtype=np.float32)))
        kernels.gate(halves, activation)
        result[:] = halves
        return kernels.download(result)


def random_model(case: SelfTestCase) -> tuple[dict[str, np.ndarray], Selector]:
    """The selector has full rank, and picks a quarter of the pieces."""
    rng = np.random.RandomState(case.seed)  # unlike a Generator's, its numbers are the same in every numpy
    weights = {}
    for name, shape in sorted(case.spec.shapes().items()):
        if len(shape) == 2:
            values = rng.normal(0, 1 if "embed_tokens" in name else shape[1] ** -0.5, shape)
        else:
            values = rng.normal(1 if name.endswith("norm.weight") else 0, 1 if "relative" in name else 0.2, shape)
        weights[name] = values.astype(np.float32)
    output = weights["decoder.output_projection.weight"]
    output *= 2
    pieces, dim = output.shape
    mean, bias = np.zeros(dim, np.float32), np.zeros(pieces, np.float32)
    return weights, Selector(mean, np.eye(dim, dtype=np.float32), output, bias, most=pieces // 4, margin=20.0)


def _search(case: SelfTestCase, kernels: Kernels) -> list[Hypothesis]:
    tensors, selector = random_model(case)
    with kernels.session():
        weights = Weights(case.spec, tensors, kernels, selector)
    scheduler = Scheduler(kernels, weights)
    if case is CASES[0]:
        # Recording a pass also runs it, which would hide a replay that does nothing. So other sentences record first.
        _run(scheduler, [Request([UNK] * len(request.source), max_len=1) for request in case.requests], case.options)
    return _run(scheduler, case.requests, case.options)


def _run(scheduler: Scheduler, requests: list[Request], options: SearchOptions) -> list[Hypothesis]:
    """Each request's best hypothesis. They go in one batch, and all fit the smallest workspace."""
    sentences = [
        Sentence(request.source, request.max_len, request.shortlist, request.prefix, seed=mixed_seed(request.seed, 0))
        for request in requests
    ]
    shortlist = 0 if requests[0].shortlist is None else len(requests[0].shortlist)
    key = BatchKey(SearchWorkspace, options, shortlist, long_source=0, long_output=0, most_slots=None)
    need = Shape(len(sentences), source=room(1), positions=room(1), shortlist=shortlist, limit=room(1))
    job = Job(key, sentences, need, len(sentences), None)
    scheduler.run(job)
    if job.error is not None:
        raise job.error
    return [job.results[number][0] for number in range(len(sentences))]
