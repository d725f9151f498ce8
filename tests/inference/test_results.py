"""Token scores, alignments, the iterator, the call for asyncio, and a glossary through every door."""

import asyncio
import itertools
import json
import threading
from dataclasses import replace

import numpy as np
import pytest

from aan_plugin import InputError, Translator
from aan_plugin.engine.batch import Batch
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import aan

SHEEP, SCHAF = "A sheep hears a dog.", "Ein Schaf hört einen Hund."
LINES = [source for source, _ in generate(30)]


@pytest.fixture(scope="module")
def translator(model):
    return Translator.load(model, "cpu", "fp32", 1)


def test_token_scores_are_the_models_own(translator):
    (plain,), (found,), (blank,) = *translator.nbest([SHEEP], 1), *translator.nbest([SHEEP, ""], 1, token_scores=True)
    assert (plain.tokens, plain.alignment, blank.tokens) == (None, None, [])
    pieces, scores = zip(*found.tokens, strict=True)
    assert "".join(pieces).replace("▁", " ") == f" {SCHAF}</s>"
    assert np.mean(scores) == pytest.approx(found.score, abs=1e-4)


def test_words_are_aligned_by_their_numbers_in_the_whole_line(translator):
    line = f"- {SHEEP} A cat calls a mouse."
    ((found,),) = translator.nbest([line], 1, alignment=True)
    pairs = {(line.split()[i], found.text.split()[j]) for i, j in found.alignment}
    assert {("sheep", "Schaf"), ("dog.", "Hund."), ("cat", "Katze"), ("mouse.", "Maus.")} <= pairs
    assert all((i <= 5) == (j <= 5) and i and j for i, j in found.alignment)


def test_the_command_gives_both_for_each_of_the_best(model, translator, tmp_path, capsys):
    (tmp_path / "in").write_text(f"{SHEEP}\n\n")
    assert (
        aan(
            "translate",
            model,
            "-i",
            tmp_path / "in",
            "--nbest",
            2,
            "--token-scores",
            "--alignment",
            "--precision",
            "fp32",
        )
        == 0
    )
    first, blank = map(json.loads, capsys.readouterr().out.splitlines())
    (expected,) = translator.nbest([SHEEP], 2, token_scores=True, alignment=True)
    assert [list(map(tuple, each["alignment"])) for each in first["nbest"]] == [each.alignment for each in expected]
    assert [piece for piece, _ in first["tokens"]] == [piece for piece, _ in expected[0].tokens]
    assert (blank["tokens"], blank["alignment"]) == ([], [])


@pytest.mark.parametrize("options", [{}, {"sampling": True, "temperature": 3.0}])
def test_the_iterator_takes_endless_input_and_gives_what_a_list_gets(translator, options):
    found = itertools.islice(translator.translate_iter(itertools.cycle(LINES), **options), len(LINES))
    assert list(found) == translator.translate(LINES, **options)


def test_the_iterator_names_a_bad_item_by_its_place_in_all_the_input(translator):
    with pytest.raises(InputError, match=r"lines\[30\] is a int"):
        list(translator.translate_iter([*LINES, 7]))
    with pytest.raises(InputError, match="not one str"):
        translator.translate_iter(SHEEP)


def test_awaiting_leaves_the_loop_free_and_cancelling_stops_the_work(translator, monkeypatch):
    started, go, steps, step = threading.Event(), threading.Event(), [], Batch.step

    def held(batch):
        started.set()
        assert go.wait(60)
        steps.append(step(batch))

    async def main():
        assert await asyncio.gather(*(translator.translate_async([SHEEP]) for _ in range(3))) == [[SCHAF]] * 3
        monkeypatch.setattr(Batch, "step", held)
        task = asyncio.create_task(translator.translate_async(LINES, batch_size=1))
        while not started.is_set():
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])
        go.set()

    asyncio.run(main())
    assert len(steps) == 1


def test_a_glossary_holds_in_python_and_in_the_command(model, translator, tmp_path, capsys):
    (tmp_path / "terms").write_text("dog\tPudel\n")
    (tmp_path / "in").write_text(f"{SHEEP}\nA cat calls a mouse.\n")
    lines = (tmp_path / "in").read_text().splitlines()
    found = translator.translate(lines, glossary=tmp_path / "terms")
    assert "Pudel" in found[0] and "Hund" not in found[0] and found[1] == translator.translate(lines)[1]
    assert aan("translate", model, "-i", tmp_path / "in", "--glossary", tmp_path / "terms", "--precision", "fp32") == 0
    assert capsys.readouterr().out.splitlines() == found
    assert aan("translate", model, "-i", tmp_path / "in", "--glossary", tmp_path / "none") == 2
    assert "cannot read the glossary" in capsys.readouterr().err


@pytest.mark.parametrize("free_prefix", [False, True])
def test_the_score_counts_a_forced_start(model, tmp_path, monkeypatch, free_prefix):
    (tmp_path / "terms").write_text("dog\tKatze\n")
    folder = ModelFolder.open(model)
    folder = replace(folder, framing=replace(folder.framing, free_prefix=free_prefix))
    monkeypatch.setattr(ModelFolder, "open", lambda _: folder)
    translator = Translator.load(model, "cpu", "fp32", 1)
    (found,) = translator.nbest([SHEEP], 3, token_scores=True, glossary=tmp_path / "terms")
    assert "Katze" in found[0].text and found[0].score >= found[1].score >= found[2].score
    assert np.mean([score for _, score in found[0].tokens]) == pytest.approx(found[0].score, abs=1e-3)
