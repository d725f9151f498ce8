"""Describe a model: its origin, revision, licence, languages, shape, mixer and format."""

import argparse
import json
import math
from typing import Any

from aan_plugin.engine.spec import StackSpec
from aan_plugin.formats.folder import CONFIG, ROUNDING, SHORTLIST, WEIGHTS, ModelFolder
from aan_plugin.formats.tensors import StoredWeights
from aan_plugin.inference.hub import folder_of
from aan_plugin.text.cleaning import clean

_UNKNOWN = "not recorded"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder, or a name on the Hugging Face Hub")


def run(args: argparse.Namespace) -> None:
    folder = ModelFolder.open(folder_of(args.model))
    folder.start_verifying()()
    facts = _facts(folder)
    for name, value in facts.items():
        print(f"{name + ':':<{2 + max(map(len, facts))}}{clean(str(value))}")


def _facts(folder: ModelFolder) -> dict[str, Any]:
    spec, origin = folder.spec, folder.origin
    parameters = sum(math.prod(shape) for name, shape in spec.shapes().items() if name not in folder.tied)
    fast = "no selector" if folder.selector is None else f"a selector for {folder.selector.source or 'any language'}"
    if folder.selector is not None:
        fast += f" to {folder.selector.target}" + (", and rounding" if ROUNDING in folder.files else "")
    return {
        "folder": folder.path,
        "origin": origin.name if origin else "trained with fairseq",
        "revision": (origin and origin.revision) or _UNKNOWN,
        "licence": (origin and origin.licence) or _UNKNOWN,
        "languages": _languages(folder),
        "translates": "yes" if folder.translates else "no",
        "encoder": _shape(spec.encoder),
        "decoder": _shape(spec.decoder),
        "mixer": spec.mixer,
        "parameters": f"{parameters:,}, stored in {StoredWeights(folder.path / WEIGHTS, folder.tied).storage}",
        "for --fast": fast,
        "shortlist": "yes" if SHORTLIST in folder.files else "no",
        "format": json.loads((folder.path / CONFIG).read_bytes())["format"],
    }


def _languages(folder: ModelFolder) -> str:
    framing, (source, target) = folder.framing, folder.langs
    pairs = framing.pairs or [(one, other) for one, targets in framing.prompts.items() for other in targets]
    if pairs:
        described = ", ".join(f"{one} to {other}" for one, other in pairs)
    else:
        sources = "any language" if framing.any_source else ", ".join(framing.source_tags) or source or _UNKNOWN
        described = f"from {sources}; to {', '.join(framing.target_tags) or target or _UNKNOWN}"
    has_default = source and target and len(folder.directions) > 1
    return described + (f" (default: {source} to {target})" if has_default else "")


def _shape(stack: StackSpec) -> str:
    sizes = f"{stack.layers} layers, width {stack.dim}, FFN {stack.ffn_dim}, {stack.heads} heads"
    pruned = " (before pruning)" if stack.widths else ""
    return f"{sizes}{pruned}, {stack.vocabulary:,} pieces, {stack.max_positions:,} positions"
