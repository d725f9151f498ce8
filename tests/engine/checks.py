"""Compares a set of kernels with the torch reference, call by call and end to end.

`python -m tests.engine.checks triton|LIBRARY` runs the checks that need a process of their own.
"""

import functools
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import torch

from aan_plugin.engine.buffers import BufferKind
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.kernels import int8
from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.kernels.torch_common import ACTIVATE
from aan_plugin.engine.rounding import Grid, Int4Layer
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.selector import Selector
from aan_plugin.engine.self_test import disagreement
from aan_plugin.engine.spec import ACTIVATIONS, EOS, LayerWidths, ModelSpec, StackSpec
from tests.engine.differential import COMPARED, INT8_PRODUCTS, Differential
from tests.helpers import CPU, assert_same_hypotheses, random_sources

# mixer, gate, mixer FFN, width, heads, vocabulary, beam, further options, shortlist size
CASES = [
    ("average", True, 0, 64, 2, 1100, 4, {}, 0),
    ("attention", False, 0, 21, 3, 37, 1, {"no_repeat_ngram_size": 2}, 0),
    ("ssru", False, 0, 10, 5, 131, 3, {"rule": "paper", "lenpen": 0.6, "unkpen": -1.0}, 45),
    ("decay", True, 13, 33, 1, 530, 5, {"temperature": 0.7, "min_len": 3, "no_repeat_ngram_size": 1}, 517),
    ("average", False, 7, 18, 2, 23, 20, {}, 0),
    ("attention", False, 0, 128, 2, 64, 2, {"no_repeat_ngram_size": 3, "min_len": 0}, 0),
    ("attention", False, 0, 21, 3, 70, 3, {"free_prefix": True, "threshold": 1.5, "recombine": 2}, 41),
    ("ssru", False, 0, 24, 2, 2100, 3, {"selects": True, "threshold": 2.0, "recombine": 1, "temperature": 0.8}, 0),
    ("ssru", False, 0, 64, 2, 2300, 1, {"sampling": True, "temperature": 1.3, "unkpen": -6.0, "rule": "paper"}, 0),
    ("average", True, 0, 64, 2, 300, 1, {"sampling": True, "sampling_topk": 5, "no_repeat_ngram_size": 1}, 131),
    ("attention", False, 0, 64, 2, 2300, 1, {"sampling": True, "sampling_topp": 0.8, "min_len": 2}, 0),
    ("projected", False, 0, 21, 3, 53, 3, {}, 0),
    ("attention", False, 0, 24, 4, 37, 2, {}, 0),
]
SAMPLED = 8, 9, 10
WITH_SELECTOR = 7
T5_LIKE = 6  # this case has all that imported models add
STUDENT = 11  # and this one is such a model with a mixer
PRUNED = 12


def random_weights(spec, seed=0):
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, shape in spec.shapes().items():
        noise = torch.randn(shape, generator=generator)
        weights[name] = (
            noise / shape[1] ** 0.5 if len(shape) == 2 else 0.2 * noise + ("norm" in name and "weight" in name)
        )
    weights["decoder.output_projection.weight"] *= 2
    weights["decoder.output_projection.weight"][EOS] *= 2
    return weights


def rough_selector(spec, weights, most=20, margin=2.5):
    """Half the output matrix's singular vectors."""
    left, sizes, right = np.linalg.svd(weights["decoder.output_projection.weight"].numpy(), full_matrices=False)
    rank, rng = len(sizes) // 2, np.random.default_rng(0)
    mean, bias = (rng.normal(0, 0.1, size).astype(np.float32) for size in (spec.decoder.dim, spec.decoder.vocabulary))
    return Selector(mean, right[:rank], left[:, :rank] * sizes[:rank], bias, most, margin)


def t5_student(stack, mixer, attention_dim, gate=False):
    """A decoder with no self-attention has no use for T5's relative bias, and learns its positions."""
    stack = replace(stack, attention_dim=attention_dim, pre_norm=True, final_norm=True)
    encoder, decoder = replace(stack, relative_distance=2, positions="none"), replace(stack, positions="learned")
    return ModelSpec(encoder, decoder, mixer, gate, rms_norm=True, lag=mixer == "projected")


