"""What a recipe shows while it trains, and what it keeps in the log."""

import fcntl
import io
import os
import signal
import struct
import subprocess
import sys
import termios
import tty
from pathlib import Path

import pytest

from aan_plugin.workflow.recipes.progress import Progress, StatusDisplay, copied_lines
from tests.workflow.recipes.made_up import entry, training, validation

DONE = entry("done training in 9.0 seconds")


def shown(lines, updates=1000):
    """The lines on the screen after the first. A number among `lines` is so many seconds passing."""
    screen, now = io.StringIO(), 0
    progress = Progress(updates, Path("train.log"), StatusDisplay(screen), lambda: now)
    for line in lines:
        if isinstance(line, str):
            progress.add(line)
        else:
            now += line
    progress.finish(interrupted=False)
    return screen.getvalue().splitlines()[1:]


def traceback(error, rank=""):
    lines = ["Traceback (most recent call last):", '  File "train.py", line 1, in main', "    step()"]
    return [rank + line for line in (*lines, '  File "trainer.py", line 2, in step', "    fail()", *error.split("\n"))]


TORCHRUN = [
    "W0101 10:00:00.000000 7 api.py:897] Sending process 9 closing signal SIGTERM",
    "E0101 10:00:00.000000 7 api.py:869] failed (exitcode: -9) local_rank: 0 (pid: 8) of binary: python",
    *traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n=====\nfairseq-train FAILED"),
]


def test_only_progress_and_validation_are_shown():
    noise = [entry("TransformerModel("), "  (encoder): Encoder()", ")", entry('{"train_num_updates": "9"}', "train")]
    assert shown([*noise, training(100), validation(100, bleu=21.5), DONE]) == [
        "update 100/1,000 (10%), loss 6.000, 2,500 tokens/s, 8 min left",
        "validation at update 100: loss 5.000, perplexity 16.00, BLEU 21.50",
    ]


def test_the_time_left_counts_validation_but_not_start_up_or_updates_before_a_resume():
    lines = shown([3000, training(600), 60, training(700), 120, validation(700), 60, training(800), DONE])
    assert [line.rpartition(", ")[2] for line in lines if "left" in line] == ["3 min left", "3 min left", "4 min left"]


def test_a_file_gets_few_lines_but_is_never_silent_for_long():
    def run(seconds):
        return shown([*(x for n in range(100, 100_001, 100) for x in (seconds, training(n))), DONE], 100_000)

    assert len(run(1)) == 21
    assert run(1)[-1] == "update 100,000/100,000 (100%), loss 6.000, 2,500 tokens/s"
    assert run(90)[0].endswith("13 h 52 min left")
    assert 100 <= len(run(90)) <= 121


def test_a_terminal_gets_one_line_that_fits_and_is_rewritten(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 5, 23, 0, 0))
    with open(theirs, "w") as terminal, open(ours, "rb") as user:
        progress = Progress(1000, Path("train.log"), StatusDisplay(terminal))
        for line in (training(100), training(200), validation(200), training(300), DONE):
            progress.add(line)
        progress.finish(interrupted=False)
        lines = [user.readline().decode().rpartition("\r")[2] for _ in range(3)]
    assert lines[1].startswith("validation at update 200")
    assert lines[2] == "update 300/1,000 (30%)\n"


def test_warnings_are_shown_once_each_and_not_without_end():
    repeated = [entry(f"{n} samples have invalid sizes", level="WARNING") for n in range(5)]
    python = ["/x/aan_plugin/a.py:3: UserWarning: ours", "/x/torch/b.py:4: FutureWarning: theirs"]
    assert shown([*repeated, *python, DONE]) == ["warning: 0 samples have invalid sizes", "warning: ours"]
    lines = shown([*(entry("a" * n, level="WARNING") for n in range(1, 50)), DONE])
    assert len(lines) == 11 and lines[-1] == "further warnings are only in train.log"


def test_an_early_stop_is_explained():
    stop = "early stop since valid performance hasn't improved for last 3 runs"
    assert shown([entry(stop), DONE]) == [stop]


PLACE = '  File "trainer.py", line 2, in step'
FULL, RESET = traceback("OSError: full", "[rank1]: "), traceback("RuntimeError: reset", "[rank0]: ")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["usage: fairseq-train [-h]", "    [--lr LR]", "fairseq-train: error: no --x"],
            ["fairseq-train: error: no --x"],
        ),
        (["error: --aan-bf16 and --fp16 exclude each other"], ["error: --aan-bf16 and --fp16 exclude each other"]),
        (traceback("RuntimeError: cannot load\n\tMissing key"), [PLACE, "RuntimeError: cannot load", "\tMissing key"]),
        (traceback("aan_plugin.errors.InputError: --x needs --y"), ["error: --x needs --y"]),
        ([*traceback("OSError: full", "[rank0]: "), *FULL, *TORCHRUN], [PLACE, "OSError: full"]),
        (
            [line for pair in zip(FULL, RESET, strict=True) for line in pair],
            [PLACE, "OSError: full", PLACE, "RuntimeError: reset"],
        ),
        ([entry("Model("), ")", entry("loading"), "a plain message of sys.exit"], ["a plain message of sys.exit"]),
        (["last words", *TORCHRUN], ["last words", "a training process failed (exitcode: -9) local_rank: 0"]),
    ],
)
def test_an_error_is_shown_with_the_way_to_the_log(lines, expected):
    assert shown(lines) == [*expected, "the whole output is in train.log"]


def test_an_error_that_training_outlives_is_not_its_end():
    assert len(shown([*traceback("OSError: once"), training(1000), DONE])) == 1
    assert shown([*traceback("OSError: once"), training(100)])[-1].startswith("training ended with no message")


def test_the_silence_of_a_further_node_is_no_failure():
    assert shown([entry("distributed init (rank 4): env://", "fairseq.distributed.utils")]) == []


def test_damaged_records_are_passed_over():
    odd = [training(100)[:-20], entry("[]", "valid"), training(200, float("nan"), wps=None, ups=0), DONE]
    assert shown(odd) == ["update 200/1,000 (20%), loss nan"]


def test_a_closed_screen_does_not_stop_the_log():
    class Closed(io.StringIO):
        def write(self, _):
            raise BrokenPipeError

    output, log = f"{training(100)}\n{validation(100)}\n".encode() * 500, io.BytesIO()
    progress = Progress(1000, Path("train.log"), StatusDisplay(Closed()))
    for line in copied_lines(io.BufferedReader(io.BytesIO(output)), log):
        progress.add(line)
    assert log.getvalue() == output


def test_every_byte_is_logged_at_once_even_after_ctrl_c(tmp_path):
    log = tmp_path / "train.log"
    log.write_bytes(b"an earlier run\n")
    before, after = b"\xff\xfe\r\n" + training(100).encode() + b"\n", b"KeyboardInterrupt\nno line end \xc3"
    program = """import sys
from aan_plugin.workflow.recipes.progress import StatusDisplay, follow
sys.exit(130 * follow(sys.stdin.buffer, sys.argv[1], 1000, StatusDisplay(sys.stderr)))"""
    command = [sys.executable, "-c", program, log]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(before)
        assert str(log).encode() in process.stderr.readline()
        assert process.stderr.readline().startswith(b"update 100/1,000")
        assert log.read_bytes() == b"an earlier run\n" + before
        process.send_signal(signal.SIGINT)
        _, rest = process.communicate(after)
    assert log.read_bytes() == b"an earlier run\n" + before + after
    assert process.returncode == 130
    assert rest.startswith(b"training was interrupted")
