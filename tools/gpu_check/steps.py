"""The check's steps: each one's command, its share of the time, and what its results must show."""

import json
import math
import re
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tabulate import tabulate

from aan_plugin.workers import available_cores
from aan_plugin.workflow.bench import report
from aan_plugin.workflow.demo.corpus import generate
from tools.gpu_check.running import Findings, Step

ROOT = Path(__file__).absolute().parents[2]
SYSTEMS = ("fairseq", "ctranslate2", "engine")
_BENCH = (sys.executable, "-m", "aan_plugin", "bench")
_MOST_TEST_WORKERS = 8  # the tests' time goes into compiling kernels
_LOSS_TOLERANCE = 0.05  # between stock flags and ours, which differ in precision and in dropout masks


class Sizes(NamedTuple):
    bench: str
    batches: tuple[int, ...]
    decoding: str
    training: str
    recipe: str
    pairs: int


ON_GPU = Sizes(
    bench="--device cuda",
    batches=(1, 128),
    decoding="--batches 2 --repeats 2",
    training="--max-tokens 8192 --updates 32",
    recipe="--gpus 1 --updates 300 --save-every 150",
    pairs=8000,
)
REHEARSAL = Sizes(
    bench="--device cpu --size tiny --threads 1",
    batches=(1, 4),
    decoding="--batches 1 --repeats 1",
    training="--max-tokens 256 --updates 4",
    recipe="--gpus 0 --updates 20 --save-every 20 --tokens 256",
    pairs=300,
)


def plan(scratch: Path, is_rehearsal: bool) -> list[Step]:
    """The shares come to 9.5 minutes. The tests go last, where they get all the time that is left over.

    Three steps run the engine's self-test, whose seven searches launch every Triton kernel. `decoding` is the first
    to compile them, `recipe` finds them on disk, and `tests` compiles them in the other precisions.
    """
    sizes = REHEARSAL if is_rehearsal else ON_GPU
    machine, decoding, training = (scratch / f"{name}.json" for name in ("machine", "decoding", "training"))
    tests = scratch / "tests.xml"
    bench, batches = [*_BENCH, *sizes.bench.split()], map(str, sizes.batches)
    return [
        Step(
            "machine",
            20,
            [sys.executable, "-m", f"{__package__}.probe", str(machine)],
            partial(read_machine, machine, is_rehearsal),
        ),
        Step(
            "decoding",
            165,
            [*bench, *sizes.decoding.split(), "--systems", *SYSTEMS, "--batch-size", *batches, f"--json={decoding}"],
            partial(read_decoding, decoding, sizes.batches),
        ),
        Step(
            "training",
            105,
            [*bench, "--training", *sizes.training.split(), f"--json={training}"],
            partial(read_training, training),
        ),
        Step("recipe", 115, _recipe(scratch, sizes), partial(read_recipe, scratch / "work" / "aan", is_rehearsal)),
        Step("tests", 165, _tests(tests, is_rehearsal), partial(read_tests, tests, is_rehearsal)),
    ]


def _recipe(scratch: Path, sizes: Sizes) -> list[str]:
    """Writes the demo's text, and returns the command that trains on it."""
    held_out = sizes.pairs // 25
    pairs = generate(sizes.pairs + held_out)
    command = [str(ROOT / "recipes" / "own_corpus.sh"), "--source", "en", "--target", "de", "--systems", "aan"]
    for split, part in (("train", pairs[held_out:]), ("valid", pairs[:held_out])):
        for lang in ("en", "de"):
            (scratch / f"{split}.{lang}").write_text("".join(f"{getattr(pair, lang)}\n" for pair in part), "utf-8")
        command += [f"--{split}", str(scratch / split)]
    return [*command, "--work", str(scratch / "work"), *sizes.recipe.split()]


