"""parsing.sh: its commands, what it refuses, its steps, and a whole run."""

import json
import random
from unittest import mock

import pytest

from aan_plugin.workflow.parsing.treebank import read_treebank
from aan_plugin.workflow.recipes import parsing
from tests.workflow.parsing.trees import random_tree
from tests.workflow.recipes.made_up import step, tables_in, write_lines
from tests.workflow.recipes.running import commands_in, recipe, simulate, value

TREEBANKS = "--train", "train.mrg", "--valid", "valid.mrg", "--test", "test.mrg", "--gpus", "0"
DOG = "( (S (NP-SBJ (DT A) (NN dog))\n  (VP (VBZ barks)) (. .)) )"


@pytest.fixture
def folder(tmp_path):
    rng = random.Random(0)
    for split, count in {"train": 60, "valid": 3, "test": 4}.items():
        write_lines(tmp_path / f"{split}.mrg", [random_tree(rng, rng.randint(2, 5)).bracketed() for _ in range(count)])
    return tmp_path


def test_the_default_is_the_papers_parser_beside_aan():
    printed = simulate("parsing", *TREEBANKS, "--dry-run")
    transformer, aan = commands_in(printed, "fairseq-train")
    assert value(transformer, "--arch") == "transformer_wmt_en_de" and "--aan-ffn" in aan
    for training in (transformer, aan):
        for stack in ("encoder", "decoder"):
            assert (value(training, f"--{stack}-layers"), value(training, f"--{stack}-embed-dim")) == ("4", "1024")
        assert "--eval-bleu" not in training
    search = {"--beam": "21", "--search": "paper", "--lenpen": "0.3", "--max-len-a": "1", "--max-len-b": "300"}
    decodings = commands_in(printed, "aan translate")
    assert [{flag: value(decoding, flag) for flag in search} for decoding in decodings] == [search] * 4
    assert value(*commands_in(printed, "aan prepare"), "--vocab-size") == "16000"


def test_the_exported_parser_neither_recases_nor_detokenises_its_symbols():
    (export,) = commands_in(simulate("parsing", *TREEBANKS, "--dry-run", "--systems", "aan"), "aan export")
    assert (value(export, "--case"), value(export, "--tokenizer")) == ("kept", "none") and "--no-translates" in export


def test_the_small_preset_yields_to_the_users_options():
    printed = simulate("parsing", *TREEBANKS, "--dry-run", "--size", "tiny", "--updates", "50", "--systems", "ssru")
    (training,) = commands_in(printed, "fairseq-train")
    flags = "--max-update", "--max-tokens", "--decoder-layers", "--aan-mixer"
    assert [value(training, flag) for flag in flags] == ["50", "1024", "2", "ssru"]


def test_a_split_takes_many_files():
    printed = simulate("parsing", *TREEBANKS, "--train", "a b.mrg", "c.mrg", "--dry-run")
    assert " linearise train.mrg 'a b.mrg' c.mrg -o work/parsing-base/text/train\n" in printed


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (TREEBANKS[:4], "give --train, --valid and --test"),
        ((*TREEBANKS, "--valid", "lost.mrg"), "--valid: there is no file lost.mrg"),
        ((*TREEBANKS, "--finetune-from", "model"), "unknown option --finetune-from"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(folder, flags, complaint):
    assert complaint in simulate("parsing", *flags, cwd=folder, status=2)
    assert not (folder / "work").exists()


def test_a_missing_scorer_is_named_before_training(folder):
    with mock.patch.object(parsing, "find_spec", return_value=None):
        assert "pip install PYEVALB" in simulate("parsing", *TREEBANKS, cwd=folder, status=2)


def test_parsers_and_translation_models_do_not_share_a_work_folder(folder, rehearse):
    write_lines(folder / "other" / ".prepare.data.stamp", [])
    assert "holds another recipe's data" in simulate("parsing", *TREEBANKS, "--work", "other", cwd=folder, status=2)
    write_lines(rehearse.work / "text" / ".prepare.train.words.stamp", [])
    assert "holds parsers" in rehearse(status=2)


def test_treebanks_become_parallel_text(tmp_path):
    files = write_lines(tmp_path / "1.mrg", [DOG]), write_lines(tmp_path / "2.mrg", ["(INTJ (UH Oh))"])
    assert step("linearise", *files, "-o", tmp_path / "text" / "train") == 0
    assert (tmp_path / "text/train.words").read_text() == "A dog barks .\nOh\n"
    assert (tmp_path / "text/train.symbols").read_text() == "bS bNP DT NN eNP bVP VBZ eVP . eS\nbINTJ UH eINTJ\n"
    assert read_treebank(tmp_path / "text/train.trees") == [*read_treebank(files[0]), *read_treebank(files[1])]


def test_a_broken_treebank_writes_nothing(tmp_path, capsys):
    broken = write_lines(tmp_path / "bad.mrg", [DOG, "(S (NN a)"])
    assert step("linearise", broken, "-o", tmp_path / "train") == 2
    assert "bad.mrg, line 3" in capsys.readouterr().err and list(tmp_path.iterdir()) == [broken]


def test_ill_formed_trees_are_counted_and_still_scored(tmp_path):
    gold = write_lines(tmp_path / "gold.mrg", [DOG] * 3)
    lines = ["bS bNP DT NN eNP bVP VBZ . eVP eS", "bS bNP DT NN VBZ .", ""]
    assert step("brackets", write_lines(tmp_path / "symbols", lines), gold, "-o", tmp_path / "test") == 0
    scores = json.loads((tmp_path / "test.json").read_text())
    assert scores["brackets"] == {"matched": 4, "gold": 9, "predicted": 5}
    assert (scores["f1"], scores["ill_formed"], scores["f1_of_well_formed"]) == (pytest.approx(800 / 14), 2, 100)
    assert scores["faults"] == {
        "word count": 1,
        "unbalanced": 1,
        "mismatched label": 0,
        "empty bracket": 0,
        "too deep": 0,
    }
    assert (tmp_path / "test.mrg").read_text().splitlines()[2] == "(TOP (DT A) (NN dog) (VBZ barks) (. .))"


def test_too_few_parses_are_an_error(tmp_path, capsys):
    gold = write_lines(tmp_path / "gold.mrg", [DOG] * 3)
    assert step("brackets", write_lines(tmp_path / "symbols", ["NN"]), gold, "-o", tmp_path / "test") == 2
    assert "has 1 lines for the 3 trees" in capsys.readouterr().err


@pytest.mark.slow
def test_a_whole_run_reports_and_is_not_repeated(folder):
    flags = *TREEBANKS, "--size", "tiny", "--systems", "aan", "--updates", "10", "--tokens", "200", "--work", "run"
    recipe("parsing", *flags, cwd=folder)
    report = (folder / "run/report.md").read_text()
    row, scores = tables_in(report)[0]["aan"], json.loads((folder / "run/aan/test.json").read_text())
    assert (row["Test F1"], row["Ill-formed"]) == (f"{scores['f1']:.2f}", f"{scores['ill_formed'] / 4:.1%}")
    assert float(row["Decoding sentences/s"].replace(",", "")) > 0 and "at beam 21" in report
    parsed, gold = read_treebank(folder / "run/aan/test.mrg"), read_treebank(folder / "test.mrg")
    assert [tree.words for tree in parsed] == [tree.words for tree in gold]

    assert "\n+ " not in recipe("parsing", *flags, "--stages", "prepare,train,export,generate,score", cwd=folder)
    write_lines(folder / "test.mrg", [DOG])
    assert "Left out: aan" in recipe("parsing", *flags, "--stages", "prepare,report", cwd=folder, status=2)
