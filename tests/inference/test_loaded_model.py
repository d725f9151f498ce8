"""A loaded model is the one that was verified, and no longer depends on its files."""

import os
import shutil

import pytest

from aan_plugin import InputError, Translator
from aan_plugin.formats import folder
from aan_plugin.inference.model import Model
from tests.helpers import FORMAT_1, aan

LINES = [line.split("\t")[0] for line in (FORMAT_1 / "expected.tsv").read_text("utf-8").splitlines()]


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


def zero_the_end(file):
    """In place, keeping the size and the modification time."""
    before = file.stat()
    with open(file, "r+b") as opened:
        opened.seek(before.st_size // 2)
        opened.write(bytes(before.st_size // 2))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_files_may_be_overwritten_and_removed_once_it_is_loaded(tmp_path, model, precision):
    assert aan("export", FORMAT_1 / "checkpoint.pt", "--data", FORMAT_1 / "data", "-o", tmp_path / "fp32") == 0
    for path, options in ((tmp_path / "fp32", {}), (shutil.copytree(model, tmp_path / "int8"), {"shortlist": 100})):
        expected = Translator.load(path, "cpu", precision).nbest(LINES, 1, **options)
        translator = Translator.load(path, "cpu", precision)
        for file in path.iterdir():
            zero_the_end(file)
        shutil.rmtree(path)
        assert translator.nbest(LINES, 1, **options) == expected


@pytest.mark.parametrize("name", folder.ModelFolder.open(FORMAT_1 / "model").files)
@pytest.mark.parametrize("how", ["in place", "renamed"])
def test_a_file_that_changes_after_its_checksum_was_checked_is_refused(copy, monkeypatch, name, how):
    verify = folder.ModelFolder._verify

    def verify_then_change(self):
        verify(self)
        if how == "renamed":
            shutil.copy2(copy / name, copy / "new").replace(copy / name)
        zero_the_end(copy / name)

    monkeypatch.setattr(folder.ModelFolder, "_verify", verify_then_change)
    with pytest.raises(InputError, match=f"{name} changed while the model was loading"):
        Translator.load(copy)


def test_a_late_worker_refuses_another_model(copy):
    checksum = folder.ModelFolder.open(copy).checksum
    assert Model(copy, "cpu", "fp32", 1, checksum).folder.checksum == checksum
    assert aan("export", FORMAT_1 / "checkpoint.pt", "--data", FORMAT_1 / "data", "-o", copy, "--overwrite") == 0
    with pytest.raises(InputError, match="was replaced by another model"):
        Model(copy, "cpu", "fp32", 1, checksum)


@pytest.mark.parametrize("name", folder.ModelFolder.open(FORMAT_1 / "model").files)
@pytest.mark.parametrize("damage", [b"", b"\xff" * 9999, None], ids=["empty", "noise", "missing"])
def test_a_damaged_file_is_named_for_its_checksum_whatever_reading_it_raises(copy, name, damage):
    (copy / name).unlink() if damage is None else (copy / name).write_bytes(damage)
    with pytest.raises(InputError, match=f"{name} is (missing|damaged or from another model)"):
        Translator.load(copy)
