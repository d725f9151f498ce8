"""Writes WORK/report.md for a fine-tuned model folder: its BLEU before and after, in the domain and outside it."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.text.lines import read_lines
from aan_plugin.text.scoring import score
from aan_plugin.workflow.recipes import sections
from aan_plugin.workflow.recipes.markdown import escaped
from aan_plugin.workflow.recipes.measure import BEAM, read_sources
from aan_plugin.workflow.recipes.runs import TrainedRun, group_runs, read_runs
from aan_plugin.workflow.recipes.student_report import Measurement

_ORIGINAL = "original"
_NO_GENERAL = "What the model has forgotten was not measured. For that, give --general and a test set of other text."


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="tuning-report", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("splits", nargs="+", choices=("valid", "test", "general"))
    args = parser.parse_args(argv)
    sources = {split: read_sources(args.work / "text" / f"{split}.source") for split in args.splits}
    references = {split: read_lines(args.work / "text" / f"{split}.target") for split in args.splits}
    found = read_runs({path.parent for path in args.work.glob("*/valid.speed.json")})
    faults = {run.folder.name: fault for run in found if (fault := _why_left_out(run, sources))}
    runs = sorted((run for run in found if run.folder.name not in faults), key=lambda run: run.system != _ORIGINAL)
    if not runs or runs[0].system != _ORIGINAL:
        raise InputError(f"{faults.get(_ORIGINAL, 'the original has not been measured')}; run the earlier stages first")

    rows = [{"Model": run.folder.name, "Updates": f"{run.updates:,.0f}" if run.updates else ""} for run in runs]
    outputs, lang = {}, Measurement(runs[0], "valid")["target_lang"]
    for split in args.splits:
        outputs[split] = {run.folder.name: Measurement(run, split).translations(len(sources[split])) for run in runs}
        scores = [score(lines, references[split], lang) for lines in outputs[split].values()]
        for row, own in zip(rows, scores, strict=True):
            change = "" if own is scores[0] else f" ({own['sacrebleu'] - scores[0]['sacrebleu']:+.2f})"
            row[f"{split.capitalize()} BLEU"] = f"{own['sacrebleu']:.2f}{change}"

    notes = [f"BLEU is sacreBLEU (`{scores[0]['signature']}`) at beam {BEAM}, with each line translated whole."]
    notes += [f"Left out: {escaped(fault)}." for fault in faults.values()]
    groups = group_runs(runs[1:])
    sections.keep_foreign_report(args.work)
    parts = [
        " ".join(notes),
        sections.differences(groups),
        sections.learning_curves(groups, args.work),
        sections.samples(sources["valid"], references["valid"], outputs["valid"]),
    ]
    sections.write_report(args.work, rows, parts, caveat="" if "general" in args.splits else _NO_GENERAL)


def _why_left_out(run: TrainedRun, sources: dict[str, list[str]]) -> str:
    for split, lines in sources.items():
        found = Measurement(run, split)
        if fault := found.why_stale(lines) if found.speed_file.exists() else f"there is no {found.text_file}":
            return fault
    return ""
