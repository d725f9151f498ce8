"""recipes/student.sh, from a model folder and from a checkpoint."""

import json
import shlex
import shutil

import pytest
import safetensors.numpy

from aan_plugin import Translator
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.workflow.demo.corpus import generate
from aan_plugin.workflow.recipes.sample import draw, most_varied
from tests.helpers import ROOT, aan, write_pairs
from tests.workflow.recipes.made_up import tables_in
from tests.workflow.recipes.running import recipe, simulate

T5 = ROOT / "tests" / "format-2" / "t5"
ON_THE_CPU = ("--gpus", 0, "--precision", "fp32", "--updates", 3)


def assert_the_report_is_of_the_shipped_model(run, sources, split):
    weights = safetensors.numpy.load_file(run / "model" / "weights.safetensors")
    assert weights["decoder.layers.0.fc1.weight"].dtype == "int8"
    translations = Translator.load(run / "model", "cpu").translate(sources, beam=4, split="none")
    assert (run / f"{split}.txt").read_text().splitlines() == translations
    bleu, report = json.loads((run / f"{split}.json").read_text())["sacrebleu"], (run.parent / "report.md").read_text()
    rows = tables_in(report)[0]
    assert rows[run.name]["BLEU"] == f"{bleu:.2f}"
    assert rows[f"{run.name} --fast"]["Sentences/s"] and rows["teacher"]["Sentences/s"]


@pytest.mark.slow
def test_a_student_of_a_checkpoint(data, transformer_checkpoint, tmp_path):
    flags = *ON_THE_CPU, "--decoder-layers", 1, "--work", tmp_path
    recipe("student", "--teacher", transformer_checkpoint, "--data", data, *flags)
    assert len((tmp_path / "text" / "train.de").read_text().splitlines()) == 300
    sources = (data / "test.en").read_text().splitlines()
    run = tmp_path / "ssru-1-layers"
    assert_the_report_is_of_the_shipped_model(run, sources, "test")
    assert not list(tmp_path.glob("*/*.kept"))

    # A continuation replaces the recipe's own model.
    more = "--updates", 5, "--stages", "teacher,distil,prepare,convert,train,average,export"
    shipped = ModelFolder.open(run / "model").checksum
    printed = recipe("student", "--teacher", transformer_checkpoint, "--data", data, *flags, *more)
    assert printed.count("have changed") == 3  # train, average and export
    assert ModelFolder.open(run / "model").checksum != shipped and not (run / "model.kept").exists()
    assert "another teacher" in simulate("student", "--teacher", run / "average.pt", "--data", data, *flags, status=2)


@pytest.mark.slow
def test_a_folder_of_fairseq_preprocess_is_sent_on_a_road_that_ends_in_a_student(
    data, transformer_checkpoint, tmp_path
):
    theirs, teacher, work = tmp_path / "data-bin", tmp_path / "my teacher", tmp_path / "my work"
    shutil.copytree(data, theirs, ignore=shutil.ignore_patterns("prepare.json", "spm.model"))
    refusal = simulate("student", "--teacher", transformer_checkpoint, "--data", theirs, "--work", work, status=2)
    (advice,) = (shlex.split(line, comments=True) for line in refusal.splitlines() if "aan export" in line)
    assert aan(*({"FILE": data / "spm.model", "MODEL": teacher}.get(word, word) for word in advice[1:])) == 0

    pairs = generate(1000)
    text, held_out = write_pairs(tmp_path / "text", pairs[10:]), write_pairs(tmp_path / "dev", pairs[:10])
    flags = "--teacher", teacher, "--text", f"{text}.en", "--valid", held_out, "--work", work, *ON_THE_CPU
    recipe("student", *flags, "--sentences", 30, "--stages", "teacher,prepare,distil")
    printed = recipe("student", *flags, "--sentences", 800)
    assert "no selector is stored" in printed  # it was calibrated, but so few pieces need none
    assert ModelFolder.open(work / "projected" / "model").spec.mixer == "projected"
    assert_the_report_is_of_the_shipped_model(work / "projected", [pair[0] for pair in pairs[:10]], "valid")

    again = recipe("student", *flags, "--stages", "prepare,distil,convert,train,average,export,generate,score")
    assert again.count("already done") == again.count("== ") == 10
    learnt = (work / "text" / "train.source").read_text()
    assert "learnt from 800 sentences" in simulate("student", *flags, "--sentences", 60, status=2)
    assert (work / "text" / "train.source").read_text() == learnt
    other = shutil.copytree(teacher, tmp_path / "other")
    assert "holds students of" in simulate("student", "--teacher", other, *flags[2:], status=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--teacher {model}", "give --teacher MODEL --text FILE"),
        ("--teacher {model} --data {model}", "a model folder goes with --text"),
        ("--teacher {file} --text {file}", "--text needs a model folder"),
        ("--teacher {file} --data {model} --test x", "--test goes with --text"),
        ("--teacher {model} --text nothing", "there is no file nothing"),
        ("--teacher {model} --text {file}", "already an AAN model"),
        ("--teacher {t5} --text {file} --source de", "both --source and --target"),
        ("--teacher {t5} --text {file} --precision fp16", "overflows fp16"),
        ("--teacher {t5} --text {file} --decoder-layers 99", "more than the teacher has"),
        ("--teacher {t5} --text {file} --max-ratio 2", "go with --data"),
        ("--teacher {t5} --text {file} --rate fast", "--rate must be a number"),
    ],
)
def test_a_wrong_teacher_or_text_is_refused_before_anything_is_written(model, tmp_path, flags, message):
    words = [word.format(model=model, t5=T5, file=model / "spm.model") for word in flags.split()]
    assert message in simulate("student", *words, "--work", tmp_path / "work", status=2)
    assert not (tmp_path / "work").exists()


