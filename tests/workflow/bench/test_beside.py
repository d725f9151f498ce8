"""aan bench --beside"""

import json

import pytest
from matplotlib.colors import to_hex

from aan_plugin.text.scoring import score
from aan_plugin.workflow.bench import beside, report
from aan_plugin.workflow.bench.catalogue import BenchCase
from tests.helpers import FORMAT_1, ROOT, aan


def test_rows_get_paired_intervals_and_the_papers_bleu():
    references = [f"Der Ex-Chef kam am Tag {number} nach Hause." for number in range(40)]
    worse = [line.replace("nach", "zu") if number % 2 else line for number, line in enumerate(references)]
    shared = BenchCase("main", 32, 4)._asdict() | {"sentences": 40}
    teacher, student = rows = [
        shared | {"system": name, "turn_seconds": seconds, "translations": dict(enumerate(lines))}
        for name, seconds, lines in (("engine", [2, 8, 4], references), ("engine student", [1, 4, 2], worse))
    ]
    beside.compare(rows, references, "de")
    assert student["times_model"] == 2 and student["times_model_interval"] == [2, 2]  # though the turns differ
    assert student["compound_split_bleu"] == pytest.approx(
        score(worse, references, "de")["compound_split_bleu"], abs=0.01
    )
    low, high = student["bleu_change_interval"]
    assert low < student["bleu_change"] < high < 0 and "bleu_change" not in teacher
    assert "2.00 (2.00 to 2.00)" in report.table(rows)


@pytest.mark.slow
def test_a_student_takes_turns_with_its_teacher_on_text(tmp_path):
    teacher, student, text = ROOT / "tests" / "format-2" / "t5", tmp_path / "student", FORMAT_1 / "data" / "valid"
    assert aan("convert", teacher, "--aan-mixer", "projected", "-t", "de", "-o", tmp_path / "start.pt") == 0
    assert aan("export", tmp_path / "start.pt", "--data", teacher, "-o", student) == 0
    flags = "-t de --systems engine --sentences 6 --batch-size 4 --threads 1 --device cpu".split()  # noqa: SIM905
    files = (
        "-i",
        f"{text}.en",
        "--reference",
        f"{text}.de",
        "--json",
        tmp_path / "out.json",
        "--plot",
        tmp_path / "a.png",
    )
    assert aan("bench", teacher, "--beside", student, *flags, *files) == 0
    first, second = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert second["label"] == str(student) and second["translations"] != first["translations"]
    assert second["times_model"] == pytest.approx(sum(first["turn_seconds"]) / sum(second["turn_seconds"]))


def test_folders_beside_a_model_get_colours_of_their_own():
    names = ["ctranslate2", "engine", "engine a", "engine b", "engine c", "engine d"]
    rows = [{"system": name, "label": name, "text_lines": 1} for name in names]
    assert len({to_hex(colour) for _, colour, _ in report._series(rows)}) == len(names)
