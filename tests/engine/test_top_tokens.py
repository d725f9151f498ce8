"""The greedy search that keeps each step's likeliest tokens."""

import numpy as np
import pytest
import torch

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.spec import EOS, PAD, ModelSpec, StackSpec
from aan_plugin.engine.top_tokens import TOP
from aan_plugin.models.pretrained import FolderModel
from tests.engine.checks import random_weights
from tests.helpers import kernel_names, make_kernels, random_sources


@pytest.mark.parametrize("kernels", kernel_names())
@pytest.mark.parametrize(("mixer", "vocabulary"), [("attention", 600), ("ssru", 12)])
def test_it_is_the_greedy_search_with_the_torch_models_distributions(kernels, mixer, vocabulary):
    stack = StackSpec(vocabulary, 2, 24, 40, 4)
    spec = ModelSpec(stack, stack, mixer, gate=False)
    weights, prefixes = random_weights(spec), [(), (5, 6), (7, 8, EOS), (), ()]
    sources = random_sources(0, 5, vocabulary)
    requests = [Request(source, 9, prefix=prefix, start=4) for source, prefix in zip(sources, prefixes, strict=True)]
    engine, model = Engine(spec, weights, kernels=make_kernels(kernels)), FolderModel(spec, weights).eval()
    greedy = engine.search(requests, SearchOptions(beam=1, min_len=0))
    for source, (best,), found in zip(sources, greedy, engine.top_tokens(requests, batch_size=2), strict=True):
        assert found.tokens.tolist() == best.tokens.tolist()
        inputs = torch.tensor([source]), torch.tensor([len(source)]), torch.tensor([[4, *found.tokens[:-1]]])
        expected = model(*inputs)[0][0].log_softmax(1).detach()
        expected[:, PAD] = -torch.inf
        count = min(TOP, vocabulary - 1)
        np.testing.assert_allclose(found.log_probabilities[:, :count], expected.topk(count).values, atol=1e-3)
        np.testing.assert_allclose(
            found.log_probabilities, expected.gather(1, torch.tensor(found.ids).long()), atol=1e-3
        )