def test_the_users_own_files_are_not_replaced(tmp_path):
    (tmp_path / "text").mkdir()
    for name in ("train.source", "valid.target"):
        (tmp_path / "text" / name).write_text("mine\n")
        refusal = simulate("student", "--teacher", T5, "--text", T5 / "config.json", "--work", tmp_path, status=2)
        assert f"would replace {tmp_path}/text/{name}" in refusal
        (tmp_path / "text" / name).unlink()
    teacher = shutil.copytree(T5, tmp_path / "teacher")
    flags = "--teacher", teacher, "--text", T5 / "config.json", "--work", tmp_path
    assert "the teacher's own folder" in simulate("student", *flags, status=2)


def test_a_student_with_fewer_layers_is_not_frozen():
    flags = "--teacher", T5, "--text", "text", "--gpus", 1, "--dry-run"
    assert "--aan-freeze" in simulate("student", *flags)
    assert "--aan-freeze" not in simulate("student", *flags, "--decoder-layers", 1)


@pytest.mark.slow
def test_a_checkpoints_pruned_student(data, transformer_checkpoint, tmp_path):
    flags = *ON_THE_CPU, "--keep", 0.8, "--work", tmp_path, "--stages", "teacher,distil,prepare,prune,convert,train"
    recipe("student", "--teacher", transformer_checkpoint, "--data", data, *flags, "--stages", "average,export")
    spec = ModelFolder.open(tmp_path / "ssru-keep80" / "model").spec
    assert spec.is_pruned and spec.mixer == "ssru"


def test_a_pruned_student_learns_through_adapters_in_int8_and_shares_the_pruning():
    printed = simulate(
        "student", "--teacher", T5, "--text", "text", "--gpus", 0, "--dry-run", "--keep", 0.5, "--seed", "1,2"
    )
    assert printed.count("--keep 0.5") == 1 and printed.count("--aan-rank 16") == 4 and printed.count("--aan-int8") == 2


def test_the_sentences_with_the_rarest_pieces_are_kept_in_their_order():
    pieces = {"b": [7, 8, 1], "common": [1, 2, 1], "a": [1, 5, 6], "alike": [2, 1, 2]}
    assert most_varied(pieces, 2) == ["b", "a"]


def test_the_draw_favours_long_sentences_and_counts_a_repeated_one_once():
    sentences = [f"{number:04}" + "x" * (76 if number % 2 else 16) for number in range(8000)]
    drawn = draw(sentences, 400)
    assert len(set(drawn)) == 400
    assert sum(len(sentence) == 80 for sentence in drawn) == pytest.approx(320, abs=25)
    assert draw([*sentences[::-1], *sentences[::2]], 400) == drawn
