import pytest

from aan_plugin import InputError
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.spec import ModelSpec
from aan_plugin.mixers import AAN_MIXERS, MIXERS
from tests.engine.checks import build_case


def test_a_set_of_kernels_that_lacks_one_cannot_be_made():
    present = {name: lambda *_: None for name in Kernels.__abstractmethods__ - {"recur"}}
    with pytest.raises(TypeError, match="recur"):
        type("Forgetful", (Kernels,), present)()


def test_every_mixer_has_its_classes_and_an_unknown_one_is_an_error():
    assert [MIXERS[name].model_class().mixer for name in AAN_MIXERS] == list(AAN_MIXERS)
    assert len({kind.engine_class() for kind in MIXERS.values()}) == len(MIXERS)
    stack = build_case(0)[0].decoder
    with pytest.raises(InputError, match="unknown mixer 'lstm'"):
        ModelSpec(stack, stack, "lstm")
