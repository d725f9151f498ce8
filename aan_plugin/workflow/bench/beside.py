"""``--beside``: rows for more model folders, and each row against MODEL's, with 95% intervals by the bootstrap."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU

from aan_plugin.formats.folder import ModelFolder
from aan_plugin.text import moses
from aan_plugin.text.bootstrap import SEED, bleu_by_sample, times_drawn
from aan_plugin.workflow.bench.catalogue import BenchCase, Contender
from aan_plugin.workflow.bench.subject import Subject

Row = dict[str, Any]

_BASELINES = ("engine", "engine-transformer", "engine-plain")


def more_rows(
    paths: Sequence[str], contenders: Mapping[str, Contender], model: Subject
) -> dict[str, tuple[Contender, Subject]]:
    """For each folder, one for each way in which our engine runs MODEL. A name is that way's, a space and the path."""
    ways = {name: contender for name, contender in contenders.items() if contender.system == "engine"}
    if not model.on_text:  # there, a way is tied to a kind of model
        ways = {"engine": Contender("Our engine", "engine")}
    rows = {}
    for path in paths:
        folder = ModelFolder.open(path)
        langs = folder.directions.choose(*(lang or None for lang in model.langs))
        subject = replace(model, folder=folder, langs=langs, original=None)
        for name, way in ways.items():
            rows[f"{name} {path}"] = way._replace(label=way.label.replace("Our engine", path)), subject
    return rows


def compare(rows: Sequence[Row], references: Sequence[str] | None, lang: str) -> None:
    """Adds ``times_model``, and with references the paper's compound-split BLEU and its change."""
    for _, group in groupby(rows, lambda row: [row[key] for key in BenchCase._fields]):
        case = list(group)
        if baseline := next((row for row in case if row["system"] in _BASELINES), None):
            whole = [row for row in case if row["sentences"] == baseline["sentences"]]
            _add_speeds(whole, baseline)
            if references and "translations" in baseline:
                _add_bleu(whole, baseline, references, lang)


def _add_speeds(rows: list[Row], baseline: Row) -> None:
    """The turns are resampled. Few of them give an interval that is too narrow."""
    key = "turn_seconds" if "turn_seconds" in baseline else "seconds"
    samples = times_drawn(len(baseline[key]), np.random.default_rng(SEED))
    for row in rows:
        has_interval = row is not baseline and len(row[key]) > 1
        _put(row, "times_model", (samples @ baseline[key]) / (samples @ row[key]), has_interval)


def _add_bleu(rows: list[Row], baseline: Row, references: Sequence[str], lang: str) -> None:
    def split(line: str) -> str:
        return moses.split_compounds(moses.tokenize(line, lang))

    def scores(row: Row) -> np.ndarray:
        return bleu_by_sample(metric, [split(row["translations"][number]) for number in numbers], gold, samples)

    numbers, metric = sorted(baseline["translations"]), BLEU(tokenize="none", force=True)
    gold = [(split(references[number]),) for number in numbers]
    samples = times_drawn(len(numbers), np.random.default_rng(SEED))
    theirs = scores(baseline)
    for row in rows:
        own = theirs if row is baseline else scores(row)
        _put(row, "compound_split_bleu", own)
        if row is not baseline:
            _put(row, "bleu_change", own - theirs)


def _put(row: Row, key: str, by_sample: np.ndarray, has_interval: bool = True) -> None:
    row[key] = float(by_sample[0])
    if has_interval:
        row[f"{key}_interval"] = np.percentile(by_sample[1:], [2.5, 97.5]).tolist()
