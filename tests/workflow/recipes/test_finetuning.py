"""--finetune-from"""

import shutil

import pytest
import torch

from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import load_checkpoint, num_updates
from aan_plugin.workflow.recipes import origin
from tests.helpers import fairseq, train, weights_of

LANGS = "en", "de"


def refusal(checkpoint, data=None, langs=LANGS):
    with pytest.raises(InputError) as error:
        origin.describe(checkpoint, data, langs)
    return str(error.value)


@pytest.mark.slow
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


def test_the_data_is_found_where_it_was_or_where_a_recipe_keeps_it(data, checkpoint, tmp_path):
    assert origin.describe(checkpoint, None, LANGS)[:2] == (data, "aan-no-ffn")
    state, moved = load_checkpoint(checkpoint), tmp_path / "work" / "aan" / "average.pt"
    state["cfg"]["task"]["data"] = "nowhere"
    moved.parent.mkdir(parents=True)
    torch.save(state, moved)
    assert "name it with --like DIR" in refusal(moved)
    assert origin.describe(moved, data, LANGS)[0] == data
    beside = shutil.copytree(data, tmp_path / "work" / "data")
    assert origin.describe(moved, None, LANGS)[0] == beside


def test_a_stock_transformer_keeps_its_architecture(transformer_checkpoint):
    _, system, flags = origin.describe(transformer_checkpoint, None, LANGS)
    assert system == "transformer"
    assert all(part in flags for part in ("--arch transformer ", "--encoder-embed-dim 16", "--share-all-embeddings"))


def test_other_dictionaries_or_languages_are_refused(data, checkpoint, transformer_checkpoint, tmp_path):
    other = shutil.copytree(data, tmp_path / "other")
    rows = (other / "dict.de.txt").read_text().splitlines(keepends=True)
    (other / "dict.de.txt").write_text("".join(rows[::-1]))
    assert "dict.de.txt is not the dictionary that" in refusal(checkpoint, other)
    (other / "dict.de.txt").write_text("".join(rows[1:]))
    assert f"{len(rows) + 3} pieces, not {len(rows) + 4}" in refusal(transformer_checkpoint, other)
    assert "translates en to de, not de to en" in refusal(checkpoint, langs=("de", "en"))


def test_the_checkpoints_own_data_is_reused_but_never_replaced(rehearse, tmp_path, monkeypatch):
    rehearse("--stages", "prepare,train")
    flags = "--stages", "prepare,train", "--finetune-from", rehearse.work / "aan" / "checkpoints" / "checkpoint_last.pt"
    found = rehearse.work / "data", "aan", "--arch transformer_aan --share-decoder-input-output-embed"
    monkeypatch.setattr(origin, "describe", lambda *_: found)
    assert "aan prepare" not in rehearse(*flags)
    assert rehearse.trained == ["aan.tuned"]
    assert [word for word in rehearse.trainings[0] if "--share" in word] == ["--share-decoder-input-output-embed"]
    assert "other cleaning" in rehearse(*flags, "--max-length", 9, status=2)
    (tmp_path / "train.en").write_text("Other text.\n")
    assert "choose another --work" in rehearse(*flags, status=2)
    assert (rehearse.work / "data" / "train.en-de.en.bin").read_text() != "Other text.\n"


def test_fairseqs_own_flag_does_not_train_on_other_dictionaries(rehearse, checkpoint, data):
    rehearse("--stages", "prepare")
    for lang in ("en", "de"):
        rows = (data / f"dict.{lang}.txt").read_text().splitlines(keepends=True)
        (rehearse.work / "data" / f"dict.{lang}.txt").write_text("".join(rows[::-1]))
    printed = rehearse("--", "--finetune-from-model", checkpoint, status=2)
    assert "their order differ" in printed
    assert "give the recipe --finetune-from" in printed
