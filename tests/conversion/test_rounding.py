"""What calibration learns of the decoder in fewer bits."""

import numpy as np
import pytest

from aan_plugin.conversion.calibration import rounding_choice
from aan_plugin.conversion.calibration.int4 import InputMoments, round_layer
from aan_plugin.conversion.calibration.observing import ObservingKernels, TrialKernels
from aan_plugin.conversion.calibration.rounding_choice import Trial, bearable_part, learn_rounding
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.kernels.native import loader
from aan_plugin.engine.rounding import Rounding
from aan_plugin.engine.spec import EOS
from aan_plugin.errors import InputError
from tests.engine.checks import CASES, build_case, int4_product, rough_selector
from tests.helpers import kernel_names, random_sources

needs_core = pytest.mark.skipif(len(kernel_names()) < 2, reason="only the native kernels round")


def relative_error(weight, seen, x):
    moments, bias = InputMoments(weight.shape[1]), np.ones(len(weight), np.float32)
    moments.add(seen)
    exact = x @ weight.T + bias
    return np.linalg.norm(int4_product(round_layer(weight, bias, moments), x) - exact) / np.linalg.norm(
        exact - exact.mean(0)
    )


def test_errors_are_made_up_for_where_inputs_vary_together():
    rng = np.random.default_rng(0)
    weight, white = rng.normal(size=(50, 100)), rng.normal(size=(3000, 100))
    alike = white * 0.9 ** np.arange(100) @ rng.normal(size=(100, 100)) + 10
    assert 0.09 < relative_error(weight, white[:2000], white[2000:]) < 0.13
    assert relative_error(weight, alike[:2000], alike[2000:]) < 0.04


def test_channels_of_any_size_and_dead_ones_are_rounded_as_well():
    rng = np.random.default_rng(0)
    sizes = 10 ** rng.uniform(-3, 3, 100)
    weight, x = rng.normal(size=(50, 100)) / sizes, rng.normal(size=(3000, 100)) * sizes
    weight[0] = weight[:, 1] = x[:, 2] = 0
    assert relative_error(weight, x[:2000], x[2000:]) < 0.13


class Learnt:
    def __init__(self, case):
        self.spec, self.weights, _, _ = build_case(case)
        vocabulary = self.spec.decoder.vocabulary
        self._sources, self._targets = (random_sources(seed, 120, vocabulary, 12) for seed in (0, 1))
        kernels = ObservingKernels(1, loader.installed())
        engine = Engine(self.spec, self.weights, kernels=kernels)
        observed = kernels.watch({name: each for name, each in engine.matrices.items() if name.startswith("decoder")})
        engine.final_states(self._sources[20:], self._targets[20:])
        self.rounding = learn_rounding(observed)

    def engine(self, rounding):
        selector = rough_selector(self.spec, self.weights)._replace(rounding=rounding)
        return Engine(self.spec, self.weights, kernels=TrialKernels(1, loader.installed()), selector=selector)

    def states(self, engine, rounded):
        return np.concatenate(engine.final_states(self._sources[:20], self._targets[:20], EOS, rounded))

    def bearable(self, rounding):
        matrix = self.weights["decoder.output_projection.weight"].numpy()
        return bearable_part(rounding, self.engine(rounding), Trial(self.states, matrix, np.zeros(len(matrix))))


@needs_core
@pytest.mark.parametrize("case", [0, 2, 3, 5, 6, 11, 12], ids=lambda case: f"{case}-{CASES[case][0]}")
def test_each_kind_of_part_changes_the_states_a_little(case):
    learnt = Learnt(case)
    rounding = Rounding.from_arrays(learnt.rounding.to_arrays())
    engine = learnt.engine(rounding)
    exact = learnt.states(engine, False)
    for parts, most in ((rounding.grids.values(), 0.06), ([engine.matrices[name] for name in rounding.layers], 0.4)):
        engine.kernels.choose(list(parts))
        engine.drop_workspaces()
        assert 0 < np.linalg.norm(learnt.states(engine, True) - exact) / np.linalg.norm(exact) < most
        np.testing.assert_array_equal(learnt.states(engine, False), exact)


@needs_core
def test_only_the_parts_that_do_harm_are_left_out(monkeypatch):
    monkeypatch.setattr(rounding_choice, "MOST_DIVERGENCE", 0.1)
    learnt, name = Learnt(5), "decoder.layers.1.fc1"
    layers, grids = learnt.rounding.layers, learnt.rounding.grids
    assert learnt.bearable(learnt.rounding).layers.keys() == layers.keys()
    spoilt = Rounding({**layers, name: layers[name]._replace(steps=-3 * layers[name].steps)}, grids)
    kept = learnt.bearable(spoilt)
    assert kept.layers.keys() == layers.keys() - {name} and kept.grids.keys() == grids.keys()


@needs_core
def test_another_models_rounding_is_refused():
    with pytest.raises(InputError, match=r"decoder\.layers\.0.* was made for another model"):
        Learnt(5).engine(Learnt(12).rounding)
