"""Run a teacher once over DATA/train.source and DATA/valid.source, for fairseq-train --aan-stored-teacher.

Its 16 likeliest pieces at each position go to DATA/SPLIT.teacher, and its greedy translations to DATA/SPLIT.target.
If that file is there already, the teacher follows it instead, but refuses one that it wrote for another source, teacher
or direction. An interrupted run goes on where it stopped.
"""

import argparse
from pathlib import Path

from aan_plugin.cli import options
from aan_plugin.errors import InputError

_SPLITS = ("valid", "train")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the teacher's model folder")
    add("data", type=Path, metavar="DATA", help="a folder of raw text, with one sentence on each line")
    add("-s", "--source", metavar="LANG", help="the direction of a multilingual model (default: its own)")
    add("-t", "--target", metavar="LANG", help="likewise")
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--threads", type=options.positive, metavar="N", help="CPU threads (default: all cores)")
    options.add_precision(parser)


def run(args: argparse.Namespace) -> None:
    from aan_plugin.conversion.students.distilling import distil
    from aan_plugin.inference.model import Model

    for split in _SPLITS:
        if not (args.data / f"{split}.source").is_file():
            raise InputError(f"there is no {args.data}/{split}.source")
    model = Model(args.model, args.device, args.precision, args.threads, with_shortlist=False, with_selector=False)
    encoding = model.encoding(args.source, args.target)
    for split in _SPLITS:
        distil(model, encoding, args.data, split)
