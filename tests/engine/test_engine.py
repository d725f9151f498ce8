import numpy as np
import pytest

from aan_plugin import InputError
from aan_plugin.engine import engine as engine_module
from aan_plugin.engine.choosing import choose_kernels
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.kernels.native import loader
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.spec import EOS
from tests.engine.checks import build_case
from tests.helpers import assert_same_hypotheses, kernel_names, make_kernels

NATIVE = kernel_names()[1:]


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize("case", [0, 1, 3])
def test_native_results_are_the_same_to_the_bit_for_any_batch_and_threads(name, case):
    spec, weights, requests, options = build_case(case, sentences=23)
    runs = [
        Engine(spec, weights, kernels=make_kernels(name, "int8", threads)).search(requests, options, batch)
        for threads, batch in ((1, 1), (2, 9), (5, 64))
    ]
    as_bytes = [[(h.tokens.tobytes(), h.score) for found in run for h in found] for run in runs]
    assert as_bytes[0] == as_bytes[1] == as_bytes[2]


@pytest.mark.parametrize("name", kernel_names())
def test_one_engine_serves_changing_shapes_and_options(name):
    spec, weights, requests, options = build_case(1)
    long = [Request([7] * 300 + [EOS], 70), *requests, Request([8] * 600 + [EOS], 3)]
    engine = Engine(spec, weights, kernels=make_kernels(name))
    for some, asked in ((requests[:1], options), (long, options), (requests, SearchOptions(3)), (requests, options)):
        alone = [Engine(spec, weights, kernels=make_kernels(name)).search([request], asked)[0] for request in some]
        assert_same_hypotheses(engine.search(some, asked), alone)
    assert engine.search([], options) == []


@pytest.mark.parametrize("name", kernel_names())
def test_a_shortlist_restricts_the_output_and_a_full_one_changes_nothing(name):
    spec, weights, requests, options = build_case(2)
    engine = Engine(spec, weights, kernels=make_kernels(name))
    for request, found in zip(requests, engine.search(requests, options), strict=True):
        assert all(set(h.tokens) <= set(request.shortlist) for h in found)
    whole, none = ([r._replace(shortlist=ids) for r in requests] for ids in (np.arange(spec.decoder.vocabulary), None))
    assert_same_hypotheses(engine.search(whole, options), engine.search(none, options))


def test_the_batch_is_halved_while_memory_is_short(monkeypatch, caplog):
    spec, weights, requests, options = build_case(0, sentences=12)
    expected = Engine(spec, weights).search(requests, options)
    admit, room = engine_module.Workspace.admit, [3]

    def scarce(workspace, *arguments):
        if workspace.shape.slots > room[0]:
            raise MemoryError
        admit(workspace, *arguments)

    monkeypatch.setattr(engine_module.Workspace, "admit", scarce)
    engine = Engine(spec, weights)
    assert_same_hypotheses(engine.search(requests, options, 12), expected)
    assert "going on with 3" in caplog.text
    room[0] = 12
    assert_same_hypotheses(engine.search(requests, options, 12), expected)
    assert engine._scheduler.batches[-1].workspace.shape.slots == 12
    room[0] = 0
    with pytest.raises(InputError, match="out of memory on one sentence"):
        Engine(spec, weights).search(requests, options)


@pytest.mark.parametrize(("case", "growth"), [(0, 1), (1, 16)])
def test_only_a_transformers_state_grows_with_the_output(case, growth):
    spec, weights, _, _ = build_case(case)
    engine, sizes = Engine(spec, weights), []
    for length in (64, 1024):
        ((best,),) = engine.search([Request([5, EOS], length - 1)], SearchOptions(1, min_len=length - 1))
        assert len(best.tokens) == length
        sizes.append(sum(state.past.nbytes for state in engine._scheduler.batches[-1].workspace.decoder.states))
        assert sizes[-1] == 2 * engine.state_bytes(1, length)  # the idle slot has as much
    assert sizes[1] == growth * sizes[0]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request([], 5), "source 1 has 0 tokens"),
        (Request([5] * 1025, 5), "1025 tokens"),
        (Request([5000, EOS], 5), "outside the model's vocabulary"),
        (Request([EOS], 0), "min_len"),
        (Request([EOS], 5, np.array([0, 1, 2, 3, 5000])), "shortlist"),
    ],
)
def test_bad_requests_never_reach_the_kernels(request_, message):
    with pytest.raises(InputError, match=message):
        Engine(*build_case(0)[:2]).search([request_], SearchOptions())


@pytest.mark.parametrize("name", kernel_names())
def test_overflow_is_an_error_and_not_a_translation(name):
    spec, weights, requests, options = build_case(0)
    for layer in ("fc1", "fc2"):
        weights[f"decoder.layers.0.{layer}.weight"] *= 1e25
    with pytest.raises(InputError, match="no hypothesis a finite score"):
        Engine(spec, weights, kernels=make_kernels(name)).search(requests, options)


def test_without_the_native_core_torch_runs_and_says_so(monkeypatch):
    monkeypatch.setattr(loader, "installed", lambda: None)
    assert choose_kernels("cpu", "int8", None).describe() == "torch kernels, int8, cpu"
