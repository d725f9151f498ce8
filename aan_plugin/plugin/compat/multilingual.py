"""How a checkpoint was told its languages in training. Without the same tags, it writes the wrong language."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairseq.data.multilingual.multilingual_utils import get_lang_tok

from aan_plugin.errors import InputError
from aan_plugin.text.framing import SOURCE, TARGET, TEXT

OUR_TASK = "aan_multilingual"
TASKS = ("translation_multi_simple_epoch", OUR_TASK)
# NLLB's branch of fairseq marks mined and back-translated training text with these. Translating needs none of them.
DATA_SOURCE_TAGS = ("<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>")

_TAG_OPTIONS = ("encoder_langtok", "decoder_langtok", "lang_tok_replacing_bos_eos", "add_lang_token")
_TAGGING_TASKS = ("translation_from_pretrained_bart", "multilingual_denoising", "online_backtranslation")

Pair = tuple[str, str]


def task_name(options: Mapping[str, Any]) -> str | None:
    """``options`` are the task's, or the flat ones that a model keeps. So they are throughout this file."""
    return options.get("task") or options.get("_name")


def split_pairs(pairs: str | Sequence[str]) -> tuple[Pair, ...]:
    """From the value of --lang-pairs."""
    return tuple((pair.partition("-")[0], pair.rpartition("-")[2]) for pair in _listed(pairs))


def _listed(value: str | Sequence[str] | None) -> tuple[str, ...]:
    return tuple(value.split(",") if isinstance(value, str) else value or ())


@dataclass(frozen=True)
class Tagging:
    """The settings of fairseq's `translation_multi_simple_epoch`.

    Attributes:
        encoder, decoder: the tag that each is given: "src", "tgt" or None, perhaps with a kind of data ("src.mined").
        replacing: whether the tags take the places of the source's EOS and of the decoder's first input.
        kinds: the kinds of data, each of which has its own tag for every language.
        last_symbols: what follows the languages' tags in the dictionary.
        langs: the languages, in the order of their tags. Empty if they were in a file, which a checkpoint only names.
    """

    encoder: str | None
    decoder: str | None
    replacing: bool
    style: str
    kinds: tuple[str, ...]
    last_symbols: tuple[str, ...]
    pairs: tuple[Pair, ...]
    langs: tuple[str, ...]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Tagging":
        from_flags = options.get("encoder_langtok"), "tgt" if options.get("decoder_langtok") else None
        encoder, decoder = (options.get("langtoks") or {}).get("main", from_flags)
        style = options.get("lang_tok_style") or "multilingual"
        last_symbols: tuple[str, ...] = ()
        if style == "mbart" or "mono_dae" in (options.get("extra_data") or ()):
            last_symbols += ("<mask>",)
        if options.get("add_data_source_prefix_tags"):
            last_symbols += DATA_SOURCE_TAGS
        pairs, langs = split_pairs(options.get("lang_pairs") or ()), _listed(options.get("langs"))
        if not langs and not options.get("lang_dict"):
            langs = tuple(sorted({lang for pair in pairs for lang in pair}))
        kinds = _listed(options.get("langtoks_specs") or "main")
        replacing = bool(options.get("lang_tok_replacing_bos_eos") and (encoder or decoder))
        return cls(encoder, decoder, replacing, style, kinds, last_symbols, pairs, langs)

    def tag(self, lang: str, kind: str | None) -> str:
        return get_lang_tok(lang, self.style, kind or "main")

    def missing_from(self, symbols: Sequence[str]) -> list[str]:
        """What the task appends to a dictionary file with these symbols, in order."""
        wanted = [self.tag(lang, kind) for kind in self.kinds for lang in self.langs]
        present = set(symbols)
        return [symbol for symbol in dict.fromkeys([*wanted, *self.last_symbols]) if symbol not in present]

    @property
    def templates(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Those of `Framing`, for the source and for the target."""
        slot = SOURCE if self.encoder and self.encoder.startswith("src") else TARGET
        source: tuple[str, ...] = (TEXT, "</s>")
        target: tuple[str, ...] = ("</s>",)
        if self.encoder:
            source = (TEXT, slot) if self.replacing else (slot, TEXT, "</s>")
        if self.decoder:
            target = (TARGET,) if self.replacing else ("</s>", TARGET)
        return source, target

    @property
    def flags(self) -> str:
        """The flags that decide what is added to a sentence, in one spelling."""
        if self.encoder in (None, "src", "tgt") and self.decoder in (None, "tgt"):
            given = {f"--encoder-langtok {self.encoder}": bool(self.encoder), "--decoder-langtok": bool(self.decoder)}
        else:
            langtoks = {"main": (self.encoder, self.decoder)}
            given = {f'--langtoks "{langtoks}"': True}
        given["--lang-tok-replacing-bos-eos"] = self.replacing
        given[f"--lang-tok-style {self.style}"] = self.style != "multilingual"
        given[f"--langtoks-specs {','.join(self.kinds)}"] = self.kinds != ("main",)
        given["--add-data-source-prefix-tags"] = DATA_SOURCE_TAGS[0] in self.last_symbols
        return " ".join(flag for flag, is_given in given.items() if is_given)


def refuse_multilingual(options: Mapping[str, Any], name: str) -> None:
    """For whatever adds no tags. Many languages into one, untagged, pass."""
    task, pairs = task_name(options), _listed(options.get("lang_pairs"))
    reasons = ["--" + option.replace("_", "-") for option in _TAG_OPTIONS if options.get(option)]
    if not reasons and any((options.get("langtoks") or {}).get("main", ())):
        reasons.append("--langtoks")
    if len({target for _, target in split_pairs(pairs)}) > 1:
        reasons.append(f"--lang-pairs {','.join(pairs[:4])}{',...' if pairs[4:] else ''}")
    if task in _TAGGING_TASKS:
        reasons.append(f"--task {task}")
    if not reasons:
        return
    if task in TASKS:
        cure = f"use --task {OUR_TASK}"
    else:
        cure = f"we follow only the tags of --task {' and '.join(TASKS)}, so run it in fairseq with --task {task}"
    raise InputError(f"{name} is multilingual (trained with {', '.join(reasons)}); {cure}")
