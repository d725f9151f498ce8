import weakref

import numpy as np
import pytest
import torch

from aan_plugin.formats.tensors import StoredWeights, save_weights


@pytest.mark.parametrize(("storage", "tolerance"), [("fp32", 0), ("fp16", 2e-3), ("int8", 3e-2)])
def test_twins_are_one_array_while_it_is_held_and_are_not_kept_after(tmp_path, storage, tolerance):
    matrix = torch.randn(9, 5, generator=torch.Generator().manual_seed(0))
    tied = save_weights(tmp_path / "weights", {"first": matrix, "twin": matrix}, storage)
    weights = StoredWeights(tmp_path / "weights", tied)
    first = weights["first"]
    assert weights["twin"] is first and sorted(weights) == ["first", "twin"]
    watcher = weakref.ref(first)
    del first
    assert watcher() is None
    np.testing.assert_allclose(weights["twin"], matrix.numpy(), atol=tolerance)
