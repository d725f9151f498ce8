"""Small random models and comparisons that several test folders use."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from aan_plugin.engine.kernels import native
from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.spec import EOS, PAD

ROOT = Path(__file__).absolute().parent.parent
PLUGIN = str(ROOT / "aan_plugin")
CASES = ROOT / "tests" / "cases"
CPU = torch.device("cpu")


def random_model(seed, source_size=31, target_size=37, dim=24, heads=2, layers=2, **options):
    """A fairseq model with no weight left at 0 or 1, whose outputs end at many lengths."""
    from aan_plugin.host.loading import build_model

    sizes = {"embed_dim": dim, "ffn_embed_dim": dim + 9, "attention_heads": heads, "layers": layers}
    settings = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in sizes.items()}
    settings |= {"arch": "transformer_aan", "max_source_positions": 200, "max_target_positions": 200, "dropout": 0.0}
    torch.manual_seed(seed)
    model = build_model(argparse.Namespace(**settings | options), source_size, target_size)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
        model.decoder.output_projection.weight[EOS] *= 1.5
    return model


def random_sources(seed, count, vocabulary=31, longest=12):
    rng = np.random.default_rng(seed)
    return [[*rng.integers(3, vocabulary, rng.integers(0, longest)).tolist(), EOS] for _ in range(count)]


def padded(sentences, left=True):
    width = max(map(len, sentences))
    rows = [[PAD] * (width - len(s)) + s if left else s + [PAD] * (width - len(s)) for s in sentences]
    return torch.tensor(rows)


def sample_of(sources):
    return {"net_input": {"src_tokens": padded(sources), "src_lengths": torch.tensor([len(s) for s in sources])}}


def kernel_names():
    core = native.library.installed()
    return ["torch", *(core.instruction_sets if core else [])]


def make_kernels(name, precision="fp32", threads=2):
    if name == "torch":
        return TorchKernels(CPU, precision)
    return native.NativeKernels(precision, threads, native.library.installed(), name)


def assert_same_hypotheses(found, expected, tolerance=1e-3):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert [h.tokens.tolist() for h in ours] == [h.tokens.tolist() for h in theirs]
        np.testing.assert_allclose([h.score for h in ours], [h.score for h in theirs], atol=tolerance, rtol=1e-4)
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(a.token_scores, b.token_scores, atol=tolerance)


def aan(*arguments):
    """Run the command in this process, and return its exit code."""
    from aan_plugin.cli.main import main

    return main([str(argument) for argument in arguments])


AAN = [sys.executable, "-m", "aan_plugin"]


def spawn(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result
