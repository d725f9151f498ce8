"""The recipes' options, by the commands that they lead to."""

import re
import shlex
import sys

import pytest

from aan_plugin.workflow.demo import steps
from tests.helpers import ROOT, spawn
from tests.workflow.recipes.running import LANGUAGES, commands_in, recipe, simulate, value

OWN = *LANGUAGES, "--train", "a", "--valid", "v"


def plan(name, *flags, **options):
    return simulate(name, "--dry-run", "--gpus", 0, *flags, **options)


@pytest.mark.parametrize("name", ["wmt14_en_de", "wmt14_en_fr", "wmt17", "multi30k", "own_corpus", "student"])
def test_every_recipe_has_help_and_refuses_unknown_options(name):
    assert "--dry-run" in recipe(name, "--help")
    assert "unknown option --what" in simulate(name, "--what", status=2)


@pytest.mark.parametrize("name", ["wmt14_en_de", "wmt14_en_fr", "wmt17"])
def test_published_results_are_reproduced_on_unchanged_text(name):
    assert re.search(r"aan prepare .* --no-stand-ins ", plan(name))


@pytest.mark.parametrize("lang", ["cs", "de", "fi", "lv", "ru", "tr"])
def test_every_wmt17_pair_has_its_corpora_in_both_directions(lang):
    for source, target in (("en", lang), (lang, "en")):
        printed = plan("wmt17", "--pair", f"{source}-{target}", "--stages", "download,prepare")
        assert f"newstest2017-{source}{target}-ref.{target}.sgm" in printed
        assert all(f" --{split} " in printed for split in ("train", "valid", "test"))
        assert ("and put it at" in printed) == (lang in ("cs", "ru"))
        assert ("object.pouta.csc.fi/OPUS-SETIMES/v2/moses/en-tr.txt.zip" in printed) == (lang == "tr")


@pytest.mark.parametrize("name", ["wmt14_en_de", "wmt14_en_fr", "wmt17", "multi30k", "own_corpus", "student"])
def test_every_recipe_passes_the_cleaning_flags_on(name):
    needs = {"own_corpus": OWN, "student": ("--teacher", "t.pt", "--data", "d")}.get(name, ())
    printed = plan(name, *needs, "--stages", "prepare", "--max-length", 80, "--max-ratio", 1.5)
    (arguments,) = commands_in(printed, "aan prepare")
    assert (value(arguments, "--max-length"), value(arguments, "--max-ratio")) == ("80", "1.5")


def test_the_papers_setting_limits_only_the_length():
    assert " --max-length 256 --max-ratio inf " in plan("wmt14_en_de", "--stages", "prepare")


@pytest.mark.parametrize("name", ["wmt14_en_de", "wmt14_en_fr", "wmt17"])
def test_the_wmt_recipes_show_and_use_the_authors_settings(name):
    script = " ".join((ROOT / "recipes" / f"{name}.sh").read_text().replace("\\\n", "").split())
    printed = plan(name)
    for flags in (
        "--label-smoothing 0.1 --optimizer aan_adam --adam-betas '(0.9,0.98)' --adam-eps 1e-9",
        "--lr-scheduler inverse_sqrt --warmup-updates 4000",
        "--last 5",
        "--beam 4 --aan-search paper --lenpen 0.6 --max-len-a 1 --max-len-b 50",
    ):
        assert flags in script and flags in printed
    assert "--lr 6.9877e-4 " in printed and "--max-tokens 3125 --update-freq 8 --max-update 100000" in printed


@pytest.mark.slow
def test_a_value_reaches_the_commands_as_it_was_typed(tmp_path):
    work, prefix = "a b; $(c) 'd' * \\e", "f\tg `h`"
    flags = *LANGUAGES, "--train", prefix, "--valid", "v", "--work", work, "--stages", "prepare,export"
    printed = recipe("own_corpus", "--dry-run", *flags, cwd=tmp_path)
    assert value(commands_in(printed, "aan prepare")[0], "--train") == prefix
    assert value(commands_in(printed, "aan export")[0], "-o") == f"{work}/aan/model"
    assert not list(tmp_path.iterdir())


def test_help_and_a_dry_run_need_no_installed_package():
    program = "import sys; from aan_plugin.workflow.recipes import __main__, stage, start; print(*sys.modules)"
    loaded = spawn(sys.executable, "-S", "-c", program, cwd=ROOT).stdout.split()
    assert "aan_plugin.workflow.recipes.training" in loaded


def test_a_repeated_corpus_is_added():
    printed = plan("own_corpus", *OWN, "--train", "b, too", "--valid=w", "--test", "t", "--test", "u")
    assert "--train a 'b, too' --valid v w --test t u -o work/a-en-de/data" in printed


