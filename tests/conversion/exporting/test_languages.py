"""Export finds a multilingual checkpoint's dictionary and tags, is told them, or refuses."""

import shutil

import pytest

from aan_plugin import Translator
from aan_plugin.formats import folder
from aan_plugin.formats.checkpoints import load_checkpoint, save_checkpoint
from aan_plugin.text.lines import read_lines
from tests.helpers import CASES, FORMAT_1, aan

CASE = CASES / "export" / "multilingual"
TAGS = ["__en__", "__xx__", "__zh__"]
ELSEWHERE = {"lang_dict": "/elsewhere/langs.txt", "fixed_dictionary": "/elsewhere/pieces.txt"}


def export(checkpoint, output, *flags):
    return aan("export", checkpoint, "--spm", CASE / "spm.model", *flags, "-o", output / "model")


def trained_with(folder, **options):
    state = load_checkpoint(CASE / "checkpoint.pt")
    vars(state["cfg"]["task"]).update(options)
    save_checkpoint(state, folder / "other.pt")
    return folder / "other.pt"


def opened(output):
    return folder.ModelFolder.open(output / "model")


def last_symbols(output):
    return opened(output).load_vocabularies()[1].symbols[-3:]


@pytest.fixture
def untagged(tmp_path):
    """A data folder whose dictionaries lack the tags, which the task then appends."""
    (tmp_path / "data").mkdir()
    for lang in ("en", "zh"):
        (tmp_path / "data" / f"dict.{lang}.txt").write_text("\n".join(read_lines(CASE / "dict.txt")[:-3]), "utf-8")
    return tmp_path / "data"


def test_each_target_gets_its_language(tmp_path):
    assert export(CASE / "checkpoint.pt", tmp_path, "--data", CASE / "data", "-t", "zh") == 0
    translator, lines = Translator.load(tmp_path / "model"), read_lines(CASE / "input.en")
    assert translator.translate(lines) == read_lines(CASE / "expected.zh")
    assert all(text.isascii() for text in translator.translate(lines, target="xx"))


@pytest.mark.parametrize(
    ("flags", "default", "directions"),
    [
        ((), ("en", ""), 2),
        (("-s", "eng", "-t", "zh-CN"), ("en", "zh"), 2),
        (("--lang-pairs", "en-zh"), ("en", "zh"), 1),
    ],
)
def test_the_default_direction_is_the_users_or_the_only_one(tmp_path, flags, default, directions):
    assert export(CASE / "checkpoint.pt", tmp_path, "--fixed-dictionary", CASE / "dict.txt", *flags) == 0
    assert (opened(tmp_path).langs, len(opened(tmp_path).directions)) == (default, directions)


def test_files_of_another_machine_are_asked_for_and_then_found(tmp_path, untagged, capsys):
    checkpoint, dictionary = trained_with(tmp_path, **ELSEWHERE), ("--fixed-dictionary", untagged / "dict.en.txt")
    assert export(checkpoint, tmp_path, "--data", untagged, "--langs", "en,xx,zh") == 2
    assert "has no pieces.txt" in capsys.readouterr().err  # it may have had the tags, in any order
    assert export(checkpoint, tmp_path, *dictionary) == 2
    assert "/elsewhere/langs.txt; name that file with --lang-dict" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()

    assert export(checkpoint, tmp_path, *dictionary, "--langs", "zh,en,xx") == 0
    assert last_symbols(tmp_path) == ["__zh__", "__en__", "__xx__"]
    (untagged / "langs.txt").write_text("xx\nzh\n\nen\n")
    shutil.copyfile(untagged / "dict.en.txt", untagged / "pieces.txt")
    assert export(checkpoint, tmp_path, "--data", untagged) == 0
    assert last_symbols(tmp_path) == ["__xx__", "__zh__", "__en__"]
    # Tags that the dictionary has keep their ids, whatever the list says.
    assert export(checkpoint, tmp_path, "--data", CASE / "data", "--lang-dict", untagged / "langs.txt") == 0
    assert last_symbols(tmp_path) == TAGS


@pytest.mark.parametrize(
    ("options", "flags", "reasons"),
    [
        ({}, "--langs xx,en,zh -t fr", ["has xx as language 1", "-t 'fr' is not a target language"]),
        ({}, "--langs en,xx,zh,fr", ["has 260 symbols with the language tags", "trained on 259"]),
        ({}, "--lang-pairs en-zh,en-fr", ["nor the list of languages has __fr__"]),
        ({}, "--lang-pairs missing.txt", ["--lang-pairs must be directions"]),
        ({}, "--shortlist -t zh", ["one target language"]),
        ({"lang_pairs": None}, "", ["give them with --lang-pairs"]),
        ({"langtoks": {"main": ("src", None)}, "lang_dict": "gone"}, "", ["no tag that chooses", "--lang-dict"]),
        ({"langtoks": {"main": ("tgt.mined", "tgt")}}, "", ["different tags for a target"]),
    ],
)
def test_what_cannot_be_known_is_refused_with_all_reasons(tmp_path, untagged, capsys, options, flags, reasons):
    checkpoint = trained_with(tmp_path, fixed_dictionary=None, **options)
    assert export(checkpoint, tmp_path, "--data", untagged, *flags.split()) == 2
    message = capsys.readouterr().err
    assert [reason for reason in reasons if reason not in message] == []
    assert not (tmp_path / "model").exists()


def test_without_a_tag_for_the_target_only_the_trained_directions_are_offered(tmp_path):
    options = {"langtoks": {"main": (None, None)}, "lang_pairs": "en-zh,xx-zh,zh-en"}
    assert export(trained_with(tmp_path, **options), tmp_path, "--data", CASE / "data") == 0
    assert opened(tmp_path).directions.targets == {"en": ["zh"], "xx": ["zh"], "zh": ["en"]}


def test_the_flags_for_languages_are_refused_for_a_bilingual_checkpoint(tmp_path, capsys):
    assert export(FORMAT_1 / "checkpoint.pt", tmp_path, "--data", FORMAT_1 / "data", "--langs", "en,de") == 2
    assert "are for checkpoints of --task" in capsys.readouterr().err
    assert export(FORMAT_1 / "checkpoint.pt", tmp_path) == 2
    assert "--data" in capsys.readouterr().err
