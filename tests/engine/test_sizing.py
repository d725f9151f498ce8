"""A GPU's buffers follow the work and the free memory. Torch's meta device counts bytes, and a CPU searches."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from aan_plugin.engine.batch import Batch
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.sizing import fitted, workspace_bytes
from aan_plugin.engine.spec import EOS, ModelSpec, StackSpec
from aan_plugin.engine.workspace import SearchWorkspace
from tests.engine.checks import build_case, random_weights
from tests.helpers import CPU, assert_same_hypotheses, kernel_names, make_kernels

GB = 10**9
RELEASED = {  # the stack, the length limit, and the most gigabytes for 2,048 hypotheses of short sources in fp16
    "t5-small": (StackSpec(32128, 6, 512, 2048, 8), 299, 2.3),
    "OPUS-MT": (StackSpec(58101, 6, 512, 2048, 8, max_positions=512), 511, 2.3),
    "NLLB-600M": (StackSpec(256206, 12, 1024, 4096, 16), 199, 8.5),
    "bart-large": (StackSpec(50265, 12, 1024, 4096, 16), 1023, 8.5),
}


class Counting(TorchKernels):
    """A GPU's sizes, with no memory behind them."""

    def __init__(self, precision, free):
        super().__init__(torch.device("meta"), precision)
        self.allocated, self.free_memory, self.session = 0, lambda: free, torch.no_grad

    def zeros(self, kind, *shape):
        return self._counted(super().zeros(kind, *shape))

    def upload(self, values):
        return self._counted(super().upload(values))

    def _counted(self, buffer):
        self.allocated += buffer.nbytes
        return buffer


def first_workspace(monkeypatch, stack, limit, mixer="attention", precision="fp16", free=80 * GB):
    """The spec, shape and allocated bytes for 600 sentences of 25 tokens. The weights are one small layer's."""
    spec, small = ModelSpec(stack, stack, mixer, gate=False), replace(stack, vocabulary=8, layers=1, ffn_dim=1)
    placeholder, kernels = replace(spec, encoder=small, decoder=small), Counting(precision, free)
    zeros = {name: np.zeros(shape, np.float32) for name, shape in placeholder.shapes().items()}
    engine = Engine(placeholder, zeros, kernels=kernels)
    engine._weights.spec = spec
    engine._weights.decoder_layers *= stack.layers

    def stop(batch, jobs):
        raise InterruptedError(batch.workspace.shape)

    monkeypatch.setattr(Batch, "fill", stop)
    kernels.allocated = 0
    with pytest.raises(InterruptedError) as stopped:
        engine.search([Request([5] * 24 + [EOS], limit)] * 600, SearchOptions(4))
    return spec, stopped.value.args[0], kernels.allocated


@pytest.mark.parametrize("name", RELEASED)
def test_short_sources_get_a_full_batch_in_little_memory_whatever_the_limit(monkeypatch, name):
    stack, limit, gigabytes = RELEASED[name]
    spec, shape, allocated = first_workspace(monkeypatch, stack, limit)
    assert shape.slots == 512 and allocated < gigabytes * GB
    assert workspace_bytes(spec, shape, SearchOptions(4), 2, 16384) == pytest.approx(allocated, rel=0.002)


@pytest.mark.parametrize(("mixer", "precision"), [("attention", "fp32"), ("average", "bf16"), ("projected", "fp16")])
def test_a_small_gpu_gets_the_batch_that_fits(monkeypatch, mixer, precision):
    spec, shape, allocated = first_workspace(monkeypatch, RELEASED["NLLB-600M"][0], 199, mixer, precision, 3 * GB)
    itemsize = 4 if precision == "fp32" else 2
    assert workspace_bytes(spec, shape, SearchOptions(4), itemsize, 16384) == pytest.approx(allocated, rel=0.02)
    logits = shape.slots * 4 * spec.decoder.vocabulary * itemsize
    assert 0.6 * GB < allocated + 2 * logits < 3 * GB
    assert fitted(spec, shape, SearchOptions(4), itemsize, 16384, 0).slots == 1


