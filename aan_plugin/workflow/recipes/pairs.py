"""Turns parallel corpora into the text that fine-tunes a model folder: OUT/SPLIT.source and OUT/SPLIT.target."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.formats.encoding import Encoding
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.workflow.preparing.corpus import read_pairs
from aan_plugin.workflow.preparing.segmenting import LengthLimits

SPLITS = ("train", "valid", "test", "general")

Pair = tuple[str, str]


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="pairs", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("-s", "--source", required=True)
    parser.add_argument("-t", "--target", required=True)
    for split in SPLITS:
        parser.add_argument(f"--{split}", nargs="+", default=[], metavar="PREFIX")
    parser.add_argument("--encoding")
    parser.add_argument("--max-length", type=int, default=250)
    parser.add_argument("--max-ratio", type=float, default=3)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args(argv)

    folder = ModelFolder.open(args.model)
    vocabularies = folder.load_vocabularies()
    encoding = Encoding(folder, vocabularies, folder.load_codecs(vocabularies), args.source, args.target)
    room = min(encoding.positions, folder.spec.decoder.max_positions - len(encoding.frame.forced))
    texts = {
        split: [pair for prefix in prefixes for pair in read_pairs(prefix, args.source, args.target, args.encoding)]
        for split in SPLITS
        if (prefixes := getattr(args, split))
    }
    for split, pairs in texts.items():
        if not pairs:
            raise InputError(f"--{split} {' '.join(getattr(args, split))}: no lines")
    _warn_of_overlap(texts)
    limits, given = LengthLimits(min(args.max_length, room - 1), args.max_ratio), len(texts["train"])
    texts["train"] = [pair for pair in texts["train"] if _is_fit(pair, encoding, limits)]
    if not texts["train"]:
        raise InputError(f"none of the {given:,} training pairs is within --max-length and --max-ratio")
    print(f"kept {len(texts['train']):,} of {given:,} training pairs", file=sys.stderr)
    for split, pairs in texts.items():
        for side, lines in zip(("source", "target"), zip(*pairs, strict=True), strict=True):
            _write(args.output / f"{split}.{side}", lines)


def _is_fit(pair: Pair, encoding: Encoding, limits: LengthLimits) -> bool:
    source, target = encoding.source.encode(pair[0]), encoding.target.encode(pair[1])
    return limits.fault(len(source) - 1, len(target) - 1) is None


def _warn_of_overlap(texts: dict[str, list[Pair]]) -> None:
    learnt = {source for source, _ in texts["train"]}
    for split, pairs in texts.items():
        if split != "train" and (count := sum(source in learnt for source, _ in pairs)):
            print(
                f"warning: {count} of the {len(pairs)} {split} sentences are also in the training text", file=sys.stderr
            )


def _write(path: Path, lines: Iterable[str]) -> None:
    with atomic_file(path, "w") as file:
        file.writelines(f"{line}\n" for line in lines)