def test_no_repeated_option_is_dropped_in_silence():
    assert "given both de and fr" in plan("own_corpus", *OWN, "--target", "fr", status=2)
    assert "given both en-fi and en-lv" in plan("wmt17", "--pair", "en-fi", "--pair", "en-lv", status=2)
    printed = plan("own_corpus", *OWN, "--updates", 10, "--updates", 20, "--stages", "train", "--stages", "export")
    assert "--updates is given twice: 20 replaces 10" in printed
    assert value(commands_in(printed, "fairseq-train")[0], "--max-update") == "20"
    assert commands_in(printed, "aan export")


def test_all_goes_with_other_systems_and_none_is_trained_twice():
    printed = plan("own_corpus", *OWN, "--stages", "train", "--systems", "all,ssru,aan", "--systems", "projected")
    trainings = commands_in(printed, "fairseq-train")
    runs = [value(arguments, "--save-dir").split("/")[2] for arguments in trainings]
    assert runs == ["transformer", "aan", "aan-no-ffn", "aan-no-gate", "ssru", "projected"]
    assert value(trainings[-1], "--aan-mixer") == "projected"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--seed", "1,x"), "--seed takes whole numbers"),
        (("--seed", "1,2", "--", "--seed", 3), "give --seed before the --"),
        (("--", "--save-dir", "x"), "each run has its own --save-dir"),
        (("--name", "a/b"), "--name is part of a folder's name"),
        (("--name", "seed2"), "use --seed"),
        (("--name", "--compile"), "--name expected one argument"),
        (("--work", "a\nb"), "--work needs a value on one line"),
        (("--stages", "train,fly"), "--stages must be download, prepare"),
        (("--systems", "rnn"), "--systems must be transformer, aan"),
        (("--node-rank", 1), "--node-rank must be below --nodes"),
        (("--max-ratio", "0.5"), "--max-ratio must be a number"),
        (("--max-length", "x"), "--max-length must be a whole number"),
        (("--like", "data"), "--finetune-from"),
        (("--finetune-from", "x.pt", "--systems", "ssru"), "leave out --systems"),
    ],
)
def test_a_bad_option_is_refused_by_name(flags, message):
    assert message in plan("own_corpus", *OWN, *flags, status=2)


@pytest.mark.parametrize(("setting", "pieces"), [("paper", "subword_nmt"), ("modern", "sentencepiece")])
def test_validation_measures_bleu_on_whole_words(setting, pieces):
    (arguments,) = commands_in(plan("wmt14_en_de", "--setting", setting, "--stages", "train"), "fairseq-train")
    assert "--eval-bleu" in arguments
    assert value(arguments, "--eval-bleu-remove-bpe") == pieces
    assert ("moses" in arguments) == (setting == "paper")


def test_each_run_has_its_own_tensorboard_folder():
    printed = plan("own_corpus", *OWN, "--stages", "train", "--seed", "1,2", "--", "--tensorboard-logdir", "board")
    folders = [value(arguments, "--tensorboard-logdir") for arguments in commands_in(printed, "fairseq-train")]
    assert folders == ["board/aan", "board/aan.seed2"]


def test_the_quick_start_trains_the_mixer_that_the_manual_advises():
    advised = re.search(r"\*\*To train from scratch, choose `(\w+)`", (ROOT / "docs" / "training.md").read_text())[1]
    readme = (ROOT / "README.md").read_text().replace("\\\n", "")
    (quick_start,) = commands_in(readme, "recipes/own_corpus.sh")
    printed = plan("own_corpus", *quick_start)
    trainings = [*commands_in(printed + readme, "fairseq-train"), shlex.split(steps._TRAINING)]
    assert [value(arguments, "--aan-mixer") for arguments in trainings] == [advised] * 3


def test_a_pruned_student_has_its_own_folder_and_starts_from_the_pruned_teacher():
    printed = plan("student", "--teacher", "t5", "--text", "text.en", "--keep", 0.75, "--mixer", "attention")
    assert re.search(r"aan convert \S+/teacher/model --keep 0.75 .* -o \S+/keep-0.75.pt", printed)
    assert re.search(r"aan convert \S+/keep-0.75 --aan-rank 16 .*/attention-keep75/converted.pt", printed)
    assert re.search(r"fairseq-train .* --aan-folder \S+/keep-0.75 .* --aan-stored-teacher \S+/teacher/model ", printed)
    assert "must be above 0" in simulate("student", "--teacher", "t5", "--text", "text.en", "--keep", 0, status=2)
