"""TMX and JSON Lines give the pairs of the two languages that were asked for."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import pytest

from aan_plugin.cli.main import main
from aan_plugin.errors import InputError
from aan_plugin.workflow.preparing.corpus import read_pairs

CASES = Path(__file__).parents[2] / "cases" / "corpus"
PAIRS = {
    "memory.tmx": [
        ("The door is open.", "Die Tür ist offen."),
        ("Salt & pepper are here.", "Salz & Pfeffer sind da."),
        ("Press Start now.", "Drücken Sie jetzt Start."),
    ],
    "memory.jsonl": [
        ("The door is open.", "Die Tür ist offen."),
        ('He said "no".', 'Er sagte "nein".'),
        ("The dog sleeps.", "Der Hund schläft."),
    ],
}


@pytest.fixture
def read(tmp_path):
    def pairs(name, content, source="en", target="de"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_pairs(str(tmp_path / name), source, target))

    return pairs


def memory(*units, prolog=""):
    variants = ("".join(f'<tuv xml:lang="{code}"><seg>{unit[code]}</seg></tuv>' for code in unit) for unit in units)
    return prolog + "<tmx><body>\n" + "".join(f"<tu>{each}</tu>\n" for each in variants) + "</body></tmx>"


@pytest.mark.parametrize("name", PAIRS)
def test_the_cases_have_three_pairs_in_either_direction(name):
    assert list(read_pairs(str(CASES / name), "en", "de")) == PAIRS[name]
    assert list(read_pairs(str(CASES / name), "de", "en")) == [pair[::-1] for pair in PAIRS[name]]


def test_a_unit_with_one_side_is_counted(caplog):
    list(read_pairs(str(CASES / "memory.tmx"), "en", "de"))
    assert "skipped 1 of its 4 units, which lack en or de; the first is on line 9" in caplog.text


def test_prepare_takes_them_for_every_split(tmp_path):
    tmx, jsonl = (str(CASES / name) for name in PAIRS)
    splits = ["--train", tmx, jsonl, "--valid", jsonl, "--test", tmx]
    main(["prepare", "-s", "en", "-t", "de", *splits, "--workers", "1", "-o", str(tmp_path)])
    assert json.loads((tmp_path / "prepare.json").read_text())["pairs"] == {"train": 6, "valid": 3, "test": 3}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".xz", lzma), (".BZ2", bz2)])
def test_a_compressed_file_is_found_by_its_name_or_its_prefix(read, tmp_path, name, suffix, module):
    assert read(name + suffix, module.compress((CASES / name).read_bytes())) == PAIRS[name]
    assert list(read_pairs(str(tmp_path / "memory"), "en", "de")) == PAIRS[name]


@pytest.mark.parametrize("encoding", ["UTF-16", "ISO-8859-1", "GB18030", "utf-8-sig"])
def test_tmx_is_read_in_its_own_encoding(read, encoding):
    text = (CASES / "memory.tmx").read_text().replace("UTF-8", encoding)
    assert read("a.tmx", text.encode(encoding)) == PAIRS["memory.tmx"]


def test_the_exact_region_wins_and_another_region_does_not_match(read):
    text = memory({"EN-gb": "colour", "en_US": "color", "pt-BR": "cor"})
    assert read("a.tmx", text, "en-US", "pt") == [("color", "cor")]
    assert read("a.tmx", text, "en-GB", "en-US") == [("colour", "color")]
    with pytest.raises(InputError, match="no unit has text in both en and pt-PT; it has EN-gb, en_US, pt-BR"):
        read("a.tmx", text, "en", "pt-PT")


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ("One<ph>&lt;br/&gt;</ph>two", "One two"),
        ('One.<ph x="1"/>Two<ph x="2"/>.', "One. Two."),
        ("Hello <ph>{0}</ph> and <ph>%s</ph>", "Hello {0} and %s"),
        ("A <hi>big</hi> <bpt>&lt;a title='<sub>note</sub>'&gt;</bpt>d<ept>&lt;/a&gt;</ept>og", "A big dog"),
        ("<![CDATA[a < b]]>\n  too", "a < b too"),
    ],
)
def test_inline_codes_leave_the_words(read, segment, text):
    assert read("a.tmx", memory({"en": segment, "de": "x"})) == [(text, "x")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (memory({"en": "&b;"}, prolog='<!DOCTYPE tmx [\n<!ENTITY a "a"><!ENTITY b "&a;&a;">]>'), "2: it declares"),
        (memory({"en": "&a;"}, prolog='<!DOCTYPE tmx [<!ENTITY a SYSTEM "other.txt">]>'), "1: it declares"),
        (memory({"en": "&nbsp;"}, prolog='<!DOCTYPE tmx SYSTEM "tmx14.dtd">'), "2: the entity &nbsp; is not defined"),
        (memory({"en": "a"}, {"en": "a & b"}), "3: broken XML"),
        (memory({"en": "a"})[:-8], "3: broken XML: the file ends early"),
        (memory({"en": "<hi>" * 200}), "2: elements nest more than 100"),
        (memory({"en": "ü"}).encode("latin-1"), "2: byte 0xfc"),
        (memory({"": "a"}), "2: a <tuv> has no xml:lang"),
        ("<xliff/>", "1: its root is <xliff>"),
    ],
)
def test_broken_tmx_is_refused_with_its_line(read, text, message):
    with pytest.raises(InputError, match=rf"a\.tmx, line {message}"):
        read("a.tmx", text)


def test_json_lines_may_be_flat_or_name_the_roles(read, caplog):
    lines = ['{"id": 1, "en_score": 2, "en-US": "a", "de": "b"}', "", '{"src": "c\\nd", "tgt": "e"}']
    assert read("a.jsonl", "\r\n".join([*lines, '{"en": "f", "de": null}'])) == [("a", "b"), ("c d", "e")]
    assert "skipped 1 of its 3 units" in caplog.text


@pytest.mark.parametrize("line", ['{"en": "a"', '["a", "b"]', '{"en": ["a"], "de": "b"}', "[" * 200_000], ids=range(4))
def test_a_broken_record_is_refused_with_its_line(read, line):
    with pytest.raises(InputError, match=r"a\.jsonl, line 2: "):
        read("a.jsonl", '{"en": "a", "de": "b"}\n' + line)
