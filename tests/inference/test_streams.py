"""Pipes, signals, full disks and resuming, with the command in a process of its own."""

import os
import resource
import signal
import subprocess
import time

import pytest

from aan_plugin import Translator
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.results import Warnings
from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import AAN, aan

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
LINES = [pair.en for pair in generate(700, seed=3)]
TEXT = "".join(line + "\n" for line in LINES)


@pytest.fixture(scope="module")
def expected(model):
    return "".join(line + "\n" for line in Translator.load(model, "cpu").translate(LINES))


@pytest.fixture
def job(model, tmp_path):
    (tmp_path / "in").write_text(TEXT)
    return ["translate", str(model), "--device", "cpu", "-i", str(tmp_path / "in"), "-o", str(tmp_path / "out")]


@pytest.mark.slow
def test_a_pipe_is_answered_line_by_line_and_ctrl_c_is_quiet(model, expected):
    def hear_ctrl_c():  # a shell's background job starts deaf to it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen([*AAN, "translate", model, "--device", "cpu"], preexec_fn=hear_ctrl_c, **PIPES) as process:
        for line, translation in list(zip(LINES, expected.splitlines(keepends=True), strict=True))[:3]:
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == translation
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()


def test_a_closed_pipe_is_quiet(job):
    with subprocess.Popen([*AAN, *job[:-2]], **PIPES) as process:
        process.stdout.close()
        assert process.wait() == 141
        assert len(process.stderr.readlines()) == 1


@pytest.mark.slow
def test_several_processes_share_a_file_in_order(job, expected, tmp_path):
    assert aan(*job, "--workers", 2, "--batch-size", 2) == 0
    assert (tmp_path / "out").read_text() == expected


@pytest.mark.slow
def test_a_full_disk_a_kill_and_a_resume_lose_and_repeat_nothing(job, expected, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    full = subprocess.run([*AAN, *job], preexec_fn=limit_file_size, env=environment, capture_output=True, text=True)
    assert full.returncode == 2
    assert "--resume" in full.stderr
    assert f"{tmp_path / 'out'}: File too large" in full.stderr

    with subprocess.Popen([*AAN, *job, "-i", "-", "--resume"], **PIPES) as process:
        print(*LINES[:400], sep="\n", file=process.stdin, flush=True)
        while '"lines": 400' not in (tmp_path / "out.partial.json").read_text():
            assert process.poll() is None
            time.sleep(0.02)
        assert aan(*job, "--resume") == 2  # it is still running
        process.kill()
    assert not (tmp_path / "out").exists()
    with open(tmp_path / "out.partial", "a") as partial:
        partial.write("half a li")

    assert aan(*job, "--resume", "--beam", 2) == 2
    (tmp_path / "in").write_text("Another start.\n" + TEXT)
    assert aan(*job, "--resume") == 2
    (tmp_path / "in").write_text(TEXT)
    assert aan(*job, "--resume") == 0
    assert (tmp_path / "out").read_text() == expected
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]


def test_the_input_and_an_earlier_output_survive_a_mistake(job, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "in")
    assert aan(*job, "-o", tmp_path / "link") == 2
    assert (tmp_path / "in").read_text() == TEXT
    (tmp_path / "out").write_text("earlier")
    (tmp_path / "in").write_bytes(b"fine\nalso fine\ncaf\xe9\n")
    assert aan(*job) == 2
    assert (tmp_path / "out").read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["in", "link", "out"]


def test_a_file_is_held_a_bounded_window_at_a_time(job, monkeypatch):
    sizes, translate = [], Pipelines.translate_lines
    monkeypatch.setattr(
        Pipelines, "translate_lines", lambda m, lines, *rest: sizes.append(len(lines)) or translate(m, lines, *rest)
    )
    assert aan(*job, "--batch-size", 16) == 0
    assert (sum(sizes), max(sizes)) == (700, 256)


def test_no_more_workers_start_than_there_are_cores(job, monkeypatch, capsys):
    jobs = []
    monkeypatch.setattr("aan_plugin.workers.available_cores", lambda: 3)
    monkeypatch.setattr("aan_plugin.cli.translate.translate_stream", lambda job, *_: jobs.append(job))
    assert aan(*job, "--workers", 10**30) == 0
    assert jobs[0].devices == ["cpu"] * 3
    assert "--workers is lowered to 3" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [("--split", "none"), ("--no-carry",), ("--column", 1), ("--fast",)])
def test_a_job_is_not_resumed_with_another_reading_of_its_lines(job, monkeypatch, capsys, flags):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Warnings, "check", interrupt)
        assert aan(*job) == 130
    assert aan(*job, "--resume", *flags) == 2
    assert f"another {flags[0].replace('no-', '')}" in capsys.readouterr().err
