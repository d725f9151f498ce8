"""A model by name, and `aan info`. The Hub's cache is made here, and the Hub is never asked."""

import os
import subprocess
import sys

import pytest
import torch

from aan_plugin import InputError, Translator
from aan_plugin.inference.hub import folder_of, is_hub_name
from tests.conversion.importing import tokenisers
from tests.helpers import ROOT, aan

NAME, COMMIT = "someone/model", "1a" * 20


@pytest.fixture
def hub(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    repository = tmp_path / "hub" / "models--someone--model"
    snapshot = repository / "snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    size, _ = tokenisers.vocabulary_sizes(tokenisers.build("t5", snapshot))
    sizes = {"d_model": 16, "d_ff": 32, "d_kv": 8, "num_heads": 2, "num_layers": 1, "vocab_size": size}
    torch.manual_seed(0)
    config = transformers.T5Config(**sizes, task_specific_params=tokenisers.T5_TASKS, decoder_start_token_id=0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(snapshot)
    (snapshot / "README.md").write_text("---\nlicense: mit\n---\n")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    for name, value in {"HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 1, "AAN_CACHE": tmp_path / "cache"}.items():
        monkeypatch.setenv(name, str(value))
    return tmp_path / "hub"


@pytest.mark.slow
def test_two_processes_import_it_once_and_then_it_needs_no_hub(hub, capsys):
    command = [sys.executable, "-m", "aan_plugin", "translate", NAME, "-t", "de", "--max-len-b", "3", "--threads", "1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    processes = [subprocess.Popen(command, cwd=ROOT, text=True, **pipes) for _ in range(2)]
    (first, said), (second, also_said) = (process.communicate("A dog.\n", 120) for process in processes)
    assert [process.returncode for process in processes] == [0, 0], said + also_said
    assert first == second and (said + also_said).count(f"importing {NAME}") == 1
    os.rename(hub, hub.with_name("gone"))
    assert Translator.load(NAME).translate(["A dog."], target="de", max_len_b=3) == first.splitlines()

    assert aan("info", NAME) == 0
    facts = dict(map(str.strip, line.split(":", 1)) for line in capsys.readouterr().out.splitlines())
    assert [facts[name] for name in ("origin", "revision", "licence", "mixer")] == [NAME, COMMIT, "mit", "attention"]
    assert "en to de" in facts["languages"] and facts["decoder"].startswith("1 layers, width 16, FFN 32, 2 heads")

    with pytest.raises(InputError, match="someone/else is not a folder, and its download failed"):
        folder_of("someone/else")


def test_a_mistyped_path_is_no_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    models = ["org/model", "run/model", "model", "./org/model", "/org/model", "org/../x", "org/..", tmp_path / "a"]
    assert list(filter(is_hub_name, models)) == ["org/model"]


def test_info_describes_a_trained_model(model, capsys):
    assert aan("info", model) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "origin: trained with fairseq" in printed and "from en; to de" in printed and "format: 1" in printed
