"""Import, export and convert replace only their own job's output, and read text in any encoding."""

import shutil

import pytest
import torch

from aan_plugin.formats.checkpoints import load_checkpoint, save_checkpoint
from aan_plugin.formats.folder import ModelFolder
from tests.conversion.importing import seeded
from tests.helpers import FORMAT_1, aan

DATA = FORMAT_1 / "data"


def saved(name, path):
    return seeded.save(seeded.build(name), name, path)


def test_import_keeps_another_model_even_from_a_folder_of_the_same_name(tmp_path, capsys):
    first, second = saved("bart", tmp_path / "a" / "best"), saved("marian", tmp_path / "b" / "best")
    output = tmp_path / "model"
    assert aan("import", first, "-o", output) == aan("import", first, "-o", output) == 0
    assert aan("import", first, "-o", output, "--weights", "int8") == 2
    before = ModelFolder.open(output)
    assert aan("import", second, "-o", output) == 2
    assert "would replace a different model" in capsys.readouterr().err and ModelFolder.open(output) == before
    assert aan("import", second, "-o", output, "--overwrite") == 0
    assert ModelFolder.open(output).files != before.files
    (output / "notes.txt").touch()
    assert aan("import", first, "-o", output, "--overwrite") == 2 and (output / "notes.txt").exists()


def test_export_replaces_only_a_model_of_the_same_run(tmp_path, capsys):
    output = tmp_path / "model"

    def export(name, save_dir, *flags):
        state = load_checkpoint(FORMAT_1 / "checkpoint.pt")
        state["cfg"]["checkpoint"]["save_dir"] = save_dir
        state["model"]["decoder.layers.0.fc1.bias"] = state["model"]["decoder.layers.0.fc1.bias"] + len(name)
        save_checkpoint(state, tmp_path / name)
        return aan("export", tmp_path / name, "--data", DATA, "-o", output, *flags)

    shutil.copytree(FORMAT_1 / "model", output)
    assert export("1.pt", "run") == 2 and "does not record what it was made from" in capsys.readouterr().err
    assert export("1.pt", "run", "--overwrite") == 0
    older = ModelFolder.open(output)
    assert export("average.pt", "run") == 0
    newer = ModelFolder.open(output)
    assert newer.files != older.files
    assert export("average.pt", "other run") == 2
    assert "pass --overwrite" in capsys.readouterr().err and ModelFolder.open(output) == newer


def test_convert_replaces_only_the_same_conversion(tmp_path, capsys):
    teacher, output = tmp_path / "teacher", tmp_path / "start.pt"
    assert aan("import", saved("fsmt", tmp_path / "saved"), "-o", teacher) == 0
    shutil.copyfile(FORMAT_1 / "checkpoint.pt", output)
    assert aan("convert", teacher, "-o", output) == 2
    assert output.read_bytes() == (FORMAT_1 / "checkpoint.pt").read_bytes()
    assert aan("convert", teacher, "-o", output, "--overwrite") == aan("convert", teacher, "-o", output) == 0
    before = load_checkpoint(output)["model"]
    assert aan("convert", teacher, "-o", output, "--aan-mixer", "ssru") == 2
    assert "with other options" in capsys.readouterr().err
    torch.testing.assert_close(load_checkpoint(output)["model"], before)


@pytest.mark.parametrize("command", ["import", "export"])
def test_calibrate_has_the_encoding_flag_that_it_advises(tmp_path, capsys, command):
    text = tmp_path / "text"
    text.write_text("Un café, s'il vous plaît.\n", encoding="latin-1")
    source = (
        [saved("bart", tmp_path / "saved")] if command == "import" else [FORMAT_1 / "checkpoint.pt", "--data", DATA]
    )
    arguments = command, *source, "-o", tmp_path / "model", "--calibrate", text
    assert aan(*arguments) == 2 and "--encoding" in capsys.readouterr().err
    assert aan(*arguments, "--encoding", "latin-1") == 2 and "has 1 and 25" in capsys.readouterr().err
