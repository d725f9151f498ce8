"""Writes WORK/report.md for every parser in WORK that has been scored: bracket F1, ill-formed trees and speed."""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.text.lines import read_lines
from aan_plugin.workflow.parsing.repair import FAULTS
from aan_plugin.workflow.recipes import sections
from aan_plugin.workflow.recipes.field import read_field
from aan_plugin.workflow.recipes.logs import TRAINING
from aan_plugin.workflow.recipes.markdown import Cells, table
from aan_plugin.workflow.recipes.runs import TrainedRun, group_runs, read_runs
from aan_plugin.workflow.recipes.stamps import is_outdated
from aan_plugin.workflow.recipes.timing import Speed, System, time_in_turns

_LANGS = ("words", "symbols")
_SCORING = (
    "F1 is of labelled brackets, by PYEVALB under the rules of EVALB's COLLINS.prm, on sentences of every length. "
    "An ill-formed tree is repaired and then scored like any other. Training speeds are as fairseq logged them, each "
    "in its own run."
)
_ABOUT_FAULTS = (
    "These are counts of test sentences, and one may have several faults. The well-formed trees tend to be the "
    "shorter ones, and differ between systems, so their F1 is no score to compare."
)


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="parsing-report", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--device", default="cpu", help="where the model folders are timed")
    group = parser.add_argument_group("the search that is timed, as in aan translate")
    for flag, kind in {
        "--beam": int,
        "--search": str,
        "--lenpen": float,
        "--max-len-a": float,
        "--max-len-b": int,
    }.items():
        group.add_argument(flag, type=kind, required=True)
    search = vars(parser.parse_args(argv))
    work, device = search.pop("work"), search.pop("device")

    runs, caveat = _scored_runs(work)
    sentences = read_lines(work / "text" / "test.words")
    systems = {run.folder.name: System(run.folder / "model", _LANGS) for run in runs}
    speeds, timing_note = time_in_turns(systems, sentences, device, search)
    trees = {run.folder.name: read_lines(run.folder / "test.mrg") for run in runs}
    groups = group_runs(runs)
    sections.keep_foreign_report(work)
    parts = [
        f"The test set has {len(sentences):,} sentences. {_SCORING} {timing_note}".strip(),
        f"## Ill-formed trees\n\n{table([_fault_cells(run) for run in runs])}\n\n{_ABOUT_FAULTS}",
        sections.differences(groups),
        sections.learning_curves(groups, work),
        sections.samples(sentences, read_lines(work / "text" / "test.trees"), trees),
    ]
    sections.write_report(work, [_main_cells(run, speeds.get(run.folder.name)) for run in runs], parts, caveat)


def _scored_runs(work: Path) -> tuple[list[TrainedRun], str]:
    """Those whose scores still stand, and a sentence that names the others."""
    scored = read_runs(path.parent for path in work.glob("*/test.json"))
    outdated = [run.folder.name for run in scored if run.awaits_export or is_outdated(run.folder, work / "text")]
    runs = [run for run in scored if run.folder.name not in outdated]
    caveat = sections.left_out(outdated)
    if not runs:
        raise InputError(caveat or f"{work} holds no scored parser; run the earlier stages first")
    return runs, caveat


def _main_cells(run: TrainedRun, decoding: Speed | None) -> Cells:
    test = run.folder / "test.json"
    training = [record["wps"] for record in run.records[TRAINING] if record.get("wps")]
    return {
        "System": run.folder.name,
        "Updates": f"{run.updates:,.0f}" if run.updates else "",
        "Valid F1": f"{read_field(run.folder / 'valid.json', 'f1'):.2f}",
        "Test F1": f"{read_field(test, 'f1'):.2f}",
        "Precision": f"{read_field(test, 'precision'):.2f}",
        "Recall": f"{read_field(test, 'recall'):.2f}",
        "Ill-formed": f"{read_field(test, 'ill_formed') / read_field(test, 'sentences'):.1%}",
        "Training tokens/s": f"{statistics.median(training):,.0f}" if training else "",
        "Decoding sentences/s": f"{decoding.sentences_per_second:,.1f}" if decoding else "",
        "Decoding tokens/s": f"{decoding.tokens_per_second:,.0f}" if decoding else "",
        "Model MB": f"{run.megabytes:.1f}" if run.megabytes else "",
    }


def _fault_cells(run: TrainedRun) -> Cells:
    test = run.folder / "test.json"
    counts, f1 = read_field(test, "faults"), read_field(test, "f1_of_well_formed")
    return {
        "System": run.folder.name,
        "Ill-formed": f"{read_field(test, 'ill_formed'):,}",
        **{fault.capitalize(): f"{counts[fault]:,}" for fault in FAULTS},
        "F1 of the well-formed": "" if f1 is None else f"{f1:.2f}",
    }
