"""The files that each of the recipes' commands reads and writes."""

import glob
from collections.abc import Sequence
from pathlib import Path

from aan_plugin.workflow.recipes.flags import value_of, values_of


def program_of(command: Sequence[str]) -> tuple[str, list[str]]:
    """Its name, such as "aan export", "fairseq-train" or the step "measure"; and its arguments."""
    if command[0] == "aan":
        return f"aan {command[1]}", list(command[2:])
    if command[1:2] == ["-m"]:
        return command[3], list(command[4:])
    return command[0], list(command[1:])


def inputs_of(command: Sequence[str]) -> list[Path]:
    program, arguments = program_of(command)
    first = Path(arguments[0])
    langs = value_of(arguments, "-s"), value_of(arguments, "-t")
    match program:
        case "aan prepare":
            prefixes = values_of(arguments, "--train", "--valid", "--test")
            return [file for prefix in prefixes for file in _corpus_files(prefix, *langs)]
        case "pairs":
            prefixes = values_of(arguments, "--train", "--valid", "--test", "--general")
            return [*_model_files(first), *(file for prefix in prefixes for file in _corpus_files(prefix, *langs))]
        case "fairseq-train" if folder := value_of(arguments, "--aan-folder"):
            return [*_training_text(first), *_model_files(Path(folder))]
        case "fairseq-train":
            dictionaries = [first / f"dict.{lang}.txt" for lang in sorted(langs)]
            return [*dictionaries, *sorted(first.glob("train.*.bin"))]
        case "fairseq-generate":
            split = value_of(arguments, "--gen-subset")
            return [Path(value_of(arguments, "--path")), *(first / f"{split}.{lang}" for lang in langs)]
        case "aan average":
            return [first / "checkpoint_last.pt" if "--last" in arguments else first]
        case "aan score":
            return [first, Path(arguments[1])]
        case "aan export":
            return [first, *map(Path, values_of(arguments, "--calibrate"))]
        case "aan translate":
            return [*_model_files(first), Path(value_of(arguments, "-i"))]
        case "aan distil":
            return [*_model_files(first), *_split_files(Path(arguments[1]), "source")]
        case "aan convert" if text := value_of(arguments, "--fit"):
            return [*_training_text(Path(text)), *_model_files(first)]
        case "sample":
            return [*_model_files(first), Path(arguments[1])]
        case "measure":
            return [first / "config.json", Path(arguments[1])]
    return [Path(word) for word in arguments if Path(word).is_file() and word != value_of(arguments, "-o")]


def outputs_of(command: Sequence[str]) -> list[Path]:
    program, arguments = program_of(command)
    output = value_of(arguments, "-o")
    if program == "sample":
        return _split_files(Path(output), "source")
    if program == "pairs":
        splits = [split for split in ("train", "valid", "test", "general") if f"--{split}" in arguments]
        return [Path(output, f"{split}.{side}") for split in splits for side in ("source", "target")]
    if program == "aan distil":
        return [*_split_files(Path(arguments[1]), "target"), *_split_files(Path(arguments[1]), "teacher")]
    if program == "linearise":
        return [Path(f"{output}.{ending}") for ending in ("words", "symbols", "trees")]
    if program == "brackets":
        return [Path(f"{output}.json"), Path(f"{output}.mrg")]
    if program == "measure":
        return [Path(f"{output}.speed.json"), Path(f"{output}.txt")]
    return [Path(output)] if output else []


def sample_files(text: Path) -> list[Path]:
    """What a model folder's student learns from."""
    return [text / f"{split}.{side}" for split in ("train", "valid") for side in ("source", "target")]


def _training_text(folder: Path) -> list[Path]:
    """What --task aan_folder reads there. Of a data folder, the record has the checksums of all its files."""
    record = folder / "prepare.json"
    return [record] if record.is_file() else sample_files(folder)


def _split_files(text: Path, ending: str) -> list[Path]:
    return [text / f"{split}.{ending}" for split in ("train", "valid")]


def _model_files(folder: Path) -> list[Path]:
    """The weights and dictionaries decide what a stage makes. A new selector does not."""
    return [folder / name for name in ("weights.safetensors", "dict.source.txt", "dict.target.txt")]


def _corpus_files(prefix: str, source: str, target: str) -> list[Path]:
    single_files = "", ".tsv*", ".xml*", ".tmx*", ".jsonl*", ".ndjson*"
    endings = *single_files, f".{source}*", f"-src.{source}*", f".{target}*", f"-ref.{target}*"
    found = (Path(name) for ending in endings for name in sorted(glob.glob(glob.escape(prefix) + ending)))
    return list(filter(Path.is_file, found))
