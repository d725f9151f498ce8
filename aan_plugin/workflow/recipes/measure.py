"""Translates a text with a model folder, each line whole, into PREFIX.txt, and times that into PREFIX.speed.json."""

import argparse
import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath, atomic_file, refuse_overwriting
from aan_plugin.inference.model import Model
from aan_plugin.inference.translator import Translator
from aan_plugin.text.segments import open_segments
from aan_plugin.workers import default_threads, hold_libraries_to_quota

BEAM = 4
_WARM_UP_LINES = 32


def read_sources(path: StrPath) -> list[str]:
    with open_segments(path) as reader:
        lines = list(reader)
    if not any(lines):
        raise InputError(f"{path} has no text")
    return lines


def checksum_of(lines: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="measure", description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("text", metavar="SOURCE_TEXT")
    parser.add_argument("-o", "--output", required=True, metavar="PREFIX")
    parser.add_argument("-s", "--source", metavar="LANG")
    parser.add_argument("-t", "--target", metavar="LANG")
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=default_threads())
    args = parser.parse_args(argv)
    text_file, speed_file = Path(f"{args.output}.txt"), Path(f"{args.output}.speed.json")
    refuse_overwriting(text_file, [args.text])
    lines = read_sources(args.text)
    hold_libraries_to_quota()
    model = Model(args.model, args.device, "auto", args.threads)
    source, target = model.folder.directions.choose(args.source, args.target)
    translator = Translator(model)

    def translate(lines: list[str]) -> list[str]:
        return translator.translate(
            lines, beam=BEAM, split="none", fast=args.fast, source=args.source, target=args.target
        )

    translate(lines[:_WARM_UP_LINES])
    start = time.perf_counter()
    translations = translate(lines)
    seconds = time.perf_counter() - start

    kernels, sentences = model.engine.kernels, sum(map(bool, lines))
    speed = {
        "sentences_per_second": sentences / seconds,
        "sentences": sentences,
        "seconds": seconds,
        "device": str(getattr(kernels, "device", "cpu")),  # the native kernels have none
        "threads": args.threads,
        "precision": kernels.precision,
        "kernels": kernels.describe(),
        "fast": args.fast,
        "source_lang": source,
        "target_lang": target,
        "model_checksum": model.folder.checksum,
        "text_checksum": checksum_of(lines),
    }
    with atomic_file(text_file, "w") as file:
        file.writelines(f"{line}\n" for line in translations)
        speed_file.unlink(missing_ok=True)  # it vouches for the translations, so never stands beside another run's
    with atomic_file(speed_file, "w") as file:
        file.write(json.dumps(speed, indent=2) + "\n")
    print(f"{text_file}: {sentences:,} sentences, {sentences / seconds:,.1f} a second, with {kernels.describe()}")