def _tests(results: Path, is_rehearsal: bool) -> list[str]:
    """Only the files with GPU tests are named, since every worker imports all that it is given."""
    files = [file for file in (ROOT / "tests").rglob("test_*.py") if "@pytest.mark.gpu" in file.read_text("utf-8")]
    workers = 0 if is_rehearsal else min(_MOST_TEST_WORKERS, available_cores())
    flags = f"-m gpu -v --tb=short -p no:cacheprovider -n {workers}"
    slowest_first = sorted(map(str, files), reverse=True)  # tests/plugin has Inductor's
    pytest = "env", "AAN_KERNELS=auto", sys.executable, "-m", "pytest"  # the tests also run kernels on the CPU
    return [*pytest, *flags.split(), f"--junitxml={results}", *slowest_first]


def read_machine(path: Path, is_rehearsal: bool) -> Findings:
    machine = json.loads(path.read_text())
    table = tabulate(machine.items(), ["Part", "Found"], "github", disable_numparse=True)
    if is_rehearsal or "gpu" in machine:
        return Findings(table)
    fault = (
        f"torch {machine['torch']} sees no GPU. Check that it is a CUDA build, the driver and CUDA_VISIBLE_DEVICES; "
        "`make gpu-check REHEARSE=1` rehearses on the CPU"
    )
    return Findings(table, [fault], is_fatal=True)


def read_decoding(path: Path, batches: tuple[int, ...]) -> Findings:
    """The benchmark leaves out a system that fails, and goes on. Here that is a fault."""
    rows = json.loads(path.read_text())["rows"]
    present = {(row["system"], row["batch"]) for row in rows}
    faults = [
        f"{name} did not run at batch {size}" for name in SYSTEMS for size in batches if (name, size) not in present
    ]
    return Findings(report.decoding_tables(rows), faults)


def read_training(path: Path) -> Findings:
    rows, faults = json.loads(path.read_text())["rows"], []
    for stock, ours in zip(rows[::2], rows[1::2], strict=True):
        if not math.isclose(ours["last_loss"], stock["last_loss"], rel_tol=_LOSS_TOLERANCE):
            faults.append(
                f"{ours['system']}: the last loss is {ours['last_loss']}, and {stock['last_loss']} with stock's"
            )
    return Findings(report.table(rows), faults)


def read_recipe(run: Path, is_rehearsal: bool) -> Findings:
    records = re.findall(r'\{.*"update":.*\}', (run / "train.log").read_text("utf-8"))
    first, *_, last = (float(record["loss"]) for record in map(json.loads, records))
    bleu = json.loads((run / "valid.json").read_text("utf-8"))["sacrebleu"]
    log = "".join(file.read_text("utf-8") for file in run.glob("valid.log*"))
    kernels = next(iter(re.findall("decoding with the AAN engine: (.*)", log)), "fairseq's own search")
    faults = {
        "the loss did not fall": not last < first,
        f"it decoded with {kernels}": not is_rehearsal and not kernels.startswith("Triton"),
        "it exported no model": not (run / "model").is_dir(),
    }
    figures = f"The loss went from {first:.2f} to {last:.2f}. Held-out sacreBLEU is {bleu:.1f}, by {kernels}."
    return Findings(figures, [fault for fault, is_there in faults.items() if is_there])


def read_tests(path: Path, is_rehearsal: bool) -> Findings:
    """Outside a rehearsal, a test that skips has failed."""
    counts, faults = Counter[str](), []
    for case in ElementTree.parse(path).iter("testcase"):
        ending = next((part for part in case if part.tag in ("failure", "error", "skipped")), None)
        counts["passed" if ending is None else ending.tag] += 1
        if ending is not None and not (is_rehearsal and ending.tag == "skipped"):
            reason = ending.get("message", "").strip().partition("\n")[0]
            faults.append(f"{case.get('name')}: {ending.tag}: {reason}")
    if not counts:
        faults.append("no test ran")
    figures = "; ".join(f"{ending}: {count}" for ending, count in counts.items())
    return Findings(figures, faults, is_skipped=not counts["passed"])
