import copy

import pytest
import torch

from aan_plugin.engine.spec import PAD
from aan_plugin.mixers import AAN_MIXERS, mixer_kind
from aan_plugin.modules.mixer import MixerOptions
from aan_plugin.plugin.training import compiling, fast_layers
from tests.helpers import random_model

# Sentences, source length, target length, and whether there is padding. The first has all its sizes equal.
BATCHES = [(8, 8, 8, False), (5, 16, 40, True), (1, 8, 16, True), (3, 24, 16, False), (24, 8, 32, True)]
INDUCTORS_SCANS = {"cumsum", "cumprod", "logcumsumexp", "cummax", "cummin", "associative_scan"}


def batch_of(count, source_length, target_length, padding):
    source, target = torch.randint(4, 30, (count, source_length)), torch.randint(4, 30, (count, target_length))
    if padding:
        source[0, :3] = target[0, -2:] = PAD
    return source, None, target


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"arch": "transformer"},
        {"aan_ffn": True},
        {"aan_average": "mask", "encoder_normalize_before": True, "decoder_normalize_before": True},
        {"aan_mixer": "decay"},
        {"aan_mixer": "ssru"},
        {"aan_mixer": "projected"},
    ],
    ids=str,
)
def test_two_graphs_serve_every_batch_and_give_the_same_gradients(options):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    plain, compiled = (random_model(0, **options) for _ in range(2))
    fast_layers.accelerate(compiled)
    compiling.compile_layers(compiled, backend)
    for sizes in BATCHES:
        batch = batch_of(*sizes)
        results = []
        for model in (plain, compiled):
            loss = model.train()(*batch, alignment_layer=-1)[0].square().mean()
            with torch.no_grad():
                results.append((torch.autograd.grad(loss, [*model.parameters()]), model.eval()(*batch)[0]))
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    assert len(graphs) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", AAN_MIXERS)
def test_no_mixer_gives_inductor_a_scan_to_split_in_either_pass(name):
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func

    passes = []

    def note_operators(graph, _):
        passes.append({part for node in graph.graph.nodes for part in str(node.target).split(".")})
        return make_boxed_func(graph)

    torch.compiler.reset()
    torch.manual_seed(0)
    mixer = mixer_kind(name).model_class().from_options(MixerOptions(6, None, 0.0, gate=True, mask=False))
    compiled = torch.compile(mixer, backend=aot_autograd(fw_compiler=note_operators), fullgraph=True, dynamic=False)
    y, direction = torch.randn(3, 7, 6).transpose(0, 1).requires_grad_(), torch.randn(7, 3, 6)
    padding = torch.zeros(3, 7, dtype=torch.bool)
    padding[1, :2] = padding[2, 4:] = True
    outputs = [form(y, padding)[0] for form in (compiled, mixer)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(out, [y, *mixer.parameters()], direction) for out in outputs))
    forward, backward = passes
    assert "aan_plugin" in forward & backward
    assert not INDUCTORS_SCANS & (forward | backward)


@pytest.mark.slow
@pytest.mark.gpu
def test_layers_compiled_for_a_long_batch_serve_a_wide_one_on_a_gpu():
    """The second batch's sentences x width is past the 65,535 blocks that a split scan could launch."""
    torch.compiler.reset()
    plain, compiled = (random_model(0, dim=512, heads=8, layers=1).cuda().train() for _ in range(2))
    fast_layers.accelerate(compiled)
    compiling.compile_layers(compiled)
    for sizes in ((16, 160, 160, True), (256, 8, 8, True)):
        source, _, target = batch_of(*sizes)
        gradients = []
        for model in (plain, compiled):
            loss = model(source.cuda(), None, target.cuda(), alignment_layer=-1)[0].square().mean()
            gradients.append(torch.cat([part.flatten() for part in torch.autograd.grad(loss, [*model.parameters()])]))
        assert (gradients[1] - gradients[0]).norm() < 0.01 * gradients[0].norm()


@pytest.mark.slow
def test_a_copy_of_a_compiled_model_uses_its_own_weights():
    """fairseq keeps such a copy for --store-ema."""
    model, other = random_model(0), random_model(1).train()
    compiling.compile_layers(model, "eager")
    twin = copy.deepcopy(model).train()
    twin.load_state_dict(other.state_dict())
    batch = batch_of(*BATCHES[1])
    torch.testing.assert_close(twin(*batch)[0], other(*batch)[0])


@pytest.mark.slow
def test_layers_that_are_run_again_for_their_gradient_stay_uncompiled(caplog):
    graphs = []
    torch.compiler.reset()
    model = random_model(0, checkpoint_activations=True, dropout=0.1).train()
    compiling.compile_layers(model, lambda graph, _: graphs.append(graph) or graph)
    model(*batch_of(*BATCHES[1]))[0].sum().backward()
    assert not graphs
    assert "--checkpoint-activations" in caplog.text
