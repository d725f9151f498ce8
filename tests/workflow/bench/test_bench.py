"""What the benchmark reports, not how fast anything is."""

import importlib.util
import json

import pytest

from aan_plugin import Translator
from aan_plugin.workflow.bench import catalogue, systems, training, turns
from aan_plugin.workflow.bench.contract import BenchBatch, Setup
from aan_plugin.workflow.bench.corpus import BenchText
from aan_plugin.workflow.bench.process import Timing
from aan_plugin.workflow.bench.subject import Subject
from aan_plugin.workflow.bench.trainee import Trainee, Update
from tests.helpers import FORMAT_1, aan

HAS_CT2 = importlib.util.find_spec("ctranslate2") is not None
SECONDS = {name: 0.5 * (1 + number) for number, name in enumerate(catalogue.ON_IDS)}  # what each run is said to take


class InProcess:
    """Stands in for a system's process, which takes seconds to start."""

    def __init__(self, load, setup):
        self.system, self.seconds = load(setup), SECONDS[setup.scratch.name]
        self.description = self.system.description

    def run(self, batches, beam):
        return Timing(self.seconds, self.system.decode(batches, beam), None, None)

    wait = close = lambda self: None


@pytest.fixture
def in_process(monkeypatch):
    """Only a system's first variant runs, since the others set the environment of their process."""
    launches = systems.launches
    monkeypatch.setattr(systems, "launches", lambda *given: launches(*given)[:1])
    monkeypatch.setattr(turns, "SystemProcess", InProcess)


def load(name, subject, scratch):
    launch = systems.launches(name, catalogue.ON_IDS[name], subject, Setup("cpu", "fp32", 1, 0, scratch))[0]
    return launch.load(launch.setup)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fairseq-uncached", "ctranslate2", "engine-transformer"])
def test_every_transformer_system_decodes_the_same_model(name, tmp_path):
    if name == "ctranslate2" and not HAS_CT2:
        pytest.skip("needs ctranslate2")
    subject = Subject(size="tiny")
    batches = [BenchBatch(BenchText(subject, []).sources[:4], 6, True)]
    found, expected = (load(system, subject, tmp_path).decode(batches, 1) for system in (name, "fairseq"))
    assert found == expected
    assert {len(ids) for ids in found} == {7}


@pytest.mark.slow
def test_sweeps_give_every_system_the_same_work(in_process, tmp_path, monkeypatch, capsys):
    for name, values in (("BEAMS", (1, 3)), ("LENGTHS", (4, 9)), ("BATCHES", {"cpu": (1, 3)})):
        monkeypatch.setattr(catalogue, name, values)
    (tmp_path / "text").write_text("a b c\nd\ne f\n")
    files = "-i", tmp_path / "text", "--json", tmp_path / "out.json", "--plot", tmp_path / "out.png"
    flags = "--size tiny --device cpu --threads 1 --repeats 1 --sweep batch beam length --shortlist-size 50"
    assert aan("bench", *files, *flags.split()) == 0
    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert len(rows) == 6 * (6 + HAS_CT2)
    for row in rows:
        assert row["tokens_per_second"] == pytest.approx(row["output_tokens"] / SECONDS[row["system"]])
        for baseline in ["fairseq", "ctranslate2"] if HAS_CT2 else ["fairseq"]:
            assert row[f"times_{baseline}"] == pytest.approx(SECONDS[baseline] / SECONDS[row["system"]])
    assert {row["output_tokens"] for row in rows if row["sweep"] == "length"} == {4, 9}
    assert "its best batch size" in capsys.readouterr().out
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_the_points_of_a_sweep_take_turns_too(monkeypatch):
    timed = []

    class Recording(InProcess):
        def run(self, batches, beam):
            if batches[0].max_len > 6:  # not a warm-up
                timed.append((self.seconds, batches[0].max_len + 1))
            return super().run(batches, beam)

    monkeypatch.setattr(turns, "SystemProcess", Recording)
    monkeypatch.setattr(catalogue, "LENGTHS", (8, 9))
    flags = "--size tiny --device cpu --threads 1 --repeats 2 --sweep length --systems engine-transformer engine"
    assert aan("bench", *flags.split()) == 0
    one_round = [(SECONDS[name], length) for length in (8, 9) for name in ("engine-transformer", "engine")]
    assert timed == one_round + one_round[::-1]


