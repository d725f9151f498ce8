"""Every mixer under TorchScript, as fairseq's own decoder is."""

import io
import pickle
import zipfile

import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator

from aan_plugin.mixers import AAN_MIXERS
from tests.helpers import padded, random_model, random_sources, sample_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(TorchScript|torch.jit)")
needs_script = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")

FORMS = [
    *({"aan_mixer": name} for name in AAN_MIXERS),
    {"aan_average": "mask", "aan_ffn": True, "aan_gate": False},
]


@needs_script
@pytest.mark.slow
@pytest.mark.parametrize("options", FORMS, ids=str)
def test_a_scripted_model_and_a_saved_search_give_the_same_outputs(options):
    model, sources = random_model(0, layers=1, **options), random_sources(0, 4)
    inputs = *sample_of(sources)["net_input"].values(), padded(random_sources(1, 4), left=False)
    outputs = [form(*inputs)[0] for form in (torch.jit.script(model), model)]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)
    mixer_weights = [*model.decoder.layers[0].self_attn.parameters()] or [model.decoder.embed_tokens.weight]
    gradients = [torch.autograd.grad(output.square().mean(), mixer_weights) for output in outputs]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)

    search = SequenceGenerator([model], model.decoder.dictionary, beam_size=3, max_len_b=8)
    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(search), saved)
    assert b"ops.aan_plugin" not in _code_in(saved)  # so it runs without this package
    loaded = torch.jit.load(io.BytesIO(saved.getvalue()))
    with torch.no_grad(), torch.jit.optimized_execution(False):
        found, expected = loaded(sample_of(sources)), search(sample_of(sources))
    for ours, theirs in zip(found, expected, strict=True):
        assert [h["tokens"].tolist() for h in ours] == [h["tokens"].tolist() for h in theirs]
        torch.testing.assert_close([h["score"] for h in ours], [h["score"] for h in theirs], atol=1e-4, rtol=1e-4)


def _code_in(saved):
    with zipfile.ZipFile(saved) as archive:
        return b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".py"))


@pytest.mark.parametrize("name", AAN_MIXERS)
def test_a_mixer_in_its_slot_can_be_pickled(name):
    mixer = random_model(0, layers=1, aan_mixer=name).decoder.layers[0].self_attn
    assert type(pickle.loads(pickle.dumps(mixer))) is type(mixer)
