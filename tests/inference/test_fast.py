"""`fast`: when the selector is used, what the user is told, and that results do not depend on the batch."""

import shutil

import numpy as np
import pytest

from aan_plugin import InputError, Translator
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.fast import THRESHOLD
from aan_plugin.engine.selector import Selector
from aan_plugin.formats.folder import SELECTOR, WEIGHTS, ModelFolder, add_selector
from aan_plugin.formats.tensors import StoredWeights
from aan_plugin.inference.model import Model
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.settings import Settings
from aan_plugin.text.framing import Framing
from aan_plugin.workflow.demo.corpus import generate
from tests.framed import MADLAD, NLLB, framed
from tests.helpers import aan

LINES = [source for source, _ in generate(30)] + ["A <b>dog</b> sees a cat at example.com."]
EN_DE = ("eng_Latn", "deu_Latn")


def with_selector(path, framing=None, langs=("en", "de"), rank=28, margin=6, most=12):
    """The selector previews from most of the state's channels, and picks few pieces."""
    folder = ModelFolder.open(framed(path, framing or Framing(), langs))
    matrix = StoredWeights(path / WEIGHTS, folder.tied)["decoder.output_projection.weight"].astype(np.float32)
    pieces, dim = matrix.shape
    zeros = np.zeros(dim, np.float32), np.zeros(pieces, np.float32)
    selector = Selector(zeros[0], np.eye(rank, dim, dtype=np.float32), matrix[:, :rank], zeros[1], most, margin)
    add_selector(path, selector, langs)
    return path


@pytest.fixture(scope="module")
def selects(tmp_path_factory):
    return with_selector(tmp_path_factory.mktemp("selects") / "model")


@pytest.fixture
def asked(monkeypatch):
    """The options of each search."""
    seen, search = [], Engine.search

    def watched(self, requests, options, batch_size=None):
        seen.append(options)
        return search(self, requests, options, batch_size)

    monkeypatch.setattr(Engine, "search", watched)
    return seen


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_results_are_the_same_at_any_batch_size_and_thread_count(selects, model, precision):
    def best(path, threads, batch_size):
        found = Translator.load(path, "cpu", precision, threads).nbest(LINES, 1, 4, batch_size, fast=True)
        return [line[0].text for line in found], [line[0].score for line in found]

    texts, scores = best(selects, 1, 1)
    assert len(set(texts)) > 20 and scores != pytest.approx(best(model, 1, 1)[1], abs=1e-3)
    for threads, batch_size in ((1, 7), (2, 64), (3, 2)):
        assert best(selects, threads, batch_size) == (texts, pytest.approx(scores, abs=1e-4))


@pytest.mark.slow
def test_worker_processes_use_the_selector(selects, tmp_path, capsys):
    (tmp_path / "in").write_text("\n".join(LINES))
    assert aan("translate", selects, "-i", tmp_path / "in", "--fast", "--scores", "--device", "cpu,cpu") == 0
    printed = capsys.readouterr()
    found = Translator.load(selects, "cpu").nbest(LINES, 1, fast=True)
    assert printed.out.splitlines() == [f"{n}\t{one.score:.4f}\t{one.text}" for n, (one,) in enumerate(found, 1)]
    assert "goes without" not in printed.err


def test_a_narrow_selector_does_not_end_an_nbest_list_early(tmp_path):
    """With a single pick in each step, EOS is the only other candidate."""
    translator = Translator.load(with_selector(tmp_path / "model", rank=32, margin=0.1), "cpu", "fp32")
    exact, fast = (translator.nbest(LINES, 4, fast=fast) for fast in (False, True))
    assert [line[0].text for line in fast] == [line[0].text for line in exact]
    assert {len(line) for line in fast} == {4}


def test_beams_are_dropped_only_for_a_single_result(selects, asked):
    translator = Translator.load(selects, "cpu")
    translator.translate(LINES[:1])
    translator.translate(LINES[:1], fast=True)
    assert len(translator.nbest(LINES[:1], 4, fast=True)[0]) == 4
    assert [(options.threshold, options.selects) for options in asked] == [
        (np.inf, False),
        (THRESHOLD, True),
        (np.inf, True),
    ]


@pytest.mark.parametrize(
    ("which", "options", "reason"),
    [
        ("model", {}, "--calibrate TEXT"),
        ("selects", {"shortlist": 50}, "shortlist"),
        ("selects", {"no_repeat_ngram_size": 2}, "n-gram"),
    ],
)
def test_going_without_the_selector_is_said_once(request, asked, caplog, which, options, reason):
    translator = Translator.load(request.getfixturevalue(which), "cpu")
    translator.translate(LINES[:1], **options)
    assert "goes without" not in caplog.text
    for _ in range(2):
        translator.translate(LINES[:1], fast=True, **options)
    (said,) = (message for message in caplog.messages if "goes without" in message)
    assert reason in said and (asked[-1].threshold, asked[-1].selects) == (THRESHOLD, False)


def test_the_command_says_so_too(model, tmp_path, capsys):
    (tmp_path / "in").write_text("\n".join(LINES))
    assert aan("translate", model, "-i", tmp_path / "in", "--fast") == 0
    assert capsys.readouterr().err.count("--fast goes without") == 1


@pytest.mark.parametrize(("framing", "expected"), [(NLLB, [True, False, False]), (MADLAD, [True, False, True])])
def test_a_selector_serves_only_its_own_direction(tmp_path, asked, caplog, framing, expected):
    translator = Translator.load(with_selector(tmp_path / "model", framing, EN_DE), "cpu")
    for source, target in (("en", "de"), ("en", "ja"), ("ja", "de")):
        translator.translate(LINES[:1], source=source, target=target, fast=True, carry=False)
    assert [options.selects for options in asked] == expected
    assert caplog.text.count("was learnt for eng_Latn to deu_Latn") == 1


def test_a_damaged_selector_is_refused_by_name(selects, tmp_path):
    copy = shutil.copytree(selects, tmp_path / "copy")
    (copy / SELECTOR).write_bytes((copy / SELECTOR).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{SELECTOR} is damaged"):
        Translator.load(copy, "cpu")


def test_greedy_search_skips_only_the_scores_that_nobody_reads(model, asked, tmp_path, capsys):
    translator, lines = Translator.load(model, "cpu"), [*LINES, " ".join(LINES[:3])]
    (tmp_path / "in").write_text("\n".join(lines))

    def was_scored():
        (scored,) = {options.scored for options in asked}
        asked.clear()
        return scored

    expected = [best.text for (best,) in translator.nbest(lines, 1, 1)]
    assert was_scored()
    assert translator.translate(lines, 1) == expected and not was_scored()
    assert aan("translate", model, "-i", tmp_path / "in", "--beam", 1, "--device", "cpu") == 0 and not was_scored()
    assert capsys.readouterr().out.splitlines() == expected
    assert aan("translate", model, "-i", tmp_path / "in", "--beam", 1, "--jsonl") == 0 and was_scored()
    assert translator.translate(lines, 1, search="paper") and was_scored()


def test_the_pipelines_scores_under_fast_are_the_exact_ones_if_the_selector_picks_all(tmp_path):
    pipelines = Pipelines(Model(with_selector(tmp_path / "model", margin=99, most=9999), "cpu", "fp32", 1))
    exact, fast = (pipelines.score(LINES[:5], ["", *LINES[6:10]], Settings(fast=fast)) for fast in (False, True))
    assert list(map(len, fast)) == list(map(len, exact))
    np.testing.assert_allclose(np.concatenate(fast), np.concatenate(exact), atol=0.02)
