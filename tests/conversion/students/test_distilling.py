"""`aan distil`, and training on what it stores."""

import shutil

import pytest
import torch

from aan_plugin import InputError
from aan_plugin.engine.engine import Engine
from aan_plugin.formats import predictions
from aan_plugin.models.pretrained_layers import FolderEncoder
from aan_plugin.plugin.tasks.folder import FolderConfig, FolderTask
from tests.conversion.students.steps import convert, divergence, log_probabilities, model_in, train
from tests.helpers import aan, weights_of

STORED = ("--criterion", "aan_distillation", "--aan-teacher-share", 1, "--optimizer", "aan_soap", "--aan-int8")


@pytest.fixture
def sources(text, tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "SHARD_LINES", 150)
    return shutil.copytree(text, tmp_path / "text", ignore=shutil.ignore_patterns("*.target"))


@pytest.fixture
def searched(monkeypatch):
    """The sizes of the engine's calls."""
    sizes, top_tokens = [], Engine.top_tokens
    monkeypatch.setattr(Engine, "top_tokens", lambda self, each: sizes.append(len(each)) or top_tokens(self, each))
    return sizes


def stored_pairs(folder, data, teacher=None):
    task = FolderTask(FolderConfig(data=str(data), aan_folder=str(folder), aan_stored_teacher=str(teacher or folder)))
    task.load_dataset("valid")
    return task.datasets["valid"]


@pytest.mark.parametrize("name", ["t5", "m2m100"])
@pytest.mark.parametrize("has_targets", [False, True])
def test_a_batch_has_the_teachers_distribution_at_each_position(imported, text, sources, name, has_targets):
    if has_targets:
        shutil.copy(text / "valid.target", sources)
    assert aan("distil", imported(name), sources, "--precision", "fp32") == 0
    assert ((sources / "valid.target").read_text() == (text / "valid.target").read_text()) == has_targets
    pairs = stored_pairs(imported(name), sources)
    batch = pairs.collater([pairs[i] for i in range(len(pairs))])
    expected = log_probabilities(model_in(imported(name)), batch)[batch["target"] != 1]
    assert len(expected) == batch["ntokens"]
    torch.testing.assert_close(batch["top_log_probabilities"], expected.gather(1, batch["top_ids"]), atol=2e-3, rtol=0)


def test_only_the_shards_that_are_missing_or_stale_are_made_again(imported, sources, searched):
    assert aan("distil", imported("t5"), sources) == 0 and searched == [12, 150, 150, 100]
    whole = (sources / "train.target").read_text()
    (sources / "train.target").unlink()
    (sources / "train.teacher" / "00002.safetensors").unlink()
    assert aan("distil", imported("t5"), sources) == 0 and searched[4:] == [100]
    assert (sources / "train.target").read_text() == whole

    own = (sources / "valid.target").read_text()
    (sources / "valid.target").write_text("w4\n" * 12)
    with pytest.raises(InputError, match="has changed since"):
        stored_pairs(imported("t5"), sources)
    assert aan("distil", imported("t5"), sources) == 0 and searched[5:] == [12]
    assert (sources / "valid.target").read_text() == "w4\n" * 12
    (sources / "valid.target").unlink()
    assert aan("distil", imported("t5"), sources) == 0 and (sources / "valid.target").read_text() == own


def test_its_own_translations_are_not_taken_for_those_of_a_changed_source(imported, sources, capsys):
    assert aan("distil", imported("t5"), sources) == 0
    lines = (sources / "valid.source").read_text().splitlines(keepends=True)
    (sources / "valid.source").write_text("".join(lines[::-1]))
    assert aan("distil", imported("t5"), sources) == 2
    assert "valid.target was written for another source" in capsys.readouterr().err


def test_bad_text_and_predictions_are_refused_by_name(imported, sources, capsys):
    folder = imported("t5")
    (sources / "valid.target").write_text("w4\n")
    assert aan("distil", folder, sources) == 2 and "valid.target has 1" in capsys.readouterr().err
    (sources / "valid.target").write_text("w4\n" * 11 + "w4 " * 2000)
    assert aan("distil", folder, sources) == 2 and "valid.target, line 12" in capsys.readouterr().err
    (sources / "valid.target").write_text("w4\n" * 12)
    with pytest.raises(InputError, match="run `aan distil"):
        stored_pairs(folder, sources)
    assert aan("distil", folder, sources, "-t", "fr") == 0
    with pytest.raises(InputError, match="another teacher or direction"):
        stored_pairs(folder, sources)
    assert aan("distil", folder, sources) == 2 and "train.target was written for another" in capsys.readouterr().err
    (sources / "valid.teacher" / "00000.safetensors").write_text("cut")
    assert aan("distil", folder, sources) == 2 and "00000.safetensors is damaged" in capsys.readouterr().err


@pytest.mark.slow
def test_a_student_learns_from_a_stored_teacher_and_encodes_each_sentence_once(imported, text, tmp_path, monkeypatch):
    folder, start, data = imported("t5"), tmp_path / "start.pt", shutil.copytree(text, tmp_path / "text")
    assert aan("distil", folder, data) == 0
    flags = *convert(folder, start, "--aan-mixer", "projected"), "--finetune-from-model", start, "--aan-freeze"
    flags += (*STORED, "--aan-stored-teacher", folder, "--disable-validation")
    encoded, forward = [], FolderEncoder.forward
    monkeypatch.setattr(FolderEncoder, "forward", lambda *given: encoded.append(len(given[1])) or forward(*given))
    cached = train(data, tmp_path / "cached", *flags, "--aan-encoder-cache", tmp_path, updates=40)
    assert sum(encoded) == 400
    plain = train(data, tmp_path / "plain", *flags, updates=40)
    assert sum(encoded) > 1000
    monkeypatch.undo()
    before, *after = (divergence(checkpoint, folder, text) for checkpoint in (start, cached, plain))
    assert max(after) < 0.8 * before and after[0] == pytest.approx(after[1], rel=0.15)


@pytest.mark.slow
def test_adapters_mend_a_pruned_model_and_resume_exactly(imported, text, tmp_path):
    folder, start, data = imported("t5"), tmp_path / "start.pt", shutil.copytree(text, tmp_path / "text")
    assert aan("distil", folder, data) == 0
    flags = convert(folder, start, "--keep", 0.5, "--aan-mixer", "attention", "--aan-rank", 4, "--fit", data)
    flags += [*STORED, "--aan-stored-teacher", folder, "--finetune-from-model", start]
    whole = train(data, tmp_path / "whole", *flags, updates=30)
    assert divergence(whole, folder, text) < 0.97 * divergence(start, folder, text)
    before, after = weights_of(start), weights_of(whole)
    assert {key.rpartition(".")[2] for key in before if not torch.equal(before[key], after[key])} == {"up", "down"}
    train(data, tmp_path / "parts", *flags, updates=13)
    torch.testing.assert_close(weights_of(train(data, tmp_path / "parts", *flags, updates=30)), after, rtol=0, atol=0)
