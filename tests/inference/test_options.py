"""`aan translate` and ``Translator`` take the same options, and each names them in its own way."""

import argparse
import inspect
import json
import re
from pathlib import Path

import pytest

from aan_plugin import InputError, Translator
from aan_plugin.cli import translate
from aan_plugin.formats.folder import Defaults
from aan_plugin.inference.options import OPTIONS, REQUEST_OPTIONS
from aan_plugin.inference.settings import Settings
from tests.helpers import aan

NOT_DECODING = {"input", "column", "output", "resume", "scores", "jsonl", "encoding", "workers"}
LINES = ["A dog sees a cat. The cat sees 12345 dogs at example.com.", "I know that a small dog sees a small dog."]


@pytest.fixture(scope="module")
def translator(model):
    return Translator.load(model, "cpu")


@pytest.fixture
def text(tmp_path):
    (tmp_path / "in").write_text("\n".join(LINES))
    return tmp_path / "in"


def defaults_of(function):
    return {name: found.default for name, found in inspect.signature(function).parameters.items() if name != "self"}


def test_the_command_and_the_methods_have_the_same_options_and_defaults():
    parser = argparse.ArgumentParser()
    translate.add_arguments(parser)
    others = NOT_DECODING | defaults_of(Translator.load).keys() | {"format"}
    flags = {name: value for name, value in vars(parser.parse_args(["MODEL"])).items() if name not in others}
    details = {name: flags.pop(name) for name in ("token_scores", "alignment")}
    assert OPTIONS.keys() == flags.keys() - {"batch_size", "nbest"}
    del flags["nbest"]  # a method of its own
    required = inspect.Parameter.empty
    assert defaults_of(Translator.translate) == {"lines": required, **flags}
    assert defaults_of(Translator.nbest) == {"lines": required, "n": required, **flags, **details}
    assert all(f"{name}: {option.help}" in Translator.nbest.__doc__ for name, option in OPTIONS.items())


def first_cells(page, heading):
    """The names in the first column of the tables between a heading of the manual and the next."""
    section = (Path(__file__).parents[2] / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    cells = re.findall(r"(?m)^\| (.*?) \|", section)
    return {name for cell in cells for name in re.findall(r"`((?:--)?\w[\w-]*)", cell)}


def test_the_manual_lists_just_the_declared_options():
    flags = first_cells("translating.md", "Decoding options") - {"--no-carry"}
    assert flags == {option.flag for option in OPTIONS.values()}
    assert first_cells("serving.md", "Decoding options") == REQUEST_OPTIONS.keys()


def test_every_option_is_in_the_record_of_a_job():
    record = Settings.from_options(Defaults(lenpen=0.6), beam=2, search="paper", shortlist=9).record()
    assert record.keys() >= {option.flag for option in OPTIONS.values()}
    assert [record[flag] for flag in ("--lenpen", "--beam", "--search", "--shortlist-size")] == [0.6, 2, "paper", 9]


@pytest.mark.parametrize(("name", "hint"), [("beam_size", "did you mean"), ("nbest", "the options are source, ")])
def test_an_unknown_keyword_is_named(translator, name, hint):
    with pytest.raises(TypeError, match=f"'{name}' is not a decoding option; {hint}"):
        translator.translate(LINES, **{name: 2})


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--search paper --lenpen 0.6", {"search": "paper", "lenpen": 0.6}),
        ("--no-repeat-ngram-size 1", {"no_repeat_ngram_size": 1}),
        ("--shortlist-size 8", {"shortlist_size": 8}),
        ("--shortlist-size 8", {"shortlist": 8}),
        ("--shortlist --shortlist-size 8", {"shortlist": True, "shortlist_size": 8}),
        ("--split none --no-carry --beam 2", {"split": "none", "carry": False, "beam": 2}),
        ("--max-len-a 0 --max-len-b 3", {"max_len_a": 0, "max_len_b": 3}),
    ],
)
def test_an_option_does_the_same_in_both(translator, model, text, capsys, flags, options):
    assert aan("translate", model, "-i", text, "--device", "cpu", "--jsonl", "--nbest", 2, *flags.split()) == 0
    printed = [json.loads(line)["nbest"] for line in capsys.readouterr().out.splitlines()]
    found = translator.nbest(LINES, 2, **options)
    assert printed == [[{"text": one.text, "score": round(one.score, 4)} for one in line] for line in found]
    assert found != translator.nbest(LINES, 2)
    assert translator.translate(LINES, **options) == [line[0].text for line in translator.nbest(LINES, 1, **options)]


@pytest.mark.parametrize(
    "options",
    [
        {"beam": "4"},
        {"n": 5},
        {"lenpen": 11},
        {"search": "best"},
        {"max_len_a": -1},
        {"max_len_b": 1.5},
        {"no_repeat_ngram_size": "2"},
        {"source": ["en"]},
        {"target": "fr"},
        {"shortlist": 3},
        {"shortlist_size": 0},
        {"shortlist": 10, "shortlist_size": 20},
        {"split": "words"},
        {"carry": "no"},
        {"fast": "no"},
    ],
    ids=str,
)
def test_python_errors_name_the_parameter(translator, options):
    with pytest.raises(InputError, match=f"^`{next(iter(options))}` ") as raised:
        translator.nbest(LINES, **{"n": 1, **options})
    assert "--" not in str(raised.value)


@pytest.mark.parametrize(
    "flags",
    ["--beam 129", "--nbest 5", "--lenpen 11", "--max-len-b -1", "--no-repeat-ngram-size -1", "--shortlist-size 3"],
)
def test_the_commands_errors_name_the_flag(model, text, capsys, flags):
    assert aan("translate", model, "-i", text, *flags.split()) == 2
    assert capsys.readouterr().err.startswith(f"aan translate: error: {flags.split()[0]} must be")


def test_warnings_name_parameters_or_flags_and_file_names_stay_as_they_are(translator, model, tmp_path, capsys, caplog):
    translator.translate(LINES * 11, max_len_a=0, max_len_b=1)
    assert "`max_len_a` and `max_len_b`" in caplog.text and "Translator.nbest marks each" in caplog.text
    assert "--" not in caplog.text
    (file := tmp_path / "`my_text`.tsv").write_text("\n".join(LINES * 11))
    assert aan("translate", model, "-i", file, "--max-len-a", 0, "--max-len-b", 1) == 0
    printed = capsys.readouterr().err
    assert "--max-len-a and --max-len-b" in printed and "--jsonl marks each" in printed and file.name in printed


@pytest.mark.slow
def test_an_error_in_a_worker_process_names_the_flag(model, text, capsys):
    assert aan("translate", model, "-i", text, "--device", "cpu,cpu", "--threads", 5000) == 2
    assert capsys.readouterr().err.startswith("aan translate: error: --threads must be")
