"""Writes WORK/report.md and WORK/curves.png for every run in WORK that has been scored, and prints the table."""

import argparse
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.text.bootstrap import SAMPLES
from aan_plugin.text.hypotheses import read_hypotheses
from aan_plugin.text.languages import base_language
from aan_plugin.text.lines import read_lines
from aan_plugin.text.scoring import detokenized
from aan_plugin.workflow.recipes import sections
from aan_plugin.workflow.recipes.field import read_field
from aan_plugin.workflow.recipes.logs import TRAINING
from aan_plugin.workflow.recipes.markdown import Cells, escaped, table
from aan_plugin.workflow.recipes.runs import Group, TrainedRun, group_runs, read_runs, seeds_of
from aan_plugin.workflow.recipes.significance import p_values
from aan_plugin.workflow.recipes.stamps import is_outdated
from aan_plugin.workflow.recipes.timing import Speed, System, time_in_turns

Figures = dict[str, float | None]  # one run's, by the columns' titles

_RESULTS = {"Updates": ",.0f", "Valid BLEU": ".2f", "Test BLEU": ".2f", "chrF": ".2f", "Compound-split BLEU": ".2f"}
_COSTS = {"Training tokens/s": ",.0f", "Decoding tokens/s": ",.0f", "Model MB": ".1f"}
_WITH_RANGE = ("Updates", "Valid BLEU", "Test BLEU")  # the single runs' table has the rest


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="report", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tokenized", action="store_true")
    parser.add_argument("--published", nargs="*", default=[], metavar="SYSTEM=BLEU")
    parser.add_argument("--device", default="cpu", help="where the model folders are timed")
    args = parser.parse_args(argv)
    scored = sorted(path.parent for path in args.work.glob("*/valid.json"))
    outdated = [folder for folder in scored if is_outdated(folder, args.data)]
    runs = read_runs(folder for folder in scored if folder not in outdated)
    caveat = sections.left_out([folder.name for folder in outdated])
    if not runs:
        raise InputError(caveat or f"{args.work} holds no scored system; run the earlier stages first")
    groups = group_runs(runs)
    source_lang, lang = (read_field(args.data, f"{side}_lang") for side in ("source", "target"))
    test_files = [args.data / f"test.{lang}", *(run.folder / "test.json" for run in runs)]
    split = "test" if all(map(Path.exists, test_files)) else "valid"
    sources, references = (read_lines(args.data / f"{split}.{side}") for side in (source_lang, lang))

    outputs = {}
    for group in groups:
        found = [_translations(run.folder / f"{split}.log", len(references)) for run in group.runs]
        outputs[group.label] = [detokenized(lines, base_language(lang)) for lines in found] if args.tokenized else found
    baseline, *others = outputs.values()
    chances = [None, *p_values(baseline, others, [(line,) for line in references], lang)]
    published = dict(pair.split("=") for pair in args.published)
    has_seeds = len(groups) < len(runs)
    systems = {run.folder.name: System(run.folder / "model", (source_lang, lang)) for run in runs}
    speeds, timing_note = time_in_turns(systems, sources, args.device)
    rows = [
        {
            "System": group.label,
            "Seeds": seeds_of(group.runs) if has_seeds else "",
            **_cells(group.runs, split, speeds, _RESULTS),
            "Published": "" if group.runs[0].name else published.get(group.runs[0].system, ""),
            "p": "" if chance is None else f"{chance:.3f}",
            **_cells(group.runs, split, speeds, _COSTS),
        }
        for group, chance in zip(groups, chances, strict=True)
    ]
    first_seeds = {group.runs[0].folder.name: outputs[group.label][0] for group in groups}
    sections.keep_foreign_report(args.work)
    parts = [
        f"{_notes(groups, split, len(references), any(row['Published'] for row in rows))} {timing_note}".strip(),
        _single_runs(runs, split, speeds) if has_seeds else "",
        sections.differences(groups),
        sections.learning_curves(groups, args.work),
        sections.samples(sources, references, first_seeds),
    ]
    sections.write_report(args.work, rows, parts, caveat)


def _translations(log: Path, count: int) -> list[str]:
    lines, _ = read_hypotheses(str(log), count)
    if len(lines) != count:
        raise InputError(f"{log} has {len(lines)} translations for {count} references; run that system again")
    return lines


def _figures(run: TrainedRun, split: str, decoding: Speed | None) -> Figures:
    scores = run.folder / f"{split}.json"
    speeds = [record["wps"] for record in run.records[TRAINING] if record.get("wps")]
    return {
        "Updates": run.updates,
        "Valid BLEU": read_field(run.folder / "valid.json", "sacrebleu"),
        "Test BLEU": read_field(scores, "sacrebleu") if split == "test" else None,
        "chrF": read_field(scores, "chrf"),
        "Compound-split BLEU": read_field(scores, "compound_split_bleu"),
        "Training tokens/s": statistics.median(speeds) if speeds else None,
        "Decoding tokens/s": decoding.tokens_per_second if decoding else None,
        "Model MB": run.megabytes,
    }


def _cells(runs: Sequence[TrainedRun], split: str, speeds: Mapping[str, Speed], formats: dict[str, str]) -> Cells:
    """The means over the runs, and the range where they differ."""
    figures = [_figures(run, split, speeds.get(run.folder.name)) for run in runs]
    cells = {}
    for title, form in formats.items():
        values = [value for of_run in figures if (value := of_run[title]) is not None]
        cells[title] = format(statistics.fmean(values), form) if values else ""
        if title in _WITH_RANGE and len(set(values)) > 1:
            cells[title] += f" ({min(values):{form}} to {max(values):{form}})"
    return cells


def _single_runs(runs: Sequence[TrainedRun], split: str, speeds: Mapping[str, Speed]) -> str:
    rows = [
        {"Run": run.folder.name, "Seed": str(run.seed), **_cells([run], split, speeds, _RESULTS | _COSTS)}
        for run in runs
    ]
    return f"## Single runs\n\n{table(rows)}"


def _notes(groups: Sequence[Group], split: str, lines: int, has_published: bool) -> str:
    signature = read_field(groups[0].runs[0].folder / f"{split}.json", "signature")
    notes = [f"BLEU is sacreBLEU (`{signature}`). Other scores are on the {split} set ({lines:,} lines)."]
    has_seeds = any(len(group.runs) > 1 for group in groups)
    if has_seeds:
        notes.append("Figures are means over the seeds, with the range in brackets.")
    if has_published:
        notes.append("Published figures compare with compound-split BLEU.")
    if len(groups) > 1:
        notes.append(f"p is from paired bootstrap resampling ({SAMPLES:,} samples) against {escaped(groups[0].label)}.")
        if has_seeds:
            notes.append("It resamples the sentences and each system's seeds; few seeds understate how runs vary.")
        else:
            notes.append("It resamples the sentences, and cannot tell whether another seed would give the same result.")
    return " ".join([*notes, "Training speeds are as fairseq logged them, each in its own run."])
