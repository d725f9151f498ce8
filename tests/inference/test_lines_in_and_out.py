"""Line N out is the translation of line N in."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from aan_plugin import InputError, Translator
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.spec import UNK
from aan_plugin.text.cleaning import clean
from aan_plugin.text.subwords import SentencePiece
from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import CASES, aan

SENTENCES = [pair.en for pair in generate(40, seed=5)]


@pytest.fixture(scope="module")
def translator(model):
    return Translator.load(model, "cpu")


@pytest.fixture
def translate(model, capsys):
    def run(path, *flags, status=0):
        assert aan("translate", model, "-i", CASES / "translate" / path, "--device", "cpu", *flags) == status
        run.printed = capsys.readouterr()
        return run.printed.out.split("\n")[:-1]

    return run


@pytest.fixture
def sources(monkeypatch):
    """The ids that reach the engine."""
    seen, search = [], Engine.search
    monkeypatch.setattr(
        Engine,
        "search",
        lambda e, requests, *rest: seen.extend(r.source for r in requests) or search(e, requests, *rest),
    )
    return seen


@pytest.mark.parametrize("name", ["crlf_bom.en", "utf16.en", "nfd.en", "inner_breaks.en"])
def test_variants_of_a_file_give_the_clean_files_output(translate, name):
    expected = translate("clean.en", "--scores")
    assert len(expected) == 3
    assert translate(name, "--scores") == expected


def test_latin_1_needs_its_flag(translate):
    translate("latin1.en", status=2)
    assert "latin1.en, line" in translate.printed.err
    assert "--encoding" in translate.printed.err
    assert translate("latin1.en", "--encoding", "latin-1", "--scores") == translate("clean.en", "--scores")


def test_blank_lines_stay_blank(translate):
    assert [bool(line) for line in translate("blank_lines.en")] == [False, True, False, True]


@pytest.mark.parametrize("split", ["sentences", "none"])
def test_a_long_line_is_translated_whole_and_reported(translate, translator, sources, split):
    assert len(translate("long_line.en", "--no-carry", "--split", split)) == 3
    assert "line 2 is too long" in translate.printed.err
    lines = (CASES / "translate" / "long_line.en").read_text().splitlines()
    pieces = sum(len(translator._model.source_codec.encode(line)) for line in lines)
    assert sum(len(source) - 1 for source in sources) == pieces


def test_control_words_are_ordinary_text(translate):
    (line,) = translate("control_words.en")
    assert [line.count(word) for word in ("</s>", "<pad>", "<unk>")] == [1, 1, 1]


def test_a_piece_that_spells_a_control_word_is_no_control_id(translate, sources, monkeypatch):
    """Sentencepiece spells these out, but a model of whole words, or BPE learnt on markup, makes one piece of each."""
    monkeypatch.setattr(SentencePiece, "encode", lambda _, text: text.split())
    translate("control_words.en", "--no-carry")
    assert len(sources[0]) == 10
    assert min(sources[0][:-1]) >= UNK


def test_a_cut_output_is_reported(translate):
    records = [json.loads(line) for line in translate("clean.en", "--max-len-a", 0, "--max-len-b", 2, "--jsonl")]
    assert [(record["line"], record["truncated"]) for record in records] == [(1, True), (2, True), (3, True)]
    assert "line 3: the translation was cut" in translate.printed.err


@pytest.mark.parametrize(
    "flag", ["--max-len-a", "--max-len-b", "--no-repeat-ngram-size", "--batch-size", "--shortlist-size"]
)
def test_a_huge_limit_is_no_limit(translate, flag):
    huge, ample = "1e308" if flag == "--max-len-a" else 10**400, 2000
    assert translate("clean.en", flag, huge, "--scores") == translate("clean.en", flag, ample, "--scores")


@pytest.mark.parametrize("flag", ["--beam", "--nbest", "--lenpen", "--threads", "--column", "--max-len-a"])
def test_a_number_out_of_range_is_refused_by_its_flag(translate, flag):
    translate("clean.en", flag, 10**400, status=2)
    assert flag in translate.printed.err


def test_nbest_lists_are_numbered_and_sorted(translate):
    rows = [line.split("\t") for line in translate("blank_lines.en", "--nbest", 3)]
    assert [int(row[0]) for row in rows] == [1, 2, 2, 2, 3, 4, 4, 4]
    assert float(rows[1][1]) >= float(rows[2][1]) >= float(rows[3][1])
    assert rows[1][2] == translate("blank_lines.en")[1]


@pytest.mark.parametrize("seed", range(8))
def test_arbitrary_text_keeps_its_lines(translate, translator, tmp_path, seed):
    rng = random.Random(seed)
    odd = [*"\r\t\x0b\x0c\x1c\x85\xa0\u2028\u2029\ufeff\u200b\u0301\x01▁你😀.", "</s>", "<pad>", "@@ ", " "]

    def fragment():
        code = rng.choice([rng.randrange(11, 0xD800), rng.randrange(0xE000, 0x110000)])
        return rng.choice([rng.choice(SENTENCES), rng.choice(odd), rng.choice(odd), chr(code)])

    lines = ["".join(fragment() for _ in range(rng.choice([0, 1, 1, 2, 5]))) for _ in range(40)]
    lines.insert(rng.randrange(40), rng.choice(["dog " * 1100, "x" * 1500, " ".join(SENTENCES * 3)]))
    end = rng.choice(["\n", "\r\n"])
    (tmp_path / "in").write_bytes("".join(line + end for line in lines).encode(rng.choice(["utf-8", "utf-16"])))
    found = translate(tmp_path / "in", "--batch-size", rng.randint(1, 9))
    assert found == [translator.translate([line])[0] for line in lines]
    assert all(not out for line, out in zip(lines, found, strict=True) if not clean(line))
    assert len(translate.printed.out.splitlines()) == len(lines)


def test_threads_share_a_translator(translator):
    expected = translator.translate(SENTENCES)
    assert len(set(expected)) > 30
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda line: translator.translate([line])[0], SENTENCES)) == expected


def test_scoring_a_translation_gives_the_searchs_score(translator):
    best = [found[0] for found in translator.nbest(SENTENCES[:5], 1)]
    scores = translator.score(SENTENCES[:5], [found.text for found in best])
    assert scores == pytest.approx([found.score for found in best], abs=1e-3)
    assert translator.score(SENTENCES[:1], [best[1].text])[0] < scores[0]


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ("one string", {}, "list of strings"),
        (["a", None], {}, r"lines\[1\]"),
        (["a"], {"beam": 0}, "`beam`"),
        (["a"], {"batch_size": 0}, "`batch_size`"),
        (["a"], {"max_len_a": float("nan")}, "`max_len_a`"),
        (["a"], {"split": "words"}, "`split`"),
        (["a"], {"carry": "no"}, "carry"),
    ],
)
def test_bad_arguments_are_named(translator, lines, options, message):
    with pytest.raises(InputError, match=message):
        translator.translate(lines, **options)
