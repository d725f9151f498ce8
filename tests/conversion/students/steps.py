"""The steps from a model folder to its student, and checks of their results."""

import contextlib
import io
import shlex

import numpy as np
import torch

from aan_plugin import Translator
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.models.pretrained import load_folder
from aan_plugin.plugin.tasks.folder import FolderConfig, FolderTask
from tests.helpers import aan, fairseq

DISTIL = ("--criterion", "aan_distillation", "--aan-teacher-share", 1, "--aan-freeze", "--optimizer", "aan_soap")


def model_in(folder):
    return load_folder(ModelFolder.open(folder))


def task_of(folder, text):
    return FolderTask(FolderConfig(data=str(text), aan_folder=str(folder)))


def whole_batch(folder, text):
    pairs = task_of(folder, text).read_pairs("valid")
    return pairs.collater([pairs[i] for i in range(len(pairs))])


@torch.no_grad()
def log_probabilities(model, batch):
    return model(**batch["net_input"])[0].log_softmax(-1)


def assert_scores_as_the_engine(model, folder, text, batch):
    real = batch["target"] != 1
    found = (log_probabilities(model, batch).gather(2, batch["target"][..., None])[..., 0] * real).sum(1) / real.sum(1)
    lines = [(text / f"valid.{side}").read_text().splitlines() for side in ("source", "target")]
    expected = np.array(Translator.load(folder, "cpu", "fp32").score(*lines))[batch["id"]]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert batch["ntokens"] == real.sum()


def convert(folder, output, *flags):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert aan("convert", folder, "-o", output, *flags) == 0
    return shlex.split(printed.getvalue())


def export(checkpoint, folder):
    assert aan("export", checkpoint, "--data", folder, "-o", checkpoint.with_suffix("")) == 0
    return checkpoint.with_suffix("")


def divergence(checkpoint, folder, text):
    """From the teacher, for each piece of the held-out text."""
    batch = whole_batch(folder, text)
    theirs, ours = (
        log_probabilities(load_folder(ModelFolder.open(path)), batch) for path in (folder, export(checkpoint, folder))
    )
    return (theirs.exp() * (theirs - ours)).sum(2)[batch["target"] != 1].mean().item()


def train(text, run, *flags, updates=3):
    schedule = ("--lr", 0.03, "--max-update", updates, "--max-tokens", 300, "--no-epoch-checkpoints")
    fairseq("train", text, "--save-dir", run, *schedule, "--distributed-world-size", 1, *flags)
    return run / "checkpoint_last.pt"
