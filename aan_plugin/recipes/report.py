"""Writes WORK/report.md and WORK/curves.png for every system in WORK that has been scored, and prints the table."""

import argparse
import json
import re
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sacrebleu.significance import PairedTest

from aan_plugin.bench.machine import describe_machine
from aan_plugin.files import atomic_file
from aan_plugin.text.bleu import make_bleu
from aan_plugin.text.hypotheses import read_hypotheses
from aan_plugin.text.lines import read_lines
from aan_plugin.text.scoring import detokenized

BASELINES = ("transformer", "teacher")
ORDER = (*BASELINES, "aan", "aan-no-ffn", "aan-no-gate")
COLUMNS = ("System", "Updates", "Valid BLEU", "Test BLEU", "chrF", "Compound-split BLEU", "Published", "p")
COSTS = ("Training tokens/s", "Decoding tokens/s", "Model MB")


def logged(run: Path, tag: str) -> list[dict[str, Any]]:
    """The JSON records of a training log. Where a resumed run repeats an update, the later one counts."""
    log = run / "train.log"
    found = re.findall(rf"\| {tag} \| (\{{.*\}})$", log.read_text(errors="replace"), re.M) if log.exists() else []
    records = [{key.removeprefix("valid_"): value for key, value in json.loads(text).items()} for text in found]
    return [record for _, record in sorted({int(record["num_updates"]): record for record in records}.items())]


def p_values(runs: list[Path], references: list[str], split: str, lang: str, tokenized: bool) -> dict[str, float]:
    if len(runs) < 2 or runs[0].name not in BASELINES:
        return {}
    metric, systems = make_bleu(lang, references), []
    for run in runs:
        lines, _ = read_hypotheses(str(run / f"{split}.log"), len(references))
        systems.append((run.name, detokenized(lines, metric.trg_lang) if tokenized else lines))
    _, results = PairedTest(systems, {"BLEU": metric}, [references], test_type="bs", n_samples=1000)()  # type: ignore[arg-type]
    bleu: list[Any] = results["BLEU"]
    return {run.name: result.p_value for run, result in zip(runs[1:], bleu[1:], strict=True)}


def row(run: Path, split: str, published: str, p_value: float | None) -> list[str]:
    valid, final = (json.loads((run / f"{name}.json").read_text()) for name in ("valid", split))
    updates, speeds = logged(run, "valid"), [float(record["wps"]) for record in logged(run, "train_inner")]
    decoding = re.search(
        r"([\d.]+) tokens/s\)", "".join(log.read_text(errors="replace") for log in run.glob(f"{split}.log*"))
    )
    weights = run / "model" / "weights.safetensors"
    return [
        run.name,
        f"{int(updates[-1]['num_updates']):,}" if updates else "",
        f"{valid['sacrebleu']:.2f}",
        f"{final['sacrebleu']:.2f}" if split == "test" else "",
        f"{final['chrf']:.2f}",
        f"{final['compound_split_bleu']:.2f}",
        published,
        "" if p_value is None else f"{p_value:.3f}",
        f"{statistics.median(speeds):,.0f}" if speeds else "",
        f"{float(decoding[1]):,.0f}" if decoding else "",
        f"{weights.stat().st_size / 1e6:.1f}" if weights.exists() else "",
    ]


def plot_curves(runs: list[Path], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for number, run in enumerate(runs):
        for tag, style, label in (("train_inner", ":", None), ("valid", "o-", run.name)):
            if points := [(int(r["num_updates"]), float(r["nll_loss"])) for r in logged(run, tag) if r.get("nll_loss")]:
                axes.plot(*zip(*points, strict=True), style, color=f"C{number}", label=label)
    axes.set(xlabel="updates", ylabel="bits per token", title="Validation (solid) and training (dotted) loss")
    if axes.lines:
        axes.legend()
    with atomic_file(path) as file:
        figure.savefig(file, format="png")


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tokenized", action="store_true")
    parser.add_argument("--published", nargs="*", default=[], metavar="SYSTEM=BLEU")
    args = parser.parse_args(argv)
    runs = [path.parent for path in args.work.glob("*/valid.json")]
    runs.sort(key=lambda run: ((*ORDER, run.name).index(run.name), run.name))
    if not runs:
        sys.exit(f"{args.work} holds no scored system; run the earlier stages first")
    lang = json.loads((args.data / "prepare.json").read_text())["target_lang"]
    split = "test" if all((run / "test.json").exists() for run in runs) else "valid"
    references = read_lines(args.data / f"{split}.{lang}")
    published = dict(pair.split("=") for pair in args.published)
    chances = p_values(runs, references, split, lang, args.tokenized)
    rows = [row(run, split, published.get(run.name, ""), chances.get(run.name)) for run in runs]
    header = [*COLUMNS, *COSTS]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *rows))
    plot_curves(runs, args.work / "curves.png")
    signature = json.loads((runs[0] / f"{split}.json").read_text())["signature"]
    versions = "".join(f"- {name}: {value}\n" for name, value in describe_machine().items())
    commands = "\n".join(dict.fromkeys((args.work / "commands.log").read_text().splitlines()))
    with atomic_file(args.work / "report.md", "w") as file:
        file.write(
            f"# {args.work.resolve().name}\n\n{table}\n"
            f"BLEU is sacreBLEU (`{signature}`). Other scores are on the {split} set ({len(references):,} lines). "
            "Published figures compare with compound-split BLEU. p is from paired bootstrap resampling (1,000 "
            "samples) against the first row, if that is the baseline. Speeds are as fairseq logged them.\n\n"
            f"![Learning curves](curves.png)\n\n## Versions\n\n{versions}\n## Commands\n\n```sh\n{commands}\n```\n"
        )
    print(f"{table}\nThe full report is {args.work / 'report.md'}")
