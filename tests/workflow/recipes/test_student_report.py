"""Measuring model folders, and the report that sets students beside their teacher."""

import json
import shutil
from types import SimpleNamespace

import pytest
import torch

from aan_plugin import Translator
from aan_plugin.formats.tensors import write_weights
from aan_plugin.text.scoring import score
from aan_plugin.workflow.recipes import timing
from aan_plugin.workflow.recipes.sizes import comparable_megabytes
from tests.helpers import FORMAT_1
from tests.workflow.recipes.made_up import step, tables_in, training, write_lines

MODEL = FORMAT_1 / "model"
SOURCES = ["A dog sees a cat.", "", "A cat sees a dog. A dog runs."]
TEACHERS = ["Ein Hund sieht eine Katze.", "", "Eine Katze sieht einen Hund. Ein Hund rennt."]
STUDENTS = ["Ein Hund sieht eine Maus.", "", "Eine Katze sieht einen Hund."]
REFERENCES = ["Ein Hund sieht eine Katze.", "", "Eine Katze sieht einen Hund. Ein Hund läuft."]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    source = write_lines(folder / "source.en", SOURCES)
    assert step("measure", MODEL, source, "-o", folder / "test", "--device", "cpu", "--threads", 1) == 0
    return folder


@pytest.fixture
def work(measured, tmp_path):
    """A real measurement, with made-up translations. The teacher has none with --fast."""
    record = json.loads((measured / "test.speed.json").read_text())
    made_up = [("teacher/test", TEACHERS), ("ssru/test", STUDENTS), ("ssru/test.fast", TEACHERS)]
    for prefix, lines in made_up:
        write_lines(tmp_path / f"{prefix}.txt", lines)
        write_lines(tmp_path / f"{prefix}.speed.json", [json.dumps(record)])
    for name in ("teacher", "ssru"):
        shutil.copytree(MODEL, tmp_path / name / "model")
    write_lines(tmp_path / "older" / "test.log", ["D-0\t-1\tEin Hund"])
    write_lines(tmp_path / "older" / "test.json", ["{}"])
    write_lines(tmp_path / "source.en", SOURCES)
    return tmp_path


def run_report(work, *flags):
    return step("student-report", work, "--source", work / "source.en", "--split", "test", *flags)


def report(work, *flags):
    assert run_report(work, *flags) == 0
    text = (work / "report.md").read_text("utf-8")
    return text, tables_in(text)[0]


def change(path, **values):
    path.write_text(json.dumps({**json.loads(path.read_text()), **values}))


def test_measuring_writes_the_models_translations_line_for_line(measured):
    expected = Translator.load(MODEL, "cpu", threads=1).translate(SOURCES, beam=4, split="none")
    assert (measured / "test.txt").read_text("utf-8").splitlines() == expected and expected[0]
    speed = json.loads((measured / "test.speed.json").read_text())
    assert [speed[key] for key in ("device", "threads", "precision", "sentences")] == ["cpu", 1, "int8", 2]
    assert speed["sentences_per_second"] == 2 / speed["seconds"]


def test_measuring_passes_its_options_on(measured, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(Translator, "translate", lambda _, lines, **options: calls.append(options) or lines)
    assert step("measure", MODEL, measured / "source.en", "-o", tmp_path / "a", "--fast", "-s", "en", "-t", "de") == 0
    assert calls == [{"beam": 4, "split": "none", "fast": True, "source": "en", "target": "de"}] * 2


@pytest.mark.parametrize(
    ("name", "lines", "flags"), [("a", [""], []), ("a", ["x"], ["-t", "fr"]), ("b.txt", ["x"], [])]
)
def test_a_refused_measurement_changes_nothing(tmp_path, capsys, name, lines, flags):
    source = write_lines(tmp_path / name, lines)
    assert step("measure", MODEL, source, "-o", tmp_path / "b", *flags) == 2
    assert capsys.readouterr().err.startswith("error: ")
    assert list(tmp_path.iterdir()) == [source] and source.read_text().splitlines() == lines


def test_students_stand_beside_the_teacher(work, monkeypatch):
    # By this clock the machine is ten times slower in the first round, and each round has all three rows.
    ticks = iter([tick for load in (10, 1, 1) for speed in (100, 150, 300) for tick in (0, load * 2 / speed)])
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: next(ticks)))
    monkeypatch.setattr(timing, "default_threads", lambda: 1)
    write_lines(work / "ssru" / "train.log", [training(1000), training(2000)])
    text, rows = report(work, "--reference", write_lines(work / "reference.de", REFERENCES))
    assert list(rows) == ["teacher", "ssru", "ssru --fast"]
    teacher, student = (score(lines, REFERENCES, "de") for lines in (TEACHERS, STUDENTS))
    assert rows["ssru"] | {"p": ""} == {
        "Model": "ssru",
        "BLEU": f"{student['sacrebleu']:.2f}",
        "Difference": f"{student['sacrebleu'] - teacher['sacrebleu']:+.2f}",
        "p": "",
        "chrF": f"{student['chrf']:.2f}",
        "Compound-split BLEU": f"{student['compound_split_bleu']:.2f}",
        "Sentences/s": "150.0",
        "Speed-up": "1.50x",
        "Model MB": f"{(MODEL / 'weights.safetensors').stat().st_size / 1e6:.1f}",
        "Updates": "2,000",
    }
    assert [rows["ssru --fast"][title] for title in ("Difference", "p", "Speed-up")] == ["+0.00", "1.000", "3.00x"]
    assert all(part in text for part in ("1 CPU thread, int8", "(curves.png)", f"**Reference:** {REFERENCES[2]}"))
    assert "agreement" not in text