def test_free_memory_is_the_drivers_and_what_torch_holds_unused(monkeypatch):
    figures = {"mem_get_info": (700, 1000), "memory_reserved": 250, "memory_allocated": 200}
    for name, value in figures.items():
        monkeypatch.setattr(torch.cuda, name, lambda device, value=value: value)
    kernels = TorchKernels(torch.device("cuda", 0), "fp16")
    assert kernels.free_memory() == 750 and not kernels.has_lazy_buffers
    assert TorchKernels(CPU, "fp32").free_memory() == math.inf


@pytest.fixture
def gpu(monkeypatch):
    """`gpu.engine` makes one that sizes its buffers as on a GPU with `gpu.free` bytes, and notes them in `shapes`."""
    gpu, make = SimpleNamespace(free=math.inf, shapes=[]), SearchWorkspace.__init__

    def making(workspace, kernels, weights, shape, options):
        gpu.shapes.extend([] if kernels.has_lazy_buffers else [shape])
        make(workspace, kernels, weights, shape, options)

    def engine(spec, weights):
        kernels = make_kernels(kernel_names()[-1], threads=1)
        kernels.has_lazy_buffers, kernels.free_memory = False, lambda: gpu.free
        return Engine(spec, weights, kernels=kernels)

    monkeypatch.setattr(SearchWorkspace, "__init__", making)
    gpu.engine = engine
    return gpu


def on_cpu(spec, weights):
    return Engine(spec, weights, kernels=make_kernels(kernel_names()[-1], threads=1))


@pytest.mark.parametrize(
    "options",
    [
        SearchOptions(3, 3),
        SearchOptions(2, 2, rule="paper", lenpen=1.5),
        SearchOptions(1, 2, sampling=True, no_repeat_ngram_size=3),
    ],
)
def test_a_sentence_that_runs_long_gets_its_full_limit_and_the_same_result(gpu, options):
    spec, _, requests, _ = build_case(1, sentences=8, layers=1, longest=12)
    spec = replace(spec, output_bias=True)
    weights = random_weights(spec)
    weights["decoder.output_projection.bias"][EOS] = -40
    limits = 5, 62, 63, 64, 65, 127, 128, 200
    requests = [request._replace(max_len=limit) for request, limit in zip(requests, limits, strict=True)]
    found, expected = (make(spec, weights).search(requests, options, 4) for make in (gpu.engine, on_cpu))
    assert_same_hypotheses(found, expected, tolerance=1e-5)
    assert [h.truncated for some in found for h in some] == [h.truncated for some in expected for h in some]
    assert max(len(h.tokens) for h in found[-1]) == 201
    assert gpu.shapes[0] == Shape(4, 64, 64, 0, 256)
    assert (2, 256) in [(shape.slots, shape.positions) for shape in gpu.shapes]


def test_what_is_sure_to_be_long_has_room_at_once_and_leaves_the_others_theirs(gpu):
    spec, weights, requests, _ = build_case(1, sentences=8, layers=1, longest=12, max_len=300)
    requests += [Request([7] * 100 + [EOS], 300, prefix=[5, EOS]), Request([7, EOS], 150, prefix=[5] * 150)]
    found = gpu.engine(spec, weights).search(requests, SearchOptions(2), 8)
    assert_same_hypotheses(found, on_cpu(spec, weights).search(requests, SearchOptions(2)))
    assert [(shape.slots, shape.positions) for shape in gpu.shapes[:2]] == [(8, 64), (1, 256)]


def test_the_batch_follows_the_free_memory_down_and_up_and_changes_no_result(gpu, caplog):
    spec, weights, requests, options = build_case(1, sentences=16, layers=1)
    engine, expected = gpu.engine(spec, weights), on_cpu(spec, weights).search(requests, options)
    four_slots = 1.5 * workspace_bytes(spec, Shape(4, 64, 64), options, 4, engine.kernels.encoder_tokens)
    for gpu.free in (0, four_slots, four_slots, math.inf, 0):
        assert_same_hypotheses(engine.search(requests, options), expected)
    assert [shape.slots for shape in gpu.shapes] == [1, 4, 16]
    assert not caplog.text


def test_idle_batches_are_freed_before_a_batch_is_made_smaller(gpu):
    spec, weights, requests, options = build_case(1, sentences=8, layers=1)
    engine = gpu.engine(spec, weights)
    engine.score([[7, EOS]], [[7, EOS]])
    engine.kernels.free_memory = lambda: 0 if engine._scheduler.batches else math.inf
    engine.search(requests, options)
    assert [shape.slots for shape in gpu.shapes] == [8]