def build_case(number, sentences=5, layers=2, longest=40, max_len=9, prefixed=False):
    mixer, gate, inner, dim, heads, vocabulary, beam, options, size = CASES[number]
    odd = bool(number % 2)
    stack = StackSpec(vocabulary, layers, dim, dim + 7, heads, embed_scale=2.0, embed_norm=odd, pre_norm=odd)
    spec = ModelSpec(stack, stack, mixer, gate, inner, ACTIVATIONS[(number + 1) % len(ACTIVATIONS)])
    if number == T5_LIKE:
        stack = replace(stack, attention_dim=27, relative_distance=2, positions="none")
        added = {"gated_ffn": True, "rms_norm": True, "norm_epsilon": 0.01, "output_bias": True}
        spec = ModelSpec(stack, stack, mixer, gate, inner, "swish", **added)
    if number == STUDENT:
        spec = t5_student(stack, mixer, 51)
    if number == PRUNED:
        stack = replace(stack, layers=2, relative_distance=2)
        encoder = replace(stack, widths=(LayerWidths((), 0, 13), LayerWidths((1, 3), 0, 0)))
        decoder = replace(stack, widths=(LayerWidths((2,), 0, 8), LayerWidths((0, 1, 3), 3, 0)))
        spec = ModelSpec(encoder, decoder, mixer, gate, gated_ffn=True)
    rng = np.random.default_rng(number)
    sources = [[5] * longest + [EOS], [EOS], *random_sources(number, sentences, vocabulary, longest)][:sentences]
    lists = [np.r_[:4, 4 + rng.permutation(vocabulary - 4)[: size - 4]] if size else None for _ in sources]
    requests = [
        Request(source, max_len - i % 3, ids, seed=i)
        for i, (source, ids) in enumerate(zip(sources, lists, strict=True))
    ]
    if prefixed:  # every other sentence, so that slots pass from one kind to the other
        for i, request in list(enumerate(requests))[::2]:
            prefix = rng.choice(vocabulary if request.shortlist is None else request.shortlist, 2 + i // 2)
            requests[i] = request._replace(prefix=prefix.tolist())
    return spec, random_weights(spec, number), requests, SearchOptions(beam, beam, **options)


def check_case(kernels, number, seen=None, **sizes):
    """With `seen`, each call is compared too, and the kernels' names are added to it."""
    spec, weights, requests, options = build_case(number, prefixed=number != 4, **sizes)
    selector = rough_selector(spec, weights)
    exact = Engine(spec, weights, kernels=TorchKernels(CPU, "fp32"), selector=selector)
    expected = exact.search(requests, options)
    if seen is not None:
        kernels.__class__ = type("Checked", (Differential, type(kernels)), {"seen": seen, "twins": {}})
    engine = Engine(spec, weights, kernels=kernels, selector=selector)
    assert_same_hypotheses(engine.search(requests, options, batch_size=3), expected)
    pair = [requests[0].source], [[7, EOS]]
    np.testing.assert_allclose(engine.score(*pair), exact.score(*pair), atol=1e-3)


def product(kernels, x, weight, bias=None, activation="linear"):
    """Takes and returns torch tensors. Both operands are column slices, and nothing beside the result may change."""
    wide_x = kernels.upload(torch.cat([x, torch.ones(len(x), 3)], 1).numpy())
    wide_out = kernels.zeros(BufferKind.FP32, len(x), len(weight) + 2)
    wide_out[:] = 7
    matrix = kernels.pack(weight.numpy(), None if bias is None else bias.numpy())
    kernels.linear(wide_out[:, :-2], wide_x[:, :-3], matrix, activation)
    assert (wide_out[:, -2:] == 7).all()
    return torch.from_numpy(kernels.download(wide_out)[:, :-2])


def check_rounded(kernels, number, tolerance, **sizes):
    """In low precision the search may go another way, so its scores are compared with fp32's for its own tokens."""
    spec, weights, requests, options = build_case(number, **sizes)
    requests = [request._replace(shortlist=None) for request in requests]
    found = Engine(spec, weights, kernels=kernels).search(requests, SearchOptions(options.beam))
    exact = Engine(spec, weights, kernels=TorchKernels(CPU, "fp32"))
    expected = exact.score([request.source for request in requests], [best.tokens for (best,) in found])
    errors = np.abs(np.concatenate([best.token_scores for (best,) in found]) - np.concatenate(expected))
    assert 0 < errors.mean() < tolerance, errors


def check_products(kernels):
    torch.manual_seed(0)
    sizes = [(1, 1, 1), (3, 5, 17), (7, 33, 31), (8, 64, 32), (13, 100, 49), (150, 2100, 20), (6, 515, 9), (2, 9, 70)]
    for number, (rows, inputs, outputs) in enumerate(sizes):
        x, weight, bias = torch.randn(rows, inputs), torch.randn(outputs, inputs), torch.randn(outputs)
        x[0], x[0, 0], weight[0], weight[-1] = 3, -3, 1, -1
        activation = ACTIVATIONS[number % len(ACTIVATIONS)]
        out = product(kernels, x, weight, bias, activation)
        plain = x @ weight.T + bias
        typical = x.norm(dim=1)[:, None] * weight.norm(dim=1) / inputs**0.5  # the size of a product of such rows
        error = 0.1 * typical + 0.03 * plain.abs() if kernels.precision == "int8" else 1e-5 * (inputs + 9)
        if activation == "relu_squared":
            error = error * (2 * plain.abs() + error)
        assert ((out - ACTIVATE[activation](plain)).abs() <= error).all(), (rows, inputs, outputs)


def check_sparse_products(kernels):
    """Rows of every density give the product, to the same bits in any company."""
    rng = np.random.default_rng(0)
    for inputs, outputs in ((5, 3), (100, 129), (515, 300)):
        weight, bias = (rng.normal(size=shape).astype(np.float32) for shape in ((outputs, inputs), outputs))
        densities = rng.permutation([0, 0.01, 0.05, 0.1, 0.2, 0.24, 0.26, 0.5, 1] * 3)[:, None]
        x = (rng.normal(size=(27, inputs)) * (rng.random((27, inputs)) < densities)).astype(np.float32)
        x[3:] = np.abs(x[3:])  # the others cannot follow a ReLU, and must take the dense way
        matrix, (together, alone) = kernels.pack_after_relu(weight, bias), np.zeros((2, 27, outputs), np.float32)
        kernels.linear(together, x, matrix, "linear")
        for row in range(len(x)):
            kernels.linear(alone[row : row + 1], x[row : row + 1], matrix, "linear")
        np.testing.assert_array_equal(together, alone)
        is_listed = ((x >= 0).all(1) & ((x > 0).mean(1) <= 0.25))[:, None]  # then only the weights are rounded
        allowed = np.where(is_listed, 0.05, 0.13) * np.linalg.norm(x, axis=1, keepdims=True) + 1e-5
        assert (np.abs(together - x @ weight.T - bias) <= allowed).all()
        x[:, -1] = np.nan
        kernels.linear(together, x, matrix, "linear")
        assert np.isnan(together).all()


def int4_product(layer, x):
    """What an `Int4Layer` stands for."""
    scaled = np.pad(x, ((0, 0), (0, len(layer.factors) - x.shape[1]))) * layer.factors
    rotated = (scaled.reshape(-1, int8.BLOCK) @ int8.hadamard()).reshape(len(x), -1)
    return rotated @ (layer.levels() * layer.steps[:, None]).T + layer.bias


def check_int4_products(kernels):
    """Every level is read as itself, and rows get the same bits in any company."""
    rng = np.random.default_rng(0)
    for inputs, outputs in ((60, 3), (128, 33), (515, 70)):
        padded, x = int8.padded_width(inputs), rng.normal(size=(19, inputs)).astype(np.float32)
        levels = rng.integers(-8, 8, (outputs, padded))
        levels[0], levels[1] = -8, 7
        layer = Int4Layer.from_levels(levels, *rng.normal(size=(2, outputs)), rng.uniform(0.5, 2, padded))
        np.testing.assert_array_equal(layer.levels(), levels)
        matrix = kernels.as_int4(kernels.with_int4(kernels.pack(np.ones((outputs, inputs), np.float32), None), layer))
        together, alone = np.zeros((2, 19, outputs), np.float32)
        kernels.linear(together, x, matrix, "linear")
        for row in range(len(x)):
            kernels.linear(alone[row : row + 1], x[row : row + 1], matrix, "linear")
        np.testing.assert_array_equal(together, alone)
        expected = int4_product(layer, x)
        assert (np.linalg.norm(together - expected, axis=0) < 0.04 * np.linalg.norm(expected, axis=0)).all()


def check_stored_attention(kernels):
    """In bf16 and on a grid, for each way of sharing out queries and heads. What lies beyond a grid is clipped."""
    rng, reference = np.random.default_rng(0), TorchKernels(CPU, "fp32")
    segments = np.array([[0, 1, 0, 5], [1, 2, 5, 1], [3, 3, 6, 17], [6, 0, 0, 1], [6, 9, 23, 7]], np.int32)
    for heads, width in ((7, 64), (5, 32), (3, 21)):
        dim = heads * width
        grid = Grid(*(rng.uniform(*span, 2 * dim).astype(np.float32) for span in ((-1, 1), (0.01, 0.02))))
        levels = rng.integers(-150, 150, (30, 2 * dim))
        values, bias = (levels * grid.steps + grid.centres).astype(np.float32), rng.normal(size=(heads, 11))
        queries, bias = rng.normal(0, 0.2, (15, dim)).astype(np.float32), bias.astype(np.float32)
        clipped = torch.from_numpy(levels.clip(-127, 127) * grid.steps + grid.centres).float()
        for own, stored in ((grid, clipped), (None, torch.from_numpy(values).bfloat16().float())):
            memory, out, expected = (
                kernels.keys_and_values(30, 2 * dim, own),
                np.zeros_like(queries),
                torch.zeros(15, dim),
            )
            kernels.store(memory, np.arange(30, dtype=np.int32), values)
            kernels.attend(out, queries, memory, segments, heads, 9, bias)
            given = torch.from_numpy(queries), stored, torch.from_numpy(segments)
            reference.attend(expected, *given, heads, 9, torch.from_numpy(bias))
            np.testing.assert_allclose(out, expected, atol=1e-4)


def check_gates(kernels):
    for activation in ACTIVATIONS:
        halves = 3 * torch.randn(2, 2 * 1029, generator=torch.Generator().manual_seed(0))
        ours = kernels.upload(halves.numpy().copy())
        kernels.gate(ours, activation)
        ACTIVATE[activation](halves[:, :1029]).mul_(halves[:, 1029:])
        np.testing.assert_allclose(kernels.download(ours), halves, atol=1e-4, rtol=1e-4)


def check_fullest_sums(kernels):
    """The worst case for 16-bit sums: in the basis of the product, every weight and activation is at its extreme."""
    weight = torch.cat([torch.eye(64), -torch.eye(64)]).repeat(1, 2)  # a unit row is rotated into a row of H
    x = weight / torch.from_numpy(int8.channel_factors(weight.numpy())[0])
    torch.testing.assert_close(product(kernels, x, weight), x @ weight.T, atol=0.1, rtol=0)


def check_beside_int8_products(kernels, number, seen):
    """Compare each call that is not a product. Keys and values are rounded to bf16, hence the tolerance."""
    settings = {"seen": seen, "twins": {}, "tolerance": 0.02, "skipped": INT8_PRODUCTS}
    kernels.__class__ = type("Checked", (Differential, type(kernels)), settings)
    spec, weights, requests, options = build_case(number, layers=1, max_len=5)
    engine = Engine(spec, weights, kernels=kernels)
    engine.search(requests, options, batch_size=3)
    engine.score([requests[0].source], [[7, EOS]])


def check_same_bits(make_kernels):
    """Neither the batch nor the threads change a result, with a shortlist or without."""
    spec, weights, requests, options = build_case(0, sentences=7, layers=1, max_len=5)
    listed = [request._replace(shortlist=np.arange(spec.decoder.vocabulary)) for request in requests]

    def search(requests, threads, batch_size):
        found = Engine(spec, weights, kernels=make_kernels(threads)).search(requests, options, batch_size)
        return [(h.tokens.tobytes(), h.token_scores.tobytes()) for hypotheses in found for h in hypotheses]

    assert search(requests, 1, 1) == search(requests, 3, 7)
    assert search(listed, 1, 1) == search(listed, 3, 7)


def check_selector(make_kernels):
    """Neither batch nor threads change a search with a selector, and one that picks everything changes nothing."""
    spec, weights, requests, options = build_case(WITH_SELECTOR, sentences=7, layers=1, max_len=5, prefixed=True)

    def search(selector, threads, batch_size):
        return Engine(spec, weights, kernels=make_kernels(threads), selector=selector).search(
            requests, options, batch_size
        )

    def bits(found):
        return [(h.tokens.tobytes(), h.token_scores.tobytes()) for hypotheses in found for h in hypotheses]

    selector, unselected = rough_selector(spec, weights), search(None, 1, 3)
    assert bits(search(selector, 1, 1)) == bits(search(selector, 3, 7)) != bits(unselected)
    assert_same_hypotheses(search(selector._replace(most=9999, margin=99), 2, 3), unselected, tolerance=0.02)


def check_log_probabilities(kernels):
    """Logits far from zero, and rows that end anywhere in a vector."""
    rng = np.random.default_rng(0)
    for width, shift in ((1, 0), (3, -500), (17, 500), (64, 0), (32001, -90)):
        logits = rng.normal(shift, 8, (5, width)).astype(np.float32)
        tokens, scores = rng.integers(0, width, 5, np.int32), np.zeros(5, np.float32)
        kernels.log_probabilities(scores, logits, tokens)
        expected = torch.from_numpy(logits).double().log_softmax(1)[range(5), tokens]
        np.testing.assert_allclose(scores, expected, atol=2e-5)


def check_int8_rounding(kernels):
    """Packing and embedding give what int8.py defines, with channels of very different sizes and some zeros."""
    rng = np.random.default_rng(0)
    for rows, dim in ((2, 3), (300, 37), (700, 64)):
        table = (rng.normal(size=(rows, dim)) * 10 ** rng.uniform(-4, 4, dim)).astype(np.float32)
        table[0] = table[:, 1] = 0
        np.testing.assert_array_equal(kernels.pack(table, None).input_factors, int8.channel_factors(table)[0])
        embedding = kernels.pack_embedding(table)
        for ours, theirs in zip(embedding, int8.quantise_table(table), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
        x, tokens = np.zeros_like(table), np.arange(rows, dtype=np.int32)
        kernels.embed(x, embedding, 1.0, np.zeros_like(table), tokens, tokens)
        steps = embedding.token_scales[:, None] * embedding.channel_scales
        assert (np.abs(x - table) <= 0.501 * steps).all()


def check_native(core, instruction_set, stride=1):
    """Every case's kernel calls are compared. Every ``stride``-th case also runs at full size, on several threads."""
    from aan_plugin.engine.kernels.native import NativeKernels

    def kernels(precision, threads):
        return NativeKernels(precision, threads, core, instruction_set)

    for precision in ("fp32", "int8"):
        check_products(kernels(precision, 2))
        check_same_bits(functools.partial(kernels, precision))
        check_selector(functools.partial(kernels, precision))
    check_fullest_sums(kernels("int8", 2))
    check_sparse_products(kernels("int8", 2))
    check_int4_products(kernels("int8", 2))
    check_stored_attention(kernels("int8", 2))
    check_int8_rounding(kernels("int8", 2))
    check_log_probabilities(kernels("fp32", 2))
    check_gates(kernels("fp32", 2))
    seen, seen_in_int8 = set(), set()
    for number in range(len(CASES)):
        check_case(kernels("fp32", 1), number, seen, layers=1, max_len=5)
        check_beside_int8_products(kernels("int8", 1), number, seen_in_int8)
    for number in range(0, len(CASES), stride):
        check_case(kernels("fp32", 3), number)
        check_rounded(kernels("int8", 2), number, 0.12)
    assert seen == COMPARED
    assert seen_in_int8 == COMPARED - INT8_PRODUCTS


def check_triton(device):
    from aan_plugin.engine.kernels.cuda import TritonKernels

    # The interpreter takes milliseconds for each program, so these are as small as they can be.
    seen = set()
    for number, sentences, max_len in ((0, 2, 2), (2, 2, 4), (3, 1, 3), (4, 1, 1), (5, 1, 4), (6, 1, 4), (7, 1, 2)):
        check_case(TritonKernels(device, "fp32"), number, seen, sentences=sentences, layers=1, max_len=max_len)
    for number in SAMPLED:
        check_case(TritonKernels(device, "fp32"), number, seen, sentences=2, layers=1, longest=5, max_len=3)
    check_case(TritonKernels(device, "fp32"), STUDENT, seen, sentences=1, layers=1, longest=5, max_len=3)
    check_case(TritonKernels(device, "fp32"), 1, sentences=4, layers=1, longest=5, max_len=6)
    check_rounded(TritonKernels(device, "fp16"), 1, 0.02, sentences=1, layers=1, longest=5, max_len=3)
    check_gates(TritonKernels(device, "fp32"))
    with mock.patch("aan_plugin.engine.kernels.cuda._STEPS_PER_SYNC", 1):  # no steps after the sentences' ends
        assert disagreement(TritonKernels(device, "fp16"), TorchKernels(CPU, "fp32")) is None
    assert seen == COMPARED


if __name__ == "__main__":
    if sys.argv[1] == "triton":
        check_triton(CPU)
    else:
        from aan_plugin.engine.kernels.native.loader import Core

        built = Core(sys.argv[1])
        assert built.instruction_sets in (["avx2", "avx512"], ["neon"])
        for name in built.instruction_sets:
            check_native(built, name, stride=3)
