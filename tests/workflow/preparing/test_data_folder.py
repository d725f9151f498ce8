import json
import os
import shutil
from pathlib import Path

import pytest

from aan_plugin import InputError
from aan_plugin.files import atomic_folder
from tests.helpers import aan, write_pairs
from tests.workflow.preparing.test_prepare import PAIRS, contents, prepare, record

RELEASED = Path(__file__).parents[2] / "format-1" / "data"


@pytest.fixture
def texts(tmp_path):
    return write_pairs(tmp_path / "first", PAIRS[:60]), write_pairs(tmp_path / "second", PAIRS[60:])


@pytest.mark.parametrize("released", [False, True])
def test_a_second_run_replaces_its_own_files_and_no_others(tmp_path, texts, released):
    data = tmp_path / "data"
    if released:
        shutil.copytree(RELEASED, data)
    else:
        assert prepare(texts[0], data, "--test", texts[0]) == 0
    (data / "train.run1").mkdir()
    theirs = ["train.log", "test.hyp", "train.run1/last.pt", "dict.fr.txt", "train.fr-it.fr.idx", "valid.fr"]
    for name in theirs:
        (data / name).write_text(name)
    assert prepare(texts[1], data, "--subwords", "bpe") == 0
    assert [(data / name).read_text() for name in theirs] == theirs
    for name in theirs:
        (data / name).unlink()
    (data / "train.run1").rmdir()
    assert prepare(texts[1], tmp_path / "fresh", "--subwords", "bpe") == 0
    assert contents(data) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("name", ["valid.de", "test.de", "bpe.codes", "prepare.json"])
def test_an_edited_or_foreign_file_in_the_way_is_refused(tmp_path, texts, capsys, name):
    data = tmp_path / "data"
    assert prepare(texts[0], data) == 0
    (data / name).write_text("mine\n")
    before = contents(data)
    assert prepare(texts[1], data, "--test", texts[1], "--subwords", "bpe") == 2
    assert name in capsys.readouterr().err
    assert contents(data) == before


def test_an_input_in_the_folder_is_not_replaced(tmp_path, texts, capsys):
    assert prepare(texts[0], tmp_path / "data") == 0
    assert prepare(tmp_path / "data" / "train", tmp_path / "data", "--max-length", 9) == 2
    assert "train.de is an input" in capsys.readouterr().err


def test_another_direction_is_kept_and_never_invalidated(tmp_path, texts, capsys):
    data = tmp_path / "data"
    assert prepare(texts[0], data) == 0
    before = contents(data)
    reverse = ["prepare", "-s", "de", "-t", "en", "-o", data]
    assert aan(*reverse, "--train", texts[1], "--valid", texts[1]) == 2
    assert "train.en-de.de.idx depends on dict.de.txt" in capsys.readouterr().err
    assert contents(data) == before
    assert aan(*reverse, "--train", texts[0], "--valid", texts[0], "--like", data) == 0
    del before["prepare.json"]
    assert before.items() <= contents(data).items()
    assert {*before, "train.de-en.de.bin"} <= record(data)["files"].keys()


@pytest.mark.parametrize("moves", [0, 1, 5, 11])
def test_a_run_that_stops_among_its_renames_is_finished_by_the_next(tmp_path, texts, monkeypatch, moves):
    data, fresh = tmp_path / "data", tmp_path / "fresh"
    assert prepare(texts[0], data) == prepare(texts[1], fresh) == 0
    replace, left = os.replace, iter(range(moves))

    def failing(source, destination):
        if Path(destination).parent == data and next(left, None) is None:
            raise OSError("stopped")
        replace(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        assert prepare(texts[1], data) != 0
    assert not list(data.glob("dict.*"))  # so fairseq cannot train on half a folder
    assert prepare(texts[1], data, "--vocab-size", 5) == 2
    assert contents(data) == contents(fresh)


@pytest.mark.parametrize("fault", ["unlisted", "folder", "no record"])
def test_a_model_folder_is_replaced_only_if_it_lists_all_that_it_holds(tmp_path, fault):
    model = tmp_path / "model"
    model.mkdir()
    listed = {} if fault == "unlisted" else {"spm.model": ""}
    (model / "config.json").write_text(json.dumps({} if fault == "no record" else {"files": listed}))
    (model / "spm.model").mkdir() if fault == "folder" else (model / "spm.model").touch()
    with pytest.raises(InputError, match=r"spm\.model"), atomic_folder(model, ["config.json", "spm.model"]):
        pass
    assert (model / "spm.model").exists()