@pytest.mark.slow
def test_a_users_model_gets_bleu_and_memory(model, tmp_path):
    text = "-i", FORMAT_1 / "data" / "valid.en", "--reference", FORMAT_1 / "data" / "valid.de"
    flags = "--systems fairseq-aan engine --device cpu --threads 1 --precision fp32 --batch-size 8 --repeats 2"
    assert aan("bench", model, *text, *flags.split(), "--json", tmp_path / "out.json") == 0
    stock, ours = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert stock["bleu"] == ours["bleu"] > 20
    assert len(ours["seconds"]) == 2
    assert ours["peak_mb"] is not None


@pytest.mark.slow
def test_an_imported_model_and_its_student_are_compared_at_fixed_lengths(tmp_path, monkeypatch, capsys):
    teacher, student, text = FORMAT_1.parent / "format-2" / "t5", tmp_path / "student", FORMAT_1 / "data" / "valid.en"
    assert aan("convert", teacher, "--aan-mixer", "projected", "-t", "fr", "-o", tmp_path / "start.pt") == 0
    assert aan("export", tmp_path / "start.pt", "--data", teacher, "-o", student) == 0
    monkeypatch.setattr(catalogue, "LENGTHS", (8, 16))
    used, launches = [], systems.launches
    monkeypatch.setattr(systems, "launches", lambda *given: used.append(given[2]) or launches(*given))
    monkeypatch.setattr(turns, "SystemProcess", InProcess)
    flags = "--sweep", "length", "--repeats", 1, "--threads", 1, "--json", tmp_path / "out.json"
    assert aan("bench", teacher, student, "-i", text, *flags) == 0
    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert {(row["system"], row["output_tokens"]) for row in rows} == {
        (system, length) for system in ("engine", "engine-transformer") for length in (8, 16)
    }
    assert aan("bench", student, "-i", text) == 2 and "is a student" in capsys.readouterr().err

    subject, line = used[0], "A dog runs."
    assert subject.is_transformer
    seen = BenchText(subject, [line])
    (ids,) = load("engine-transformer", subject, tmp_path).decode([BenchBatch(seen.sources, 9)], 1)
    plain = {"target": "fr", "beam": 1, "max_len_a": 0, "max_len_b": 9, "no_repeat_ngram_size": 0, "carry": False}
    expected = Translator.load(teacher, "cpu", "fp32").translate([line], **plain)
    assert [seen.translation(ids)] == expected


def test_bleu_has_the_tokeniser_that_aan_score_would_use(model, tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "SystemProcess", InProcess)
    monkeypatch.setattr(BenchText, "translation", lambda self, ids: "一只狗在公园里跑。")
    (tmp_path / "source").write_text("A dog sees a cat.\n")
    (tmp_path / "reference").write_text("一只狗在公园里跑。\n", "utf-8")
    files = "-i", tmp_path / "source", "--reference", tmp_path / "reference", "--json", tmp_path / "out.json"
    flags = "--systems engine --device cpu --threads 1 --batch-size 1 --repeats 1"
    for more, bleu in (((), 100), (("--tokenize", "13a"), 0)):
        assert aan("bench", model, *files, *flags.split(), *more) == 0
        assert json.loads((tmp_path / "out.json").read_text())["rows"][0]["bleu"] == pytest.approx(bleu)


@pytest.mark.slow
def test_the_training_mode_runs_stock_and_our_flags_on_the_same_text(tmp_path):
    flags = "--training --size tiny --device cpu --threads 1 --max-tokens 256 --updates 4"
    assert aan("bench", *flags.split(), "--json", tmp_path / "out.json") == 0
    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert [len(row["losses"]) for row in rows] == [4] * 4
    assert [len(row["seconds"]) for row in rows] == [3] * 4
    for stock, ours in (rows[:2], rows[2:]):
        assert ours["losses"] == pytest.approx(stock["losses"], rel=0.03)


@pytest.mark.parametrize("more", [[], ["--compile"]])
def test_our_training_flags_compile_only_on_request(monkeypatch, more):
    def take_turns(runs, threads, updates):
        compiled.extend(name for name, flags in runs.items() if "--aan-compile" in flags)
        return {name: [Update(1.0, 100, 5.0)] * updates for name in runs}

    compiled = []
    monkeypatch.setattr(training, "_take_turns", take_turns)
    assert aan("bench", "--training", "--size", "tiny", "--device", "cpu", *more) == 0
    assert compiled == (["Transformer, our flags", "AAN, our flags"] if more else [])


@pytest.mark.slow
def test_a_training_run_that_fails_gives_fairseqs_reason(tmp_path):
    with pytest.raises(OSError, match=r"status 2(?s:.*)--no-such-flag"):
        Trainee([str(tmp_path), "--arch", "transformer", "--no-such-flag"], 1)
