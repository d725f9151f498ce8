import argparse
import os
import pickle
import sys

import fairseq
import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from aan_plugin.formats.checkpoints import load_checkpoint
from aan_plugin.plugin.compat.batching import with_last_batch
from build_support import bundle
from build_support.patching import PatchError, apply_patch
from tests.helpers import FORMAT_1, spawn

bundled = pytest.mark.skipif(bundle.FOLDER not in fairseq.__file__, reason="tests the bundled fairseq")


def test_a_dropped_last_batch_is_put_back():
    def dropping(indices):
        return [indices[start : start + 8] for start in range(0, len(indices) - 7, 8)]

    for count in (3, 16, 19):
        assert np.concatenate(with_last_batch(dropping)(iter(range(count)))).tolist() == list(range(count))


@pytest.mark.slow
@bundled
def test_the_bundle_never_shadows_another_fairseq(tmp_path):
    (tmp_path / "fairseq").mkdir()
    (tmp_path / "fairseq" / "__init__.py").write_text("owner = 'user'")
    script = f"import sys; sys.path.append({str(tmp_path)!r}); import fairseq; print(fairseq.owner)"
    assert spawn(sys.executable, "-c", script).stdout == "user\n"


@bundled
def test_the_bundle_runs_no_pickled_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"args": argparse.Namespace(), "model": Payload()}, tmp_path / "bad.pt")
    with pytest.raises(pickle.UnpicklingError, match="could run code"):
        fairseq.checkpoint_utils.load_checkpoint_to_cpu(str(tmp_path / "bad.pt"))
    assert not (tmp_path / "ran").exists()


@bundled
@pytest.mark.parametrize("zipped", [True, False])
def test_the_bundle_loads_what_other_builds_stored(tmp_path, zipped):
    state, words = load_checkpoint(FORMAT_1 / "checkpoint.pt"), fairseq.data.Dictionary()
    words.add_symbol("Hund")
    state["cfg"] = OmegaConf.create(state["cfg"], flags={"allow_objects": True})
    state["extra_state"]["train_meters"] = {"loss": fairseq.meters.AverageMeter()}
    state["task_state"] = {"dictionary": words}
    torch.save(state, tmp_path / "c.pt", _use_new_zipfile_serialization=zipped)
    loaded = fairseq.checkpoint_utils.load_checkpoint_to_cpu(str(tmp_path / "c.pt"))
    assert (loaded["cfg"].task._name, loaded["cfg"].model.arch) == (state["cfg"].task._name, state["cfg"].model.arch)
    assert loaded["task_state"]["dictionary"].index("Hund") == 4
    torch.testing.assert_close(loaded["model"], state["model"])


def test_the_plugin_lets_an_unpatched_fairseq_load_its_checkpoints(tmp_path):
    state = {"args": argparse.Namespace(lr=0.5), "best": np.float64(2.5), "counts": np.arange(3, dtype=np.int16)}
    torch.save(state, tmp_path / "c.pt")
    loaded = torch.load(tmp_path / "c.pt", weights_only=True)
    assert (loaded["args"].lr, loaded["best"], loaded["counts"].tolist()) == (0.5, 2.5, [0, 1, 2])


def test_a_patch_applies_exactly_or_stops_the_build(tmp_path):
    (tmp_path / "fix.patch").write_text("Why.\n\n--- a/file\n+++ b/file\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n")
    (tmp_path / "file").write_text("one\ntwo\n")
    apply_patch(tmp_path / "fix.patch", tmp_path)
    assert (tmp_path / "file").read_text() == "one\n2\n"
    with pytest.raises(PatchError, match="does not apply to file"):
        apply_patch(tmp_path / "fix.patch", tmp_path)


def test_an_sdist_with_another_hash_stops_the_build(tmp_path, monkeypatch):
    (tmp_path / "fairseq.tar.gz").write_text("something else")
    monkeypatch.setenv(bundle.SDIST_VARIABLE, str(tmp_path / "fairseq.tar.gz"))
    with pytest.raises(bundle.BundleError, match="not the official"):
        bundle.find_sdist(tmp_path)


ENDS_IN_MID_EPOCH = """
import atexit, threading, time
atexit.register(lambda: print(threading.active_count()))  # the first to be registered is the last to run
import aan_plugin, torch
from fairseq.data.iterators import BufferedIterator

class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        return torch.ones(300, 300).matrix_power(9)

def read_ahead(room):
    return BufferedIterator(room, torch.utils.data.DataLoader(Batches(), num_workers={workers}))

busy, waiting = read_ahead(10**6), read_ahead(1)
next(waiting), next(busy)
while not waiting._queue.full():
    time.sleep(0.01)
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_no_thread_is_left_reading_batches_when_python_shuts_down(workers):
    assert spawn(sys.executable, "-c", ENDS_IN_MID_EPOCH.format(workers=workers)).stdout == "1\n"
