"""What a translating-only install can do, tried with all that it lacks blocked."""

import json
import subprocess
import sys

import pytest

from aan_plugin import Translator
from tests.helpers import FORMAT_1, aan, kernel_names

pytestmark = pytest.mark.skipif(kernel_names() == ["torch"], reason="needs the native core")

LEFT_OUT = ["torch", "triton", "fairseq", "fairseq_cli", "omegaconf", "hydra", "sacrebleu", "matplotlib"]
LINES = ["A dog sees a cat.", "", "The cat sees <b>a dog</b> at example.com. A man runs."]


def run_without(packages, code, text=""):
    block = f"import sys; sys.modules.update(dict.fromkeys({packages!r}))\n"
    return subprocess.run([sys.executable, "-c", block + code], input=text, capture_output=True, text=True, check=False)


def command(*arguments):
    return f"from aan_plugin.cli.main import main; sys.exit(main({list(map(str, arguments))!r}))"


@pytest.mark.parametrize("stored", ["fp32", "fp16", "int8"])
@pytest.mark.slow
def test_a_translator_translates_and_scores_as_it_does_beside_torch(tmp_path, stored):
    flags = ["--data", FORMAT_1 / "data", "--weights", stored, "-o", tmp_path / "model"]
    assert aan("export", FORMAT_1 / "checkpoint.pt", *flags) == 0
    code = f"""
import json
from aan_plugin import Translator
loaded = [Translator.load({str(tmp_path / "model")!r}, "cpu", precision) for precision in ("int8", "fp32")]
print(json.dumps([[one.translate({LINES!r}), one.score({LINES!r}, {LINES!r})] for one in loaded]))
"""
    ran = run_without(LEFT_OUT, code)
    assert ran.returncode == 0, ran.stderr
    loaded = [Translator.load(tmp_path / "model", "cpu", precision) for precision in ("int8", "fp32")]
    assert json.loads(ran.stdout) == [[one.translate(LINES), one.score(LINES, LINES)] for one in loaded]


@pytest.mark.slow
def test_the_command_translates_with_its_default_device_and_a_shortlist(model):
    ran = run_without(LEFT_OUT, command("translate", model, "--shortlist"), "\n".join(LINES))
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.splitlines() == Translator.load(model, "cpu").translate(LINES, shortlist=True)


def test_an_installed_torch_is_not_imported(model):
    code = f"from aan_plugin.cli.main import main; main(['translate', {str(model)!r}, '--device', 'cpu'])"
    ran = run_without([], code + "; print('torch' in sys.modules)", LINES[0])
    assert ran.stdout.splitlines()[1:] == ["False"]


@pytest.mark.parametrize(
    "arguments",
    [
        "translate MODEL --precision bf16",
        "translate MODEL --device cuda",
        "export CHECKPOINT --data DATA -o OUT",
        "average CHECKPOINT -o OUT",
        "convert CHECKPOINT -o OUT",
        "score TEXT TEXT --lang de",
        "bench",
        "demo OUT",
    ],
)
def test_what_needs_the_full_install_says_so(arguments, model, tmp_path):
    paths = {"MODEL": model, "CHECKPOINT": FORMAT_1 / "checkpoint.pt", "DATA": FORMAT_1 / "data"}
    paths |= {"TEXT": FORMAT_1 / "expected.tsv", "OUT": tmp_path / "out"}
    ran = run_without(LEFT_OUT, command(*(paths.get(word, word) for word in arguments.split())), LINES[0])
    assert (ran.returncode, ran.stdout) == (2, "")
    assert "pip install" in ran.stderr and "Traceback" not in ran.stderr
    assert not list(tmp_path.iterdir())


def test_a_precision_that_needs_torch_is_an_input_error_in_python(model):
    ran = run_without(LEFT_OUT, f"import aan_plugin; aan_plugin.Translator.load({str(model)!r}, precision='bf16')")
    last_line = ran.stderr.splitlines()[-1]
    assert last_line.startswith("aan_plugin.errors.") and "pip install" in last_line
