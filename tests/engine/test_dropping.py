"""The threshold and recombination, which drop beams, and the packing of the rows that are left."""

import math
from dataclasses import replace

import numpy as np
import pytest

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.search_state import DONE, LIVE, STEP
from aan_plugin.engine.workspace import SearchWorkspace
from tests.engine.checks import build_case
from tests.helpers import CPU, assert_same_hypotheses, kernel_names, make_kernels


class Watching(TorchKernels):
    """Notes the live beams of every sentence after every step, as (sum, tokens)."""

    def advance(self, search, *arguments):
        super().advance(search, *arguments)
        for slot in set(search.active.tolist()):
            step, live, done = search.status[slot, [STEP, LIVE, DONE]].tolist()
            if not done:
                self.steps.append([self.beam(search, slot, step, k) for k in range(live)])

    @staticmethod
    def beam(search, slot, step, k):
        total, tokens = float(search.scores[slot, step, k]), []
        for position in range(step, 0, -1):
            tokens.insert(0, int(search.tokens[slot, position, k]))
            k = int(search.parents[slot, position, k])
        return total, tokens


def beams_under(**options):
    spec, weights, requests, _ = build_case(1, sentences=8, layers=1)
    weights["decoder.output_projection.weight"] *= 0.2  # so that beams lie close together
    requests = [request._replace(shortlist=np.arange(6)) for request in requests]  # and often end alike
    kernels = Watching(CPU, "fp32")
    kernels.steps = []
    Engine(spec, weights, kernels=kernels).search(requests, SearchOptions(5, min_len=7, **options))
    return kernels.steps


def test_no_beam_lies_further_below_the_best_than_the_threshold():
    def widest(steps):
        return max(beams[0][0] - beams[-1][0] for beams in steps)

    assert 0.25 < widest(beams_under(threshold=0.5)) <= 0.5 < widest(beams_under())


@pytest.mark.parametrize("recombine", [1, 2, 3])
def test_recombining_leaves_no_two_beams_with_one_ending(recombine):
    def has_twins(steps, length):
        return any(len({tuple(tokens[-length:]) for _, tokens in beams}) < len(beams) for beams in steps)

    merged = beams_under(recombine=recombine)
    assert has_twins(beams_under(), recombine) and not has_twins(merged, recombine)
    assert recombine == 1 or has_twins(merged, recombine - 1)


@pytest.mark.parametrize("name", kernel_names())
@pytest.mark.parametrize("threshold", [math.inf, 1.5])
def test_a_sentence_that_finds_no_room_sits_the_step_out(name, threshold, monkeypatch):
    spec, weights, requests, options = build_case(6, sentences=6, layers=1, prefixed=True)

    def search():
        return Engine(spec, weights, kernels=make_kernels(name, "fp32")).search(
            requests, replace(options, threshold=threshold)
        )

    roomy = search()
    monkeypatch.setattr(SearchWorkspace, "_expected_rows", lambda *_: options.beam + 1)
    assert_same_hypotheses(search(), roomy)
