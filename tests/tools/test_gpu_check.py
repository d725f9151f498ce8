"""`make gpu-check`, with small commands in the place of its steps."""

import json
import re

import pytest

from tests.helpers import ROOT, spawn
from tools.gpu_check import steps
from tools.gpu_check.__main__ import main
from tools.gpu_check.running import Findings, Step


def shell(name, script, read=Findings, seconds=60):
    return Step(name, seconds, ["sh", "-c", script], read)


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Runs these steps, and returns the exit code and the report, without its tables' padding."""

    def run(plan, *flags):
        monkeypatch.setattr(steps, "plan", lambda *_: plan)
        status = main(["--output", str(tmp_path / "out"), *flags])
        return status, re.sub(r" +\|", " |", (tmp_path / "out" / "report.md").read_text())

    return run


def test_it_goes_on_after_every_kind_of_failure_and_reports_each(check, tmp_path):
    lock = tmp_path / "lock"
    status, report = check(
        [
            shell("hangs", f"flock '{lock}' sleep 600 & wait", seconds=0.3),
            shell("crashes", "seq 1000; echo the $((1 + 1))nd cause >&2; exit 3", read=lambda: 1 / 0),
            Step("absent", 60, [str(tmp_path / "absent")], Findings),
            shell("leaves-nothing", "true", read=(tmp_path / "results").read_text),
            shell("wrong", "true", read=lambda: Findings("1 token/s", ["a system is missing"])),
            shell("sound", "echo $((6 * 111)); test $AAN_KERNELS = triton", read=lambda: Findings("9 tokens/s")),
        ]
    )
    assert status == 1
    assert "# GPU check: FAILED (hangs, crashes, absent, leaves-nothing, wrong)" in report
    for words in ("| hangs | TIMED OUT |", "status 3", "the 2nd cause", "could not start", "cannot be read"):
        assert words in report
    for words in ("a system is missing", "1 token/s", "| sound | passed |", "9 tokens/s"):
        assert words in report
    assert "    666\n" not in report  # neither a sound step's log, nor the whole of a long one
    spawn("flock", "--wait", 30, lock, "true")  # the hung step's child is gone too


def test_a_step_gets_the_time_that_those_before_it_left(check):
    assert check([shell("quick", "true"), shell("slow", "sleep 0.1", seconds=0)])[0] == 0


def test_an_interrupted_run_fails_and_replaces_the_last_report(check):
    def interrupt():
        raise KeyboardInterrupt

    assert check([shell("first", "true")])[0] == 0
    status, report = check([shell("first", "true", interrupt)])
    assert (status, "| first | NOT RUN |" in report) == (1, True)


def test_without_a_gpu_it_fails_at_once_unless_it_is_a_rehearsal(check, tmp_path, capsys):
    machine = tmp_path / "machine.json"
    machine.write_text(json.dumps({"torch": "2.13.0+cpu"}))
    status, report = check([shell("machine", "true", lambda: steps.read_machine(machine, False)), shell("b", "true")])
    assert status == 1
    assert "| b | NOT RUN |" in report
    assert "torch 2.13.0+cpu sees no GPU" in capsys.readouterr().err
    hidden = 'test "${CUDA_VISIBLE_DEVICES-unset}" = ""'
    status, report = check([shell("machine", hidden, lambda: steps.read_machine(machine, True))], "--rehearse")
    assert status == 0
    assert "nothing about a GPU: passed" in report


@pytest.mark.slow
def test_the_plan_fits_in_10_minutes_and_names_every_file_of_gpu_tests(tmp_path):
    plan = {step.name: step for step in steps.plan(tmp_path, False)}
    assert sum(step.seconds for step in plan.values()) <= 10 * 60 - 20
    for name in ("engine/test_kernels.py", "engine/test_graphs.py", "plugin/training/test_compiling.py"):
        assert str(ROOT / "tests" / name) in plan["tests"].command
    assert "fairseq-train" in spawn(*plan["recipe"].command, "--dry-run").stdout


def test_a_gpu_test_that_skips_is_a_fault_outside_a_rehearsal(tmp_path):
    results = tmp_path / "tests.xml"
    results.write_text('<testsuite><testcase name="a"><skipped message="needs a GPU"/></testcase></testsuite>')
    assert steps.read_tests(results, False).faults == ["a: skipped: needs a GPU"]
    assert steps.read_tests(results, True) == Findings("skipped: 1", [], is_skipped=True)
    results.write_text(
        '<testsuite><testcase name="a"/><testcase name="b"><failure message="x"/></testcase></testsuite>'
    )
    assert steps.read_tests(results, True) == Findings("passed: 1; failure: 1", ["b: failure: x"])
    results.write_text("<testsuite/>")
    assert steps.read_tests(results, True).faults == ["no test ran"]


def test_a_system_that_the_benchmark_left_out_is_a_fault(tmp_path):
    row = {"sweep": "main", "batch": 1, "beam": 4, "length": None, "sentences": 2, "tokens_per_second": 5.0}
    (tmp_path / "rows").write_text(json.dumps({"rows": [{**row, "system": name} for name in ("fairseq", "engine")]}))
    assert steps.read_decoding(tmp_path / "rows", (1,)).faults == ["ctranslate2 did not run at batch 1"]


@pytest.mark.parametrize(("loss", "faults"), [(10.1, 0), (12.0, 1), (float("nan"), 1)])
def test_our_training_flags_must_reach_stocks_loss(tmp_path, loss, faults):
    rows = [{"system": "stock", "last_loss": 10.0}, {"system": "ours", "last_loss": loss}]
    (tmp_path / "rows").write_text(json.dumps({"rows": rows}))
    assert len(steps.read_training(tmp_path / "rows").faults) == faults


def test_a_recipe_must_learn_and_decode_on_the_gpu(tmp_path):
    def faults(last_loss, kernels):
        records = [json.dumps({"epoch": 1, "update": 0.5, "loss": loss}) for loss in ("7.0", last_loss)]
        (tmp_path / "train.log").write_text("".join(f"INFO | train_inner | {record}\n" for record in records))
        (tmp_path / "valid.log.err").write_text(f"INFO | decoding with the AAN engine: {kernels}\n")
        return steps.read_recipe(tmp_path, False).faults

    (tmp_path / "valid.json").write_text('{"sacrebleu": 50}')
    assert faults("nan", "torch") == ["the loss did not fall", "it decoded with torch", "it exported no model"]
    (tmp_path / "model").mkdir()
    assert faults("2.0", "Triton kernels") == []
