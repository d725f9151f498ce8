import json
import random
import sys

import pytest
import sacrebleu

from aan_plugin.text import scoring
from tests.helpers import CASES, aan, spawn

REFERENCE = ["Die E-Mail kam gestern an, sagte er.", "Ein Hund läuft durch den Park."]
OUTPUT = ["Die E-Mail kam heute an, sagte er.", "Ein Hund läuft durch den Park."]
PIECES = ["▁Die ▁E - Mail ▁kam ▁heute ▁an , ▁sagte ▁er .", "▁Ein ▁Hund ▁läuft ▁durch ▁den ▁Park ."]
TOKENS = ["Die E ##AT##-##AT## Ma@@ il kam heute an , sagte er .", "Ein Hund läuft durch den Park ."]
JAPANESE = CASES / "score" / "hyp.ja", CASES / "score" / "ref.ja"


def log(lines, order=(1, 0)):
    rows = (f"S-{i}\tx\nH-{i}\t-1\t{lines[i]}\nD-{i}\t-1\t{lines[i]}\nH-{i}\t-2\tno\nD-{i}\t-2\tno\n" for i in order)
    return "2026-01-01 | INFO | loading\n" + "".join(rows)


def score_files(capsys, *arguments):
    status = aan("score", *arguments, "--json")
    printed = capsys.readouterr()
    return (status, printed.err) if status else json.loads(printed.out)


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def score(tmp_path, capsys, text, *flags, encoding="utf-8"):
    (tmp_path / "hyp").write_text(text, encoding)
    (tmp_path / "ref").write_text("\n".join(REFERENCE), encoding)
    return score_files(capsys, tmp_path / "hyp", tmp_path / "ref", "--lang", "de", *flags)


def test_every_form_of_one_output_gets_the_same_scores(tmp_path, capsys):
    expected = score(tmp_path, capsys, "\n".join(OUTPUT))
    assert expected["sacrebleu"] == round(sacrebleu.corpus_bleu(OUTPUT, [REFERENCE]).score, 2)
    assert expected["chrf"] == round(sacrebleu.corpus_chrf(OUTPUT, [REFERENCE]).score, 2)
    assert expected["compound_split_bleu"] > expected["tokenized_bleu"]
    assert score(tmp_path, capsys, "\r\n".join(OUTPUT), encoding="utf-16") == expected
    assert score(tmp_path, capsys, "\n".join(OUTPUT), "--encoding", "latin-1", encoding="latin-1") == expected
    assert score(tmp_path, capsys, "\r\n".join(OUTPUT), encoding="utf-8-sig") == expected
    assert score(tmp_path, capsys, log(PIECES)) == expected
    assert score(tmp_path, capsys, log(TOKENS), "--tokenized") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OUTPUT[0], "1 translations but"),
        (log(PIECES, [1]), "ids 0"),
        (log(PIECES * 2, [0, 1, 2]), "3 translations but"),
    ],
)
def test_unequal_counts_and_missing_ids_are_refused(tmp_path, capsys, text, message):
    status, error = score(tmp_path, capsys, text)
    assert status == 2
    assert message in error


@pytest.mark.parametrize(
    ("name", "split", "bleu"), [("newstest2014_filtered", "test", 26.23), ("newstest2013", "dev", 25.52)]
)
@pytest.mark.slow
def test_the_authors_output_gets_their_figures(shared, capsys, name, split, bleu):
    files = shared / "data" / "authors_output" / f"{name}.tok.de", shared / "data" / name / f"{split}.de"
    assert aan("score", *files, "--lang", "de", "--tokenized", "--json") == 0
    assert json.loads(capsys.readouterr().out)["compound_split_bleu"] == pytest.approx(bleu, abs=0.03)


