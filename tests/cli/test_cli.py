import os

import pytest

from aan_plugin.cli.main import COMMANDS
from aan_plugin.workflow.demo import steps
from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import PLUGIN, ROOT, aan


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        aan(command, "--help")
    assert stopped.value.code == 0
    assert f"usage: aan {command}" in capsys.readouterr().out


def test_path_prints_the_user_dir(capsys):
    assert aan("path") == 0
    assert capsys.readouterr().out == PLUGIN + "\n"


@pytest.mark.parametrize(
    "command",
    [
        "translate X",
        "average X -o out",
        "convert X -o out",
        "export X --data . -o out",
        "score X X --lang de",
        "bench X",
    ],
)
def test_a_missing_file_is_named_without_a_traceback(command, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert aan(*command.replace("X", "nowhere").split()) == 2
    assert "nowhere" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_demo_runs_to_its_end(tmp_path, monkeypatch, capsys):
    """Its own commands, with less text and fewer updates."""
    monkeypatch.setattr(steps, "_SIZES", {"train": 200, "valid": 4, "test": 4})
    monkeypatch.setattr(steps, "_TRAINING", f"{steps._TRAINING} --max-update 4 --log-interval 2")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    assert aan("demo", tmp_path) == 0
    printed = capsys.readouterr().out
    for shown in ("ppl=", "decoding with the AAN engine", "signature: nrefs:1", "agree on 4 of the 4", "Try it:"):
        assert shown in printed
    assert len((tmp_path / "test.de").read_text("utf-8").splitlines()) == 4


def test_the_demo_leaves_other_files_alone(tmp_path):
    (tmp_path / "notes").touch()
    assert aan("demo", tmp_path) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_the_demo_corpus_has_german_word_order_and_no_repeats():
    pairs = generate(2000)
    assert len({pair.en for pair in pairs}) == 2000
    subordinate = [pair.de for pair in pairs if pair.en.startswith("I know that") and " sees " in pair.en]
    assert subordinate
    assert all(german.endswith(" sieht.") for german in subordinate)
