"""Fixtures for the whole suite."""

import functools
import os
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest

# Before torch is imported, here or in a child process: the models are tiny, and one thread is the fastest for them.
os.environ["OMP_NUM_THREADS"] = "1"

ROOT = Path(__file__).absolute().parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and trained models that may lie beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("needs the data and models in ../shared")
    return folder


@pytest.fixture(scope="session")
def shared_checkpoint(shared, tmp_path_factory):
    """`shared_checkpoint("aan-tiny")` is a folder with checkpoint.pt, spm.model and dict.{en,de}.txt.

    Each is made once for all tests, so copy it before changing it.
    """

    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        tool = str(shared / "tools" / "make_checkpoint.py")
        argv = [tool, str(shared / "models" / name), str(folder), "--user-dir", str(ROOT / "aan_plugin")]
        with mock.patch.object(sys, "argv", argv):
            runpy.run_path(tool)["main"]()
        return folder

    return make
