"""transformers' generation settings, as a model folder's defaults."""

import re
from collections.abc import Mapping
from typing import Any

from aan_plugin.engine.search import SearchOptions
from aan_plugin.errors import OptionError
from aan_plugin.formats.folder import Defaults

# What the engine cannot do, each with the value that turns it off.
_LACKED: dict[str, Any] = {
    "do_sample": False,
    "repetition_penalty": 1,
    "encoder_repetition_penalty": 1,
    "encoder_no_repeat_ngram_size": 0,
    "num_beam_groups": 1,
    "num_return_sequences": 1,
    "renormalize_logits": False,
    "penalty_alpha": 0,
    "guidance_scale": 1,
    **{key: [] for key in ("bad_words_ids", "force_words_ids", "suppress_tokens", "begin_suppress_tokens")},
    **{key: [] for key in ("sequence_bias", "forced_decoder_ids", "exponential_decay_length_penalty", "stop_strings")},
}
_OPTIONS = {"num_beams": "beam", "length_penalty": "lenpen", "no_repeat_ngram_size": "no_repeat_ngram_size"}
# Old releases wrote their own defaults into config.json. They say nothing of the model.
_FILLERS = {"max_length": 20, "num_beams": 1}


def merge_settings(config: Mapping[str, Any], generation: Mapping[str, Any], langs: tuple[str, str]) -> dict[str, Any]:
    """As in transformers, config.json counts only without a generation_config.json. The direction's task wins."""
    general = generation or {key: value for key, value in config.items() if _FILLERS.get(key) != value}
    return {key: value for key, value in {**general, **_task_settings(config, langs)}.items() if value is not None}


def _task_settings(config: Mapping[str, Any], langs: tuple[str, str]) -> dict[str, Any]:
    """Where a language is left open, those that all its directions share."""
    name = re.compile("translation_{}_to_{}".format(*(re.escape(lang) or ".+" for lang in langs)))
    tasks = config.get("task_specific_params")
    if not isinstance(tasks, dict):
        return {}
    found = [settings for task, settings in tasks.items() if name.fullmatch(task) and isinstance(settings, dict)]
    first, *others = found or [{}]
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}


def read_defaults(
    settings: Mapping[str, Any], given: int, pad_row: int, positions: int, has_padding: bool = True
) -> tuple[Defaults, list[str]]:
    """Returns the settings that are not followed too. ``given`` counts the decoder's start and its forced pieces.

    ``positions`` are the decoder's. ``has_padding`` is whether the padding piece is in the softmax.
    """
    ignored = [key for key, off in _LACKED.items() if settings.get(key, off) != off]
    if settings.get("bad_words_ids") == [[pad_row]]:  # no search here says PAD
        ignored.remove("bad_words_ids")
    bans_more = any(settings.get(key) for key in ("no_repeat_ngram_size", "min_length", "min_new_tokens"))
    if "renormalize_logits" in ignored and not (has_padding or bans_more):  # then nothing is left to renormalise
        ignored.remove("renormalize_logits")

    options = {}
    for key in _OPTIONS.keys() & settings.keys():
        if _is_valid(_OPTIONS[key], settings[key]):
            options[_OPTIONS[key]] = settings[key]
        else:
            ignored.append(key)

    def own_pieces(bound: str, taken: int) -> int | None:
        """transformers counts the ``taken`` tokens too, but for the start under the newer key."""
        for key, uncounted in ((f"{bound}_new_tokens", 1), (f"{bound}_length", 0)):
            if type(settings.get(key)) is int:
                pieces = max(settings[key] + uncounted - taken, 1)
                if bound == "max" or pieces <= positions - given:  # or no translation could be long enough
                    return pieces
            if key in settings:
                ignored.append(key)
        return None

    least, most = own_pieces("min", given), own_pieces("max", given + ("forced_eos_token_id" in settings))
    notes = [f"{key}={settings[key]}" for key in sorted(ignored)]
    if options.get("beam", 1) > 1 and (stopping := settings.get("early_stopping", False)) is not True:
        notes.append(f"early_stopping={stopping}")
    return Defaults(**options, min_len=None if least == 1 else least, max_len=most), notes


def _is_valid(option: str, value: Any) -> bool:
    try:
        SearchOptions(**{option: value})
    except OptionError:
        return False
    return not isinstance(value, bool)
