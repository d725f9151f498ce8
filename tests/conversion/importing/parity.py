"""Compares an imported model with what transformers gave. Imports no transformers, so it starts quickly.

`python -m tests.conversion.importing.parity FILE...` runs the Triton kernels, which need a process of their own.
"""

import json
import sys
from pathlib import Path

import numpy as np

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.spec import EOS
from aan_plugin.formats.folder import WEIGHTS, ModelFolder
from aan_plugin.formats.tensors import StoredWeights
from tests.helpers import CPU


def check(path, searches, kernels, with_scoring=True):
    """Each search has transformers' output for a text: its pieces after the forced ones, and their scores."""
    folder = ModelFolder.open(path)
    engine = Engine(folder.spec, StoredWeights(folder.path / WEIGHTS, folder.tied), kernels=kernels)
    source, target = vocabularies = folder.load_vocabularies()
    frame = folder.framing.frame(folder.langs, vocabularies, str.split)
    forced = len(frame.forced)
    for search in searches:
        sources = [frame.wrap(source.encode(text.split())) for text in search["texts"]]
        targets = [[*frame.forced, *map(target.symbols.index, pieces)] for pieces in search["pieces"]]
        assert all(ids[-1] == EOS for ids in targets)
        options = SearchOptions(search["beam"], min_len=forced + 1, free_prefix=folder.framing.free_prefix)
        limit = forced + search["max_len"]
        requests = [Request(ids, limit, prefix=frame.forced, start=frame.start) for ids in sources]
        best = [found[0] for found in engine.search(requests, options)]
        assert [hypothesis.tokens.tolist() for hypothesis in best] == targets

        expected = np.concatenate(search["scores"])
        scorings = [[hypothesis.token_scores for hypothesis in best]]
        if with_scoring:
            scorings.append(engine.score(sources, targets, start=frame.start))
        for scores in scorings:
            np.testing.assert_allclose(np.concatenate([ours[forced:] for ours in scores]), expected, atol=1e-3)


if __name__ == "__main__":
    from aan_plugin.engine.kernels.cuda import TritonKernels

    for file in sys.argv[1:]:
        check(**json.loads(Path(file).read_text()), kernels=TritonKernels(CPU, "fp32"), with_scoring=False)
