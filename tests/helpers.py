"""Small random models and comparisons that several test folders use."""

import argparse
import contextlib
import importlib
import io
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from aan_plugin.engine.kernels import native
from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.spec import EOS, PAD
from aan_plugin.formats.checkpoints import load_checkpoint

ROOT = Path(__file__).absolute().parent.parent
PLUGIN = str(ROOT / "aan_plugin")
CASES = ROOT / "tests" / "cases"
FORMAT_1 = ROOT / "tests" / "format-1"
CPU = torch.device("cpu")


def random_model(seed, source_size=31, target_size=37, dim=24, heads=2, layers=2, **options):
    """A fairseq model with no weight left at 0 or 1, whose outputs end at many lengths."""
    from aan_plugin.plugin.compat.loading import build_model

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
    core = native.loader.installed()
    return ["torch", *(core.instruction_sets if core else [])]


def make_kernels(name, precision="fp32", threads=2):
    if name == "torch":
        return TorchKernels(CPU, precision)
    return native.NativeKernels(precision, threads, native.loader.installed(), name)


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


def fairseq(command, *arguments):
    """Run fairseq-COMMAND with the plugin in this process, and return what it printed."""
    from fairseq.logging import metrics

    metrics.reset()
    argv = [command, *map(str, arguments), "--user-dir", PLUGIN, "--cpu", "--num-workers", "0"]
    with mock.patch.object(sys, "argv", argv), contextlib.redirect_stdout(io.StringIO()) as printed:
        importlib.import_module(f"fairseq_cli.{command}").cli_main()
    return printed.getvalue()


SMALL = "--encoder-layers 1 --decoder-layers 2 --encoder-embed-dim 16 --encoder-ffn-embed-dim 32".split()  # noqa: SIM905


def train(data, folder, *flags, arch="transformer_aan_tiny", updates=4):
    """Returns the path of the last checkpoint."""
    fairseq(
        "train",
        *(data, "--arch", arch, *SMALL, "--save-dir", folder, "--max-update", updates, "--max-tokens", 400),
        *(
            "--optimizer",
            "adam",
            "--lr",
            0.003,
            "--criterion",
            "label_smoothed_cross_entropy",
            "--label-smoothing",
            0.1,
        ),
        *("--distributed-world-size", 1, "--no-epoch-checkpoints", *flags),
    )
    return Path(folder, "checkpoint_last.pt")


def hypotheses_in(log):
    """The number, score and text of each H line that fairseq printed."""
    return [(int(n), float(score), text) for n, score, text in re.findall(r"^H-(\d+)\t(\S+)\t(.*)$", log, re.M)]


def assert_same_output(found, expected, count):
    ours, theirs = hypotheses_in(found), hypotheses_in(expected)
    assert len(ours) == count
    assert [(number, text) for number, _, text in ours] == [(number, text) for number, _, text in theirs]
    np.testing.assert_allclose([row[1] for row in ours], [row[1] for row in theirs], atol=1e-3)


def weights_of(checkpoint):
    state = load_checkpoint(checkpoint)["model"]
    return {name: value for name, value in state.items() if not name.endswith("_float_tensor")}


def write_pairs(prefix, pairs, langs=("en", "de")):
    for lang, lines in zip(langs, zip(*pairs, strict=True), strict=True):
        Path(f"{prefix}.{lang}").write_text("".join(line + "\n" for line in lines), "utf-8")
    return prefix
