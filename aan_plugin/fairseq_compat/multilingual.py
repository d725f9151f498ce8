"""Tells a multilingual checkpoint by its training options. Without its language tags it writes the wrong language."""

from collections.abc import Mapping
from typing import Any

from aan_plugin.errors import InputError

_TAG_OPTIONS = ("encoder_langtok", "decoder_langtok", "lang_tok_replacing_bos_eos", "add_lang_token")
_TAGGING_TASKS = ("translation_from_pretrained_bart", "multilingual_denoising", "online_backtranslation")


def refuse_multilingual(options: Mapping[str, Any], name: str) -> None:
    """``options`` are the task's, or the flat ones that a model keeps. Many languages into one, untagged, pass."""
    task = options.get("task") or options.get("_name")
    pairs = options.get("lang_pairs") or []
    if isinstance(pairs, str):
        pairs = pairs.split(",")
    reasons = ["--" + option.replace("_", "-") for option in _TAG_OPTIONS if options.get(option)]
    if len({pair.rpartition("-")[2] for pair in pairs}) > 1:
        reasons.append(f"--lang-pairs {','.join(pairs)}")
    if task in _TAGGING_TASKS:
        reasons.append(f"--task {task}")
    if reasons:
        raise InputError(
            f"{name} is multilingual (trained with {', '.join(reasons)}), which aan export and --task aan_translation "
            "do not support; run it in fairseq with the --task that trained it"
        )
