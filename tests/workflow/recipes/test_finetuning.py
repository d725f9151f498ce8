"""--finetune-from"""

import shutil

import pytest
import torch

from aan_plugin.formats.checkpoints import load_checkpoint, num_updates
from aan_plugin.workflow.recipes.__main__ import main
from tests.helpers import fairseq, train, weights_of


@pytest.fixture
def origin(capsys):
    def ask(checkpoint, *flags, langs=("en", "de")):
        capsys.readouterr()
        status = main(["origin", *map(str, (checkpoint, "-s", langs[0], "-t", langs[1], *flags))])
        printed = capsys.readouterr()
        return status, printed.err if status else printed.out.splitlines()

    return ask


def test_new_text_gets_the_checkpoints_subwords_and_trains_its_weights(rehearse, data, tmp_path, monkeypatch):
    start = train(data, tmp_path / "start", "--task", "aan_translation", "--aan-mixer", "ssru", updates=1)
    rehearse("--finetune-from", start, "--updates", 2, "--stages", "prepare,train", REAL_PREPARE="yes")
    assert rehearse.trained == ["ssru.tuned"]
    for name in ("spm.model", "dict.en.txt", "dict.de.txt"):
        assert (rehearse.work / "data" / name).read_bytes() == (data / name).read_bytes()

    last = rehearse.work / "ssru.tuned" / "checkpoints" / "checkpoint_last.pt"
    last.unlink()
    monkeypatch.chdir(tmp_path)
    (arguments,) = rehearse.trainings
    fairseq("train", *arguments)
    assert num_updates(load_checkpoint(last)) == 2
    old, new = weights_of(start), weights_of(last)
    torch.testing.assert_close(new, old, atol=2e-3, rtol=0)  # its embeddings are not shared, as the recipe's would be
    assert not torch.equal(new["decoder.layers.0.fc1.weight"], old["decoder.layers.0.fc1.weight"])


def test_the_data_is_found_where_it_was_or_where_a_recipe_keeps_it(origin, data, checkpoint, tmp_path):
    assert origin(checkpoint)[1][:2] == [str(data), "aan-no-ffn"]
    state, moved = load_checkpoint(checkpoint), tmp_path / "work" / "aan" / "average.pt"
    state["cfg"]["task"]["data"] = "nowhere"
    moved.parent.mkdir(parents=True)
    torch.save(state, moved)
    status, said = origin(moved)
    assert (status, "name it with --like DIR" in said) == (2, True)
    assert origin(moved, "--data", data)[1][0] == str(data)
    beside = shutil.copytree(data, tmp_path / "work" / "data")
    assert origin(moved)[1][0] == str(beside)


def test_a_stock_transformer_keeps_its_architecture(origin, transformer_checkpoint):
    _, (_, system, flags) = origin(transformer_checkpoint)
    assert system == "transformer"
    assert all(part in flags for part in ("--arch transformer ", "--encoder-embed-dim 16", "--share-all-embeddings"))


def test_other_dictionaries_or_languages_are_refused(origin, data, checkpoint, transformer_checkpoint, tmp_path):
    other = shutil.copytree(data, tmp_path / "other")
    rows = (other / "dict.de.txt").read_text().splitlines(keepends=True)
    (other / "dict.de.txt").write_text("".join(rows[::-1]))
    assert "dict.de.txt is not the dictionary that" in origin(checkpoint, "--data", other)[1]
    (other / "dict.de.txt").write_text("".join(rows[1:]))
    assert f"{len(rows) + 3} pieces, not {len(rows) + 4}" in origin(transformer_checkpoint, "--data", other)[1]
    assert "translates en to de, not de to en" in origin(checkpoint, langs=("de", "en"))[1]
    assert "is a folder" in origin(checkpoint.parent)[1]


def test_the_checkpoints_own_data_is_reused_but_never_replaced(rehearse, tmp_path):
    rehearse("--stages", "prepare,train")
    flags = "--stages", "prepare,train", "--finetune-from", rehearse.work / "aan" / "checkpoints" / "checkpoint_last.pt"
    found = f"{rehearse.work}/data\naan\n--arch transformer_aan"
    assert "aan prepare" not in rehearse(*flags, ORIGIN=found)
    assert rehearse.trained == ["aan.tuned"]
    (tmp_path / "train.en").write_text("Other text.\n")
    assert "choose another --work" in rehearse(*flags, ORIGIN=found, status=2)
    assert (rehearse.work / "data" / "train.en-de.en.bin").read_text() != "Other text.\n"


def test_fairseqs_own_flag_does_not_train_on_other_dictionaries(rehearse, checkpoint, data):
    rehearse("--stages", "prepare")
    for lang in ("en", "de"):
        rows = (data / f"dict.{lang}.txt").read_text().splitlines(keepends=True)
        (rehearse.work / "data" / f"dict.{lang}.txt").write_text("".join(rows[::-1]))
    printed = rehearse("--", "--finetune-from-model", checkpoint, status=2)
    assert "their order differ" in printed
    assert "give the recipe --finetune-from" in printed
