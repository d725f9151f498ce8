"""Which checkpoints a recipe sets aside before it resumes."""

import builtins
import errno
import fractions
import io
import os
import zipfile

import pytest
import torch

from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import load_checkpoint, num_updates
from aan_plugin.workflow.recipes.resume import restore

formats = pytest.mark.parametrize("zipped", [True, False])


def save_run(folder, zipped=True, **extra):
    """Checkpoints of updates 2 and 4. Returns the path of the last."""
    for name, updates in (("checkpoint_1_2.pt", 2), ("checkpoint_last.pt", 4)):
        state = {"model": {"weight": torch.ones(500)}, "optimizer_history": [{"num_updates": updates}], **extra}
        torch.save(state, folder / name, _use_new_zipfile_serialization=zipped)
    return folder / name


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@formats
def test_a_checkpoint_cut_anywhere_is_set_aside(tmp_path, zipped):
    last = save_run(tmp_path, zipped)
    whole = last.read_bytes()
    for length in (*range(20), *range(20, len(whole), 23), len(whole) - 1):
        last.write_bytes(whole[:length])
        assert restore(tmp_path) == 2, length
        assert (tmp_path / "checkpoint_last.pt.broken").read_bytes() == whole[:length]
        (tmp_path / "checkpoint_last.pt.broken").unlink()
        assert num_updates(load_checkpoint(last)) == 2


def test_a_checkpoint_with_a_changed_weight_is_set_aside(tmp_path, capsys):
    last = save_run(tmp_path)
    one = torch.ones(1).numpy().tobytes()
    last.write_bytes(last.read_bytes().replace(one, bytes(4), 1))
    assert restore(tmp_path) == 2
    assert "checksums; setting it aside" in capsys.readouterr().err


@formats
def test_an_unlisted_type_stops_the_recipe_until_it_is_trusted(tmp_path, monkeypatch, zipped):
    save_run(tmp_path, zipped, share=fractions.Fraction(1, 3))
    (tmp_path / "checkpoint_1_1.pt").touch()
    before = contents(tmp_path)
    with pytest.raises(InputError) as refusal:
        restore(tmp_path)
    error = str(refusal.value)
    assert "checkpoint_1_2.pt holds fractions.Fraction" in error
    assert "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1" in error
    assert contents(tmp_path) == before
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert restore(tmp_path) == 4


@pytest.mark.parametrize(
    ("zipped", "owner", "function", "code"),
    [
        (True, builtins, "open", errno.EACCES),
        (True, io, "open", errno.ESTALE),
        (True, zipfile, "_EndRecData", errno.EIO),
        (True, zipfile.ZipExtFile, "read", errno.EIO),
        (True, torch, "load", errno.ENOMEM),
        (False, torch, "load", errno.ENOMEM),
    ],
)
def test_a_fault_of_the_machine_stops_the_recipe(tmp_path, monkeypatch, zipped, owner, function, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    save_run(tmp_path, zipped)
    before = contents(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(owner, function, fail)
        with pytest.raises(InputError) as refusal:
            restore(tmp_path)
    error = str(refusal.value)
    assert "checkpoint_1_2.pt" in error
    assert os.strerror(code) in error
    assert contents(tmp_path) == before
