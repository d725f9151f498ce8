"""Writes WORK/report.md, which sets each student beside the teacher as `measure` found them, and prints the table."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.text.bootstrap import SAMPLES
from aan_plugin.text.languages import base_language
from aan_plugin.text.lines import LineReader
from aan_plugin.text.scoring import score_files
from aan_plugin.text.segments import read_references
from aan_plugin.text.wmt import first_of
from aan_plugin.workflow.recipes import sections
from aan_plugin.workflow.recipes.field import read_field
from aan_plugin.workflow.recipes.markdown import Cells, escaped
from aan_plugin.workflow.recipes.measure import BEAM, checksum_of, read_sources
from aan_plugin.workflow.recipes.runs import TrainedRun, group_runs, read_runs
from aan_plugin.workflow.recipes.significance import p_values
from aan_plugin.workflow.recipes.sizes import comparable_megabytes
from aan_plugin.workflow.recipes.timing import Speed, System, time_in_turns

logger = logging.getLogger(__name__)

_NO_REFERENCES = (
    "There are no references, so the scores show agreement with the teacher's exact translation, not quality. "
    "A student may differ from its teacher and be as good."
)


@dataclass
class Measurement:
    run: TrainedRun
    prefix: str  # as in "test" or "test.fast"

    @property
    def label(self) -> str:
        return self.run.folder.name + (" --fast" if self.prefix.endswith(".fast") else "")

    @property
    def system(self) -> System:
        return System(
            self.run.folder / "model", (self["source_lang"], self["target_lang"]), self.prefix.endswith(".fast")
        )

    @property
    def text_file(self) -> Path:
        return self.run.folder / f"{self.prefix}.txt"

    @property
    def speed_file(self) -> Path:
        return self.run.folder / f"{self.prefix}.speed.json"

    @property
    def hardware(self) -> str:
        if self["device"] != "cpu":
            return "a GPU"
        return "1 CPU thread" if self["threads"] == 1 else f"{self['threads']} CPU threads"

    @property
    def conditions(self) -> str:
        return f"{self.hardware}, {self['precision']}"

    def __getitem__(self, key: str) -> Any:
        return read_field(self.speed_file, key)

    def why_stale(self, sources: Sequence[str]) -> str:
        if self["text_checksum"] != checksum_of(sources):
            return f"{self.text_file} translates another text"
        model = self.run.folder / "model"
        if model.exists() and self["model_checksum"] != ModelFolder.open(model).checksum:
            return f"{self.text_file} is not from the model that is now in {model}"
        return ""

    def why_unlike(self, teacher: "Measurement") -> str:
        is_alike = all(self[key] == teacher[key] for key in ("source_lang", "target_lang"))
        return "" if is_alike else f"{self.text_file} is of another direction than the teacher's"

    def translations(self, count: int) -> list[str]:
        lines = list(LineReader(self.text_file, raw=True))
        if len(lines) != count:
            raise InputError(f"{self.text_file} has {len(lines)} lines but the source has {count}")
        return lines


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="student-report", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--source", required=True, metavar="FILE", help="the text that was measured")
    parser.add_argument("--reference", metavar="FILE", help="default: the teacher's exact translation")
    parser.add_argument("--split", required=True, choices=("valid", "test"))
    parser.add_argument("--device", default="cpu", help="where the model folders are timed")
    args = parser.parse_args(argv)
    sources = read_sources(args.source)
    measurements, left_out = _find_measurements(args.work, args.split, sources)
    teacher = measurements[0]
    lang = teacher["target_lang"]
    outputs = {found.label: found.translations(len(sources)) for found in measurements}
    reference_file = args.reference or str(teacher.text_file)
    scores = [score_files(str(found.text_file), [reference_file], lang) for found in measurements]

    if args.reference:
        references = list(read_references(args.reference, lang=base_language(lang), raw=True))
        baseline, *others = ([lines] for lines in outputs.values())
        chances = [None, *p_values(baseline, others, references, lang)]
        results = [_quality(own, scores[0], chance) for own, chance in zip(scores, chances, strict=True)]
        shown_references = list(map(first_of, references))
    else:
        results = [{"Agreement BLEU": f"{s['sacrebleu']:.2f}", "Agreement chrF": f"{s['chrf']:.2f}"} for s in scores]
        shown_references = None
    is_alike = len({found.conditions for found in measurements}) == 1
    systems = {found.label: found.system for found in measurements}
    speeds, timing_note = time_in_turns(systems, sources, args.device)
    sizes, size_note = comparable_megabytes(system.folder for system in systems.values())
    rows = [
        {
            "Model": found.label,
            **cells,
            **_costs(found, speeds, sizes),
            "Translated on": "" if is_alike else found.conditions,
        }
        for found, cells in zip(measurements, results, strict=True)
    ]

    notes = [f"BLEU is sacreBLEU (`{scores[0]['signature']}`) on the {args.split} set ({len(sources):,} lines)."]
    if args.reference:
        notes.append(
            f"The difference and p (paired bootstrap resampling, {SAMPLES:,} samples) are against the teacher's exact "
            "translation."
        )
    notes.append(f"Each row is its run's model folder at beam {BEAM}, with each line translated whole.")
    notes += filter(None, [timing_note, escaped(size_note)])
    notes += [f"Left out: {escaped(reason)}." for reason in left_out]
    runs = {found.run.folder: found.run for found in measurements if found.run is not teacher.run}
    students = group_runs(list(runs.values()))
    sections.keep_foreign_report(args.work)
    parts = [
        " ".join(notes),
        sections.differences(students),
        sections.learning_curves(students, args.work),
        sections.samples(sources, shown_references, outputs),
    ]
    sections.write_report(args.work, rows, parts, caveat="" if args.reference else _NO_REFERENCES)


def _find_measurements(work: Path, split: str, sources: Sequence[str]) -> tuple[list[Measurement], list[str]]:
    """Those that still hold, with the teacher's exact one first; and why each of the others does not."""
    runs = read_runs({path.parent for path in work.glob(f"*/{split}*.speed.json")})
    runs.sort(key=lambda run: run.folder.name != "teacher")
    possible = [Measurement(run, prefix) for run in runs for prefix in (split, f"{split}.fast")]
    present = [found for found in possible if found.speed_file.exists()]
    if not present or present[0].label != "teacher":
        raise InputError(
            f"the teacher has not been measured ({work}/teacher/{split}.txt); run the earlier stages first"
        )
    if reason := present[0].why_stale(sources):
        raise InputError(f"{reason}; run the earlier stages again")
    measurements = []
    unmeasured = sorted({model.parent for model in work.glob("*/model")} - {found.run.folder for found in present})
    left_out = [f"{folder} has not been measured on this text" for folder in unmeasured]
    for found in present:
        if reason := found.why_stale(sources) or found.why_unlike(present[0]):
            logger.warning("warning: %s, so it is left out", reason)
            left_out.append(reason)
        else:
            measurements.append(found)
    return measurements, left_out


def _quality(scores: dict[str, Any], teachers: dict[str, Any], chance: float | None) -> Cells:
    compound_split = scores["compound_split_bleu"]
    return {
        "BLEU": f"{scores['sacrebleu']:.2f}",
        "Difference": "" if chance is None else f"{scores['sacrebleu'] - teachers['sacrebleu']:+.2f}",
        "p": "" if chance is None else f"{chance:.3f}",
        "chrF": f"{scores['chrf']:.2f}",
        "Compound-split BLEU": "" if compound_split is None else f"{compound_split:.2f}",
    }


def _costs(found: Measurement, speeds: dict[str, Speed], sizes: dict[Path, float]) -> Cells:
    own, teachers, run = speeds.get(found.label), speeds.get("teacher"), found.run
    size = sizes.get(found.system.folder)
    updates = None if run.system == "teacher" or run.awaits_export else run.updates
    return {
        "Sentences/s": f"{own.sentences_per_second:,.1f}" if own else "",
        "Speed-up": f"{own.sentences_per_second / teachers.sentences_per_second:.2f}x" if own and teachers else "",
        "Model MB": "" if size is None else f"{size:.1f}",
        "Updates": "" if updates is None else f"{updates:,.0f}",
    }
