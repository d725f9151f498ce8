"""The one place where BLEU gets its tokeniser: sacreBLEU chooses it, from a language that we spell its way."""

import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from aan_plugin.errors import InputError
from aan_plugin.text.languages import base_language

if TYPE_CHECKING:
    from sacrebleu.metrics import BLEU

logger = logging.getLogger(__name__)

_WITH_TOKENIZERS = ("zh", "ja", "ko")  # the languages for which sacreBLEU has one of their own
_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")  # for which it has none
_SAMPLED_LINES = 1000


def make_bleu(lang: str | None, references: Iterable[str], tokenize: str | None = None) -> "BLEU":
    """sacreBLEU's BLEU for `lang`, or with the tokeniser named. Nothing is downloaded.

    If the references are Chinese, Japanese or Korean and `lang` does not say so, they are believed.
    """
    from sacrebleu.metrics import BLEU

    target = base_language(lang or "")
    if tokenize is not None:
        _check_tokenizer(tokenize)
    if target not in _WITH_TOKENIZERS:
        scripts = _count_scripts(references)
        if written := _cjk_language(scripts):
            target = written
            logger.warning("the reference looks like %s, and is scored as such; `--lang %s` says so", target, target)
        elif tokenize is None and 2 * sum(scripts[name] for name in _UNSPACED_SCRIPTS) > scripts.total():
            logger.warning("the reference has no spaces between words, so this BLEU means little; use --tokenize char")
    try:
        # `force` stops a warning about tokenised text that names a flag which we do not have.
        return BLEU(trg_lang=target, tokenize=tokenize, force=True)
    except (ImportError, RuntimeError):
        extra = (tokenize or target)[:2]
        if extra not in ("ja", "ko"):
            raise
        problem = f'the tokeniser {extra}-mecab is not installed. Run pip install "sacrebleu[{extra}]"'
        if tokenize or extra != "ko":
            raise InputError(f"{problem}, or choose another, as with --tokenize char") from None
    logger.warning("%s. This BLEU uses 13a, so it is not the usual one for Korean", problem)  # which has spaces
    return BLEU(trg_lang=target, tokenize="13a", force=True)


def _check_tokenizer(name: str) -> None:
    from sacrebleu.metrics import BLEU
    from sacrebleu.tokenizers import tokenizer_spm

    if name not in BLEU.TOKENIZERS:
        raise InputError(f"--tokenize must be one of {', '.join(BLEU.TOKENIZERS)}, not {name!r}")
    if name in tokenizer_spm.SPM_MODELS:
        url = tokenizer_spm.SPM_MODELS[name]["url"]
        path = os.path.join(tokenizer_spm.SACREBLEU_DIR, "models", os.path.basename(url))
        if not os.path.isfile(path):
            raise InputError(f"--tokenize {name} needs a model that aan does not download. Save {url} as {path}")


def _count_scripts(lines: Iterable[str]) -> Counter[str]:
    """The letters of the first lines, by the first word of their Unicode names: LATIN, CJK, HIRAGANA and so on."""
    scripts: Counter[str] = Counter()
    for character, count in Counter("".join(islice(lines, _SAMPLED_LINES))).items():
        if character.isalpha():
            scripts[unicodedata.name(character, "").partition(" ")[0]] += count
    return scripts


def _cjk_language(scripts: Counter[str]) -> str | None:
    """One of these characters says as much as several Latin letters, so a third of all letters is most of the text."""
    kana, hangul = scripts["HIRAGANA"] + scripts["KATAKANA"], scripts["HANGUL"]
    cjk = scripts["CJK"] + kana + hangul
    if 3 * cjk <= scripts.total():
        return None
    if 2 * hangul > cjk:
        return "ko"
    return "ja" if 10 * kana > cjk else "zh"
