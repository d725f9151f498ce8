"""Sampling from text: what decides a line's samples, and what does not."""

import threading

import pytest

from aan_plugin import Translator
from aan_plugin.engine.search import SearchOptions
from aan_plugin.inference.model import Model
from aan_plugin.inference.results import Warnings
from aan_plugin.inference.serving.served import Served
from aan_plugin.inference.settings import Settings
from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import aan

LINES = [pair.en for pair in generate(30, seed=3)]
HOT = {"sampling": True, "temperature": 2.0}


@pytest.fixture(scope="module")
def translator(model):
    return Translator.load(model, "cpu")


@pytest.fixture
def job(model, tmp_path):
    (tmp_path / "in").write_text("".join(line + "\n" for line in LINES))
    return "translate", model, "--device", "cpu", "-i", tmp_path / "in", "-o", tmp_path / "out"


@pytest.mark.parametrize("flags", ["--batch-size 1 --threads 2", "--workers 2", "--fast --beam 1"])
def test_the_command_samples_as_python_does_however_it_runs(translator, job, flags):
    assert aan(*job, "--sampling", "--temperature", 2, "--sampling-topp", 0.9, "--seed", 7, *flags.split()) == 0
    expected = translator.translate(LINES, **HOT, sampling_topp=0.9, seed=7)
    assert job[-1].read_text().splitlines() == expected != translator.translate(LINES, **HOT, sampling_topp=0.9)


def test_a_resumed_job_has_the_same_samples(translator, job, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    flags = "--sampling", "--temperature", 2
    with monkeypatch.context() as patch:
        patch.setattr(Warnings, "check", interrupt)
        assert aan(*job, *flags) == 130
    assert aan(*job, *flags, "--resume", "--seed", 2) == 2 and "another --seed" in capsys.readouterr().err
    assert aan(*job, *flags, "--resume") == 0 and "resuming after line 1" in capsys.readouterr().err
    assert job[-1].read_text().splitlines() == translator.translate(LINES, **HOT)


def test_equal_lines_and_equal_sentences_get_different_samples(translator):
    assert len(set(translator.translate([LINES[0]] * 20, **HOT))) > 10
    doubled = translator.translate([f"{LINES[0]} {LINES[0]}"] * 20, **HOT)
    assert sum(text[: len(text) // 2] == text[len(text) // 2 + 1 :] for text in doubled) < 10


def test_nbest_gives_every_line_that_many_samples_best_first(translator):
    lines = [LINES[0], f"{LINES[1]} 12345. {LINES[2]}", "", f"<b>{LINES[3]}</b>"]
    found = translator.nbest(lines, 6, **HOT)
    assert found == translator.nbest(lines, 6, beam=6, **HOT)
    for samples, first in zip(found, translator.translate(lines, **HOT), strict=True):
        scores = [sample.score for sample in samples]
        assert len(samples) == 6 and scores == sorted(scores, reverse=True)
        assert first in [sample.text for sample in samples]
    assert len({sample.text for sample in found[1]}) == 6
    assert all(sample.text.count("<b>") == 1 for sample in found[3])


def test_top_1_is_greedy_search(translator):
    assert translator.translate(LINES, **HOT, sampling_topk=1) == translator.translate(LINES, beam=1)


def test_a_server_numbers_the_passages_of_each_request(model, translator, monkeypatch):
    monkeypatch.setattr("aan_plugin.inference.pipelines._WINDOW", 7)
    served = Served(Model(model, "cpu", "auto", 1), Settings(SearchOptions(beam=1, **HOT)))
    found = served.translate(LINES, ("en", "de"), False, 100, threading.Event())
    assert [texts[0].text for texts in found] == translator.translate(LINES, **HOT)
    assert max(map(len, found)) == 8


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--sampling-topk 5", "--sampling-topk needs --sampling"),
        ("--sampling --sampling-topk 5 --sampling-topp 0.5", "--sampling-topk and --sampling-topp exclude each other"),
        ("--sampling --sampling-topp 1.5", "--sampling-topp must be above 0 and at most 1"),
        ("--sampling --beam 4 --nbest 2", "--sampling has no --beam"),
        ("--sampling --nbest 5000", "--nbest must be"),
        ("--sampling --temperature 0", "--temperature must be above 0"),
        ("--temperature 1e-7", "--temperature must be at least 0.001 without --sampling"),
        ("--sampling --seed -1", "--seed must be"),
    ],
)
def test_bad_flags_are_named_and_nothing_is_written(job, capsys, flags, complaint):
    assert aan(*job, *flags.split()) == 2
    assert complaint in capsys.readouterr().err and not job[-1].exists()
