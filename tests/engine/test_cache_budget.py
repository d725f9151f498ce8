"""A budget for keys and values gives long sentences fewer slots, returns their pages, and changes no result."""

import mmap
import sys

import numpy as np
import pytest

from aan_plugin.engine.batch import Batch
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.memory import HUGE_PAGE, aligned_zeros, give_back
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.spec import EOS, ModelSpec, StackSpec
from tests.engine.checks import random_weights
from tests.helpers import assert_same_hypotheses, kernel_names, make_kernels

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="pages that were given back read as zeros on Linux")


@on_linux
def test_only_the_whole_pages_of_a_part_are_given_back():
    buffer, page = aligned_zeros((HUGE_PAGE,), np.uint8), mmap.PAGESIZE
    buffer[:] = 1
    give_back(buffer[page - 1 : 3 * page + 1])
    give_back(buffer[5 * page + 1 : 6 * page])
    assert np.flatnonzero(buffer == 0).tolist() == list(range(page, 3 * page))


@on_linux
@pytest.mark.skipif(len(kernel_names()) == 1, reason="needs the native kernels")
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_long_sentences_get_fewer_slots_unless_a_batch_size_is_named(monkeypatch, precision):
    stack = StackSpec(50, 1, 256, 64, 4)
    spec = ModelSpec(stack, stack, "attention", gate=False)
    engine = Engine(spec, random_weights(spec), kernels=make_kernels(kernel_names()[-1], precision, threads=1))
    rng = np.random.default_rng(0)
    lengths = [100] * 6 + [5] * 100
    requests = [Request([*rng.integers(4, 50, length - 1), EOS], int(rng.integers(3, 12))) for length in lengths]
    in_flight, step = [], Batch.step

    def noting(batch):
        in_flight.append([len(job.sentences[index].source) for job, index in batch.owners.values()])
        step(batch)

    monkeypatch.setattr(Batch, "step", noting)
    engine.cache_budget = 200 * 6 * engine.state_bytes(beam=1, length=1)  # 200 source tokens at beam 4
    found = engine.search(requests, SearchOptions(4))
    assert in_flight[0] == [100, 100] and max(map(len, in_flight)) == 40
    workspace = engine._scheduler.batches[-1].workspace
    assert not workspace.encoder.memory[0].any() and not workspace.decoder.states[0].past.any()

    in_flight.clear()
    assert_same_hypotheses(found, engine.search(requests, SearchOptions(4), 64), tolerance=0)
    assert len(in_flight[0]) == 64
    assert_same_hypotheses(found, engine.search(requests, SearchOptions(4)), tolerance=0)
