"""Fixtures for the whole suite."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

# Before torch is imported, here or in a child process: the models are tiny, and one thread is the fastest for them.
os.environ["OMP_NUM_THREADS"] = "1"

ROOT = Path(__file__).absolute().parent.parent


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and trained models that may lie beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("needs the data and models in ../shared")
    return folder


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A data folder of synthetic English-German. Its test set has 19 lines, which is no multiple of 8."""
    from aan_plugin.workflow.demo.corpus import generate
    from tests.helpers import aan, write_pairs

    folder, pairs = tmp_path_factory.mktemp("corpus"), generate(330)
    splits = {"train": pairs[:300], "valid": pairs[300:311], "test": pairs[311:]}
    flags = [word for name, part in splits.items() for word in (f"--{name}", write_pairs(folder / name, part))]
    assert aan("prepare", "-s", "en", "-t", "de", *flags, "-o", folder / "data") == 0
    return folder / "data"


@pytest.fixture(scope="session")
def checkpoint(data, tmp_path_factory):
    from tests.helpers import train

    return train(
        data, tmp_path_factory.mktemp("aan"), "--task", "aan_translation", "--share-all-embeddings", updates=30
    )


@pytest.fixture(scope="session")
def transformer_checkpoint(data, tmp_path_factory):
    from tests.helpers import train

    return train(data, tmp_path_factory.mktemp("transformer"), "--share-all-embeddings", arch="transformer", updates=30)


@pytest.fixture(scope="session")
def model():
    """A model folder that has learnt enough of the synthetic corpus to give different sentences different outputs."""
    return ROOT / "tests" / "format-1" / "model"


@pytest.fixture(scope="session")
def multilingual_data(tmp_path_factory):
    """A data folder for en-de and en-fr, in which fr is a copy of de and all splits are the same 16 lines."""
    kept, folder = ROOT / "tests" / "format-1" / "data", tmp_path_factory.mktemp("multilingual")
    for lang in ("en", "de", "fr"):
        shutil.copyfile(kept / "dict.en.txt", folder / f"dict.{lang}.txt")
    for file, split, lang in itertools.product(kept.glob("valid.en-de.*"), ("train", "valid"), ("de", "fr")):
        shutil.copyfile(file, folder / file.name.replace("valid", split).replace("de", lang))
    for name in ("spm.model", "valid.en", "valid.de"):
        shutil.copyfile(kept / name, folder / name)
    return folder
