"""Whole files, through the command and `Translator`. Each format has its own tests in tests/formats/documents."""

import gzip
import json
import re

import pytest

from aan_plugin import InputError, Translator
from aan_plugin.engine.engine import Engine
from aan_plugin.formats.documents.files import format_of
from aan_plugin.inference import pipelines
from aan_plugin.inference.searching import EngineSearcher
from aan_plugin.text.pipeline.joining import Choice
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.parts import Found
from aan_plugin.text.pipeline.pipeline import Pipeline, Translated
from aan_plugin.text.vocabulary import EOS
from tests.helpers import aan

SHEEP, SCHAF = "A sheep hears a dog.", "Ein Schaf hört einen Hund."
TEMPLATES = {
    "a.md": "# {0}\r\n\r\n```\r\nA cat.\r\n```\r\n",
    "a.HTML": '<p title="{0}">{0}</p>',
    "a.json": '{{"A cat.": ["{0}"]}}\n',
    "a.srt": "1\n00:00:01,000 --> 00:00:02,000\n{0}\n",
    "a.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\n{0}\n",
}


@pytest.fixture(scope="module")
def translator(model):
    return Translator.load(model, "cpu", threads=1)


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_suffix_chooses_the_format_in_the_command_and_in_python(model, translator, tmp_path, name):
    text, expected = (TEMPLATES[name].format(sentence) for sentence in (SHEEP, SCHAF))
    (tmp_path / name).write_bytes(text.encode("utf-16"))
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert aan("translate", model, "-i", tmp_path / name, "-o", tmp_path / "command") == 0
    translator.translate_file(tmp_path / f"{name}.gz", tmp_path / "python")
    assert (tmp_path / "command").read_bytes() == (tmp_path / "python").read_bytes() == expected.encode()


def test_a_format_may_be_named(model, translator, tmp_path, capsys):
    text = "A sheep hears a dog. A cat calls a small mouse. A sheep hears\na dog.\n"
    (tmp_path / "a.md").write_text(text)
    assert aan("translate", model, "-i", tmp_path / "a.md", "--format", "text") == 0
    printed = capsys.readouterr().out
    assert printed == translator.translate_document(text, "text") and " ".join(printed.split()).count(SCHAF) == 2
    assert aan("translate", model, "-i", tmp_path / "a.md", "--format", "lines") == 0
    assert capsys.readouterr().out.splitlines() == translator.translate(text.splitlines())


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (b'{\n"a": "A dog.",\n"b" 3}', [], "a.json, line 3"),
        (b'{\n"a": "caf\xe9"}', [], "a.json, line 2: byte 0xe9"),
        (gzip.compress(b" " * 17_000_000), [], "longer than the limit of 16,000,000 characters"),
        (b"{}", ["--jsonl"], "takes no --jsonl; leave that out, or pass --format lines"),
    ],
    ids=["broken", "latin-1", "too long", "a flag for lines"],
)
def test_after_a_refusal_nothing_is_written(model, tmp_path, capsys, content, flags, message):
    (tmp_path / "a.json").write_bytes(content)
    (tmp_path / "out").write_text("old")
    assert aan("translate", model, "-i", tmp_path / "a.json", "-o", tmp_path / "out", *flags) == 2
    assert message in capsys.readouterr().err
    assert (
        sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "out"]
        and (tmp_path / "out").read_text() == "old"
    )


def test_the_input_is_never_written_over(model, translator, tmp_path):
    (path := tmp_path / "a.md").write_text(SHEEP)
    assert aan("translate", model, "-i", path, "-o", path) == 2
    with pytest.raises(InputError):
        translator.translate_file(path, path)
    assert path.read_text() == SHEEP


def test_segments_share_batches_and_progress_is_shown(translator, monkeypatch, capsys):
    sizes, search = [], Engine.search
    monkeypatch.setattr(Engine, "search", lambda self, *given: sizes.append(len(given[0])) or search(self, *given))
    monkeypatch.setattr(pipelines, "_SHOWN_WINDOW", 30)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert json.loads(translator.translate_document(json.dumps([SHEEP] * 50), "json")) == [SCHAF] * 50
    assert sizes == [30, 20] and "/50" in capsys.readouterr().err


def test_a_warning_names_its_segment(translator, caplog):
    translator.translate_document(json.dumps([SHEEP]), "json", max_len_a=0, max_len_b=2)
    assert f"the text, at '{SHEEP}': the translation was cut" in caplog.text


def entry(source):
    return f'#, qt-format\nmsgid "{source}"\nmsgstr ""\n\n'


@pytest.mark.parametrize(
    ("name", "text", "output", "kept"),
    [
        ("a.md", "First\n\nSecond $x$ one\n", "Zweite $\x01", "\nSecond $x$ one\n"),
        ("a.json", '["First", "Second one"]', "Zweite @:eins", '"Second one"'),
        ("a.po", entry("First") + entry("Second one"), "Zweite %1", 'msgstr "Second one"'),
    ],
    ids=["markdown", "json", "po"],
)
def test_a_translation_that_the_format_cannot_hold_gets_a_warning(
    model, translator, monkeypatch, tmp_path, capsys, caplog, name, text, output, kept
):
    def scripted(self, segments, *_):
        texts = {"First": "Erste"}
        return [Translated([Choice(Masked(texts.get(each.text, output), each.spans))], 1, []) for each in segments]

    monkeypatch.setattr(Pipeline, "translate", scripted)
    (path := tmp_path / name).write_text(text)
    translator.translate_file(path, tmp_path / "out")
    (warning,) = caplog.messages
    assert re.fullmatch(rf".*{name}, at 'Second.* one': .* so the source is kept \[unwritable\]", warning)
    assert aan("translate", model, "-i", path) == 0
    printed = capsys.readouterr()
    assert warning in printed.err and kept in printed.out and "Erste" in printed.out


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize(("is_cut", "warning"), [(False, "[empty]"), (True, "[truncated]")])
def test_an_empty_translation_keeps_its_source_with_a_warning(translator, monkeypatch, caplog, name, is_cut, warning):
    monkeypatch.setattr(EngineSearcher, "search", lambda self, queries: [[Found([EOS], -1.0, is_cut)] for _ in queries])
    text = TEMPLATES[name].format(SHEEP)
    assert translator.translate_document(text, format_of(name)) == text
    assert {message.split()[-1] for message in caplog.messages} == {warning}
