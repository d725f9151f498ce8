"""Every sentence of a line is translated, from plain text, a WMT test set or a column."""

import itertools
import json
import re
import shutil

import pytest
import sacrebleu

from aan_plugin import Translator
from aan_plugin.formats.folder import ModelFolder, seal
from aan_plugin.text.lines import read_lines
from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import CASES, aan

SENTENCES = [pair.en for pair in generate(4, seed=5)]
DOCUMENTS = CASES / "documents"


@pytest.fixture(scope="module")
def translator(model):
    return Translator.load(model, "cpu")


@pytest.fixture
def translate(model, capsys):
    def run(path, *flags, status=0, model=model):
        assert aan("translate", model, "-i", path, "--device", "cpu", *flags) == status
        run.printed = capsys.readouterr()
        return run.printed.out.splitlines()

    return run


def resealed(model, path, target="de", split="sentences"):
    folder = ModelFolder.open(shutil.copytree(model, path))
    (path / "config.json").unlink()
    seal(path, ("en", target), folder.spec, folder.tied, split)
    return path


def test_every_sentence_is_translated_without_a_warning(translate, translator):
    lines = [re.split(r"(?<=\.) ", line) for line in read_lines(DOCUMENTS / "sentences.en")]
    records = [json.loads(record) for record in translate(DOCUMENTS / "sentences.en", "--jsonl")]
    assert [record["text"] for record in records] == [" ".join(translator.translate(line)) for line in lines]
    assert [(record["parts"], record["too_long"]) for record in records] == [(2, False), (4, False)]
    assert "too long" not in translate.printed.err


def test_split_none_keeps_a_line_whole_and_a_folder_can_make_it_the_default(translate, model, tmp_path):
    def parts(*flags, **options):
        return [json.loads(row)["parts"] for row in translate(DOCUMENTS / "sentences.en", "--jsonl", *flags, **options)]

    whole = resealed(model, tmp_path / "whole", split="none")
    assert parts("--split", "none") == parts(model=whole) == [1, 1]
    assert parts("--split", "sentences", model=whole) == [2, 4]
    translator, line = Translator.load(whole, "cpu"), " ".join(SENTENCES)
    assert [translator.nbest([line], 1, split=split)[0][0].parts for split in (None, "sentences")] == [1, 4]


def test_chinese_sentences_are_joined_without_a_space(model, tmp_path, monkeypatch):
    translator = Translator.load(resealed(model, tmp_path / "zh", target="ZH_cn"), "cpu")
    monkeypatch.setattr(type(translator._model.target_codec), "decode", lambda *_: "狗跑。")
    assert translator.translate([" ".join(SENTENCES[:2])]) == ["狗跑。狗跑。"]


def test_a_lines_nbest_are_the_best_combinations_of_its_sentences(translator):
    rows = itertools.product(*translator.nbest(SENTENCES[:3], 4))
    best = sorted(((sum(t.score for t in row) / 3, " ".join(t.text for t in row)) for row in rows), reverse=True)[:4]
    (found,) = translator.nbest([" ".join(SENTENCES[:3])], 4)
    assert [text for text, _score, _truncated, _parts in found] == [text for _, text in best]
    assert [translation.score for translation in found] == pytest.approx([score for score, _ in best])


def test_a_wmt_test_set_gives_a_line_for_each_segment(translate, translator, tmp_path):
    segments = ["A dog runs on the beach.", "A girl jumps into a pool."]
    assert translate(DOCUMENTS / "test-src.en.sgm") == translator.translate(segments)
    body = "".join(f'<seg id="{number}">{text}</seg>' for number, text in enumerate(segments))
    (tmp_path / "set.xml").write_text(f'<dataset id="a"><doc id="b"><src lang="en"><p>{body}</p></src></doc></dataset>')
    assert translate(tmp_path / "set.xml") == translator.translate(segments)


def test_one_column_is_translated_row_for_row(translate, translator, tmp_path):
    first, second = SENTENCES[:2]
    (tmp_path / "in.tsv").write_text(f'1\t{first}\tx\r\n\r\n"a\t""b"""\t"{second}"\r\n4\t\r\n')
    assert translate(tmp_path / "in.tsv", "--column", 2) == translator.translate([first, "", second, ""])
    translate(tmp_path / "in.tsv", "--column", 3, "-o", tmp_path / "out", status=2)
    assert "in.tsv, line 3: there is no --column 3" in translate.printed.err
    assert not (tmp_path / "out").exists()
    translate(tmp_path / "in.tsv")
    assert "--column N picks one column" in translate.printed.err


def test_a_cell_with_a_line_break_is_refused_not_shifted(translate, tmp_path):
    (tmp_path / "in.tsv").write_text('1\tA dog.\tnote\n2\t"A dog\nsees a cat."\tnote\n')
    translate(tmp_path / "in.tsv", "--column", 2, status=2)
    assert "in.tsv, line 2: a quoted cell" in translate.printed.err


def test_four_sentences_to_a_line_score_as_they_do_singly(model):
    def by_fours(lines):
        return [" ".join(lines[start : start + 4]) for start in range(0, len(lines), 4)]

    def bleu(translations, references):
        return sacrebleu.corpus_bleu(translations, [references]).score

    trained = Translator.load(model, "cpu")
    sources, references = map(list, zip(*generate(200, seed=7), strict=True))
    singly = trained.translate(sources, split="none")
    assert bleu(singly, references) > 34
    assert bleu(trained.translate(sources), references) == pytest.approx(bleu(singly, references), abs=0.2)
    joined = bleu(trained.translate(by_fours(sources)), by_fours(references))
    assert joined == pytest.approx(bleu(by_fours(singly), by_fours(references)), abs=0.5)