def test_the_numbers_are_the_sacrebleu_commands_on_untidy_text_with_two_references(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(scoring, "_CHUNK_LINES", 7)
    rng = random.Random(0)
    words = ["Tür", "Tu\u0308r", "Hund", "Hu\xadnd", "der", "der\u200b", "1\xa0000", "&amp;", "a\u2028b", "\t", "."]
    files = [
        write(tmp_path / name, [" ".join(rng.choices(words, k=rng.randrange(20))) for _ in range(60)]) for name in "hab"
    ]
    command = spawn(sys.executable, "-m", "sacrebleu", *files[1:], "-i", files[0], "-m", "bleu", "chrf", "-w", 2)
    bleu, chrf = json.loads(command.stdout)
    found = score_files(capsys, *files, "--lang", "de")
    assert (found["sacrebleu"], found["chrf"], found["signature"]) == (bleu["score"], chrf["score"], bleu["signature"])
    assert score_files(capsys, *files) == found | {"tokenized_bleu": None, "compound_split_bleu": None}


@pytest.mark.parametrize("lang", ["ja", "jpn", "JA", "ja-JP", "jpn_Jpan", "tgt", None])
def test_japanese_gets_its_own_tokeniser(capsys, caplog, lang):
    flags = ("--lang", lang) if lang else ()
    output, reference = (path.read_text("utf-8").splitlines() for path in JAPANESE)
    found = score_files(capsys, *JAPANESE, *flags)
    assert found["sacrebleu"] == round(sacrebleu.corpus_bleu(output, [reference], tokenize="ja-mecab").score, 2) > 50
    assert "tok:ja-mecab" in found["signature"]
    assert ("looks like ja" in caplog.text) == (lang in ("tgt", None))
    itself = score_files(capsys, JAPANESE[1], JAPANESE[1], *flags)
    assert {itself[name] for name in scoring.LABELS} - {None} == {100}


@pytest.mark.parametrize("lang", ["zh", "ZH", "cmn", "zh_CN", "zh-TW", "zho_Hans", "yue_Hant"])
def test_chinese_gets_its_own_tokeniser_by_any_code(lang):
    """The text is Latin, so that only the code can choose."""
    assert "tok:zh" in scoring.score(OUTPUT, REFERENCE, lang)["signature"]


def test_moses_follows_the_language_by_any_code():
    output, reference = ["Am 3. Mai kam er ca. um acht."], ["Am 4. Mai kam er ca. um acht."]
    german, long_code, english = (scoring.score(output, reference, lang) for lang in ("de", "deu_Latn", "en"))
    assert german == long_code != english


def test_a_script_without_spaces_is_never_scored_in_silence(caplog):
    chinese, thai, german = ["一只狗在 IBM 的公园里跑。"], ["สุนัขวิ่งอยู่ในสวน"], ["Sie liest 红楼梦 im Zug nach Bonn."]
    assert "tok:13a" in scoring.score(german, german, None)["signature"]
    assert not caplog.text
    assert "tok:zh" in scoring.score(chinese, chinese, None)["signature"]
    scoring.score(thai, thai, "th")
    assert "--tokenize char" in caplog.text


def test_a_named_tokeniser_is_used(capsys):
    output, reference = (path.read_text("utf-8").splitlines() for path in JAPANESE)
    found = score_files(capsys, *JAPANESE, "--lang", "ja", "--tokenize", "char")
    assert found["sacrebleu"] == round(sacrebleu.corpus_bleu(output, [reference], tokenize="char").score, 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tokenize ko-mecab", 'pip install "sacrebleu[ko]"'),
        ("--tokenize flores200", "does not download. Save https://"),
        ("--tokenize moses", "must be one of"),
        ("--tokenized", "needs --lang"),
    ],
)
def test_a_tokeniser_that_cannot_be_had_is_refused_with_the_cure(tmp_path, capsys, monkeypatch, flags, message):
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ko_mecab.MeCab", None)
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.SACREBLEU_DIR", str(tmp_path))
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.download_file", lambda *_: pytest.fail("a download"))
    korean = write(tmp_path / "korean", ["개가 공원에서 달린다."])
    status, error = score_files(capsys, korean, korean, *flags.split())
    assert status == 2
    assert message in error


@pytest.mark.parametrize("flags", ["--lang kor_Hang", ""])
def test_korean_is_still_scored_without_its_tokeniser(tmp_path, capsys, monkeypatch, flags):
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ko_mecab.MeCab", None)
    korean = write(tmp_path / "korean", ["개가 오늘 아침 공원에서 달린다."])
    assert aan("score", korean, korean, *flags.split()) == 0
    printed = capsys.readouterr()
    assert "100.00  sacreBLEU" in printed.out
    assert "tok:13a" in printed.out
    assert "sacrebleu[ko]" in printed.err


def test_byte_pieces_are_joined_with_or_without_post_processing(tmp_path, capsys):
    pieces, reference = CASES / "score" / "byte_pieces.log", CASES / "score" / "byte_pieces.de"
    processed = tmp_path / "processed.log"
    processed.write_text(pieces.read_text("utf-8").replace(" ", "").replace("▁", " "), "utf-8")
    for path in (pieces, processed):
        found = score_files(capsys, path, reference, "--lang", "de")
        assert {found[name] for name in scoring.LABELS} == {100}


def test_every_reference_of_an_xml_set_counts(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(scoring, "_CHUNK_LINES", 1)

    def side(tag, who, lines):
        segments = "".join(f'<seg id="{number}">{line}</seg>' for number, line in enumerate(lines, 1))
        return f'<{tag} lang="de" translator="{who}"><p>{segments}</p></{tag}>'

    sides = side("src", "", ["a", "b"]) + side("ref", "A", REFERENCE) + side("ref", "B", OUTPUT[:1])
    xml = write(tmp_path / "set.xml", [f'<dataset id="x"><doc id="d">{sides}</doc></dataset>'])
    found = score_files(capsys, write(tmp_path / "hyp", OUTPUT), xml, "--lang", "de")
    assert {found[name] for name in scoring.LABELS} == {100}
    assert "nrefs:var" in found["signature"]
    assert "is an XML test set" in score_files(capsys, xml, tmp_path / "hyp")[1]


def test_sgml_is_paired_by_document(tmp_path, capsys):
    documents = [f'<doc docid="{i}">\n<seg id="1">{line}</seg>\n</doc>' for i, line in enumerate(REFERENCE)]
    files = write(tmp_path / "hyp.sgm", documents), write(tmp_path / "ref.sgm", documents[::-1])
    assert score_files(capsys, *files)["sacrebleu"] == 100


def test_a_short_second_reference_is_named(tmp_path, capsys):
    files = [write(tmp_path / name, lines) for name, lines in (("h", OUTPUT), ("a", REFERENCE), ("b", REFERENCE[:1]))]
    status, error = score_files(capsys, *files)
    assert status == 2
    assert f"{files[2]} has 1 lines but {files[1]} has 2" in error
