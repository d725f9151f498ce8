import argparse
import collections
import dataclasses
import os
import pathlib
import re

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import load_checkpoint, num_updates, save_checkpoint, settings


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@dataclasses.dataclass
class Settings:
    rates: list[float] = dataclasses.field(default_factory=lambda: [0.1])
    folder: pathlib.Path = pathlib.Path("/data/bin")


def checkpoint(**extra):
    weight = torch.arange(6.0).view(2, 3)
    return {"model": collections.OrderedDict(a=weight, tied=weight, b=weight.bfloat16()), **extra}


@pytest.mark.parametrize("zipped", [True, False])
def test_both_torch_formats_keep_weights_ties_and_numbers(tmp_path, zipped):
    state = checkpoint(
        args=argparse.Namespace(arch="transformer"),
        extra_state={"best": np.float64(2.5), "counts": np.arange(3), "raw": b"\xff"},
        optimizer_history=[{"num_updates": 7}],
    )
    torch.save(state, tmp_path / "c.pt", _use_new_zipfile_serialization=zipped)
    loaded = load_checkpoint(tmp_path / "c.pt")
    assert all(torch.equal(loaded["model"][name], value) for name, value in state["model"].items())
    assert loaded["model"]["a"].data_ptr() == loaded["model"]["tied"].data_ptr()
    extra = loaded["extra_state"]
    assert (extra["best"], extra["counts"].tolist(), extra["raw"]) == (2.5, [0, 1, 2], b"\xff")
    assert settings(loaded, "model") == {"arch": "transformer"}
    assert num_updates(loaded) == 7


def test_pickled_omegaconf_comes_back_as_plain_data(tmp_path):
    plain = {"task": {"source_lang": "en", "lr": [0.1], "none": None}, "model": argparse.Namespace(layers=2)}
    torch.save(checkpoint(cfg=OmegaConf.create(plain, flags={"allow_objects": True})), tmp_path / "c.pt")
    loaded = load_checkpoint(tmp_path / "c.pt")
    assert type(loaded["cfg"]) is dict
    assert loaded["cfg"] == plain
    assert settings(loaded, "model") == {"layers": 2}


@pytest.mark.parametrize(("zipped", "protocol"), [(True, 2), (False, 2), (True, 4)])
def test_settings_that_name_their_own_classes_load_as_data(tmp_path, zipped, protocol):
    """torch's own weights-only loader reads none of these."""
    state = checkpoint(cfg=OmegaConf.create({"task": OmegaConf.structured(Settings)}))
    torch.save(state, tmp_path / "c.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert settings(load_checkpoint(tmp_path / "c.pt"), "task") == {"rates": [0.1], "folder": "/data/bin"}


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_code_runs_only_on_request(tmp_path, zipped):
    state = checkpoint(extra=MakesFolder(tmp_path / "ran"))
    torch.save(state, tmp_path / "c.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match=r"c\.pt holds \w+\.mkdir.*--trust-pickle"):
        load_checkpoint(tmp_path / "c.pt")
    assert not (tmp_path / "ran").exists()
    load_checkpoint(tmp_path / "c.pt", trust_pickle=True)
    assert (tmp_path / "ran").is_dir()


@pytest.mark.parametrize("fault", ["missing", "empty", "cut", "cut-old", "text", "no-model"])
def test_a_bad_file_is_named(tmp_path, fault):
    path = tmp_path / "c.pt"
    torch.save([1] if fault == "no-model" else checkpoint(), path, _use_new_zipfile_serialization=fault != "cut-old")
    whole = path.read_bytes()
    path.write_bytes({"empty": b"", "cut": whole[:-40], "cut-old": whole[:-9], "text": b"hello\n"}.get(fault, whole))
    if fault == "missing":
        path.unlink()
    with pytest.raises(InputError, match=re.escape(str(path))):
        load_checkpoint(path)


def test_a_checkpoint_can_be_saved_over_the_file_that_it_is_mapped_from(tmp_path):
    save_checkpoint(checkpoint(), tmp_path / "c.pt")
    state = load_checkpoint(tmp_path / "c.pt")
    save_checkpoint({**state, "note": 1}, tmp_path / "c.pt")
    assert torch.equal(load_checkpoint(tmp_path / "c.pt")["model"]["a"], checkpoint()["model"]["a"])
    assert os.listdir(tmp_path) == ["c.pt"]