def test_without_references_the_scores_are_called_agreement(work, capsys):
    text, rows = report(work)
    assert rows["ssru"]["Agreement BLEU"] == f"{score(STUDENTS, TEACHERS, 'de')['sacrebleu']:.2f}"
    assert not {"BLEU", "p", "Difference"} & rows["ssru"].keys()
    assert "not quality" in text and "not quality" in capsys.readouterr().out
    assert "**Reference" not in text


def test_translations_from_other_hardware_are_marked(work):
    change(work / "ssru" / "test.speed.json", threads=8)
    _, rows = report(work)
    assert rows["ssru"]["Translated on"] == "8 CPU threads, int8"


@pytest.mark.parametrize("storage", ["fp32", "fp16"])
def test_a_teacher_with_its_students_shapes_has_its_students_size(work, storage):
    weights = {"matrix": torch.ones(1000, 2000), "bias": torch.ones(1000)}
    folders = [work / name / "model" for name in ("teacher", "ssru")]
    for folder, stored in zip(folders, (storage, "int8"), strict=True):
        write_weights(folder / "weights.safetensors", weights.items(), stored)
    sizes, note = comparable_megabytes(folders)
    assert list(sizes.values()) == pytest.approx([2.016, 2.016], abs=0.001)
    assert f"teacher takes {8.0 if storage == 'fp32' else 4.0} MB" in note


def test_the_updates_are_never_those_of_a_checkpoint_that_is_not_shipped(work):
    run = work / "ssru"
    write_lines(run / "train.log", [training(1000), training(2000)])
    torch.save({"model": {"weight": torch.ones(1)}, "optimizer_history": [{"num_updates": 700}]}, run / "average.pt")
    assert report(work)[1]["ssru"]["Updates"] == "700"
    write_lines(run / ".export.model.stamp", ["input average.pt 1 1"])
    assert "Updates" not in report(work)[1]["ssru"]


@pytest.mark.parametrize("key", ["text_checksum", "model_checksum", "target_lang"])
def test_a_measurement_of_another_text_model_or_direction_is_left_out(work, caplog, key):
    change(work / "ssru" / "test.speed.json", **{key: "other"})
    text, rows = report(work)
    assert list(rows) == ["teacher", "ssru --fast"]
    assert "Left out: " in text and "ssru/test.txt" in caplog.text


def test_a_student_that_was_not_measured_is_named(work):
    shutil.copytree(MODEL, work / "older" / "model")
    assert "older has not been measured" in report(work)[0]


def test_files_that_do_not_belong_together_are_refused(work, capsys):
    assert run_report(work, "--reference", write_lines(work / "short.de", REFERENCES[:2])) == 2
    assert "short.de has 2 lines" in capsys.readouterr().err
    write_lines(work / "source.en", ["Another text."])
    assert run_report(work) == 2
    assert "teacher/test.txt translates another text" in capsys.readouterr().err
    (work / "teacher" / "test.speed.json").unlink()
    assert run_report(work) == 2
    assert "the teacher has not been measured" in capsys.readouterr().err
    assert not (work / "report.md").exists()
