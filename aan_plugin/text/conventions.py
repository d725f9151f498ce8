"""What was done to a model's training text before it was cut into pieces, told from how often each piece occurs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from aan_plugin.text.spacing import HAN_OR_KANA
from aan_plugin.text.vocabulary import BYTE_PIECE

CASES = ("kept", "lower", "true")
TOKENIZERS = ("none", "moses", "moses-no-escape")

Counts = Mapping[str, int]

_CODE = "[a-z]{2,3}(_[A-Za-z]+)?"
LANGUAGE_TAG = re.compile(rf"▁?(__{_CODE}__|<(2|to_){_CODE}>|>>{_CODE}<<|\[[a-z][a-z]_[A-Z][A-Z]\])")
_MARKUP = re.compile(r"▁?(<.+>|\[.+\]|__.+__|>>.+<<|.*(#AT|AT#).*)")
_NEEDS_ESCAPE = re.compile(r"""['"\[\]<>|]""")
_COMMAS, _STOPS = (",", "，"), (".", "。")

_STRAY_CAPITALS = 0.01  # the share of a lower-cased dictionary that may be placeholders such as NUM
_STRAY_NAMES = 0.001  # the share of its text that may be capitalised words
_COMMON_WORDS, _ENOUGH_SIGHTINGS = 50, 20
_ROOM_FOR_CAPITALS = 2000  # pieces; a smaller dictionary spells even "The" in parts
_OPENERS, _OPENER_SHARE = 3, 0.05  # in cased text, at least 3 of them have a capital 1 time in 20
_LONGEST_MEAN_WORD = 2.5  # characters; Chinese and Japanese words average under 2, and clauses far more


@dataclass(frozen=True)
class Conventions:
    """``case`` is one of CASES, where "true" is truecased. ``tokenizer`` is one of TOKENIZERS.

    ``tidy_spaces`` is for imported models: whether output loses the spaces before stops, commas and English clitics.
    """

    case: str = "kept"
    tokenizer: str = "none"
    tidy_spaces: bool = False

    def __post_init__(self) -> None:
        if self.case not in CASES or self.tokenizer not in TOKENIZERS:
            raise ValueError(f"unknown text conventions: {self.case}, {self.tokenizer}")

    @classmethod
    def infer(cls, counts: Counts, is_bpe: bool, openings: Counts | None = None) -> "Conventions":
        """Without evidence, the result is what `aan prepare` does.

        ``counts`` are as from `Vocabulary.usage`. ``openings`` count the sentences' first pieces, where they are known.
        """
        counts = ordinary_pieces(counts)
        if _is_lower_cased(counts):
            case = "lower"
        elif _opens_in_lower_case(counts, openings) if openings else _lacks_opening_capitals(counts, is_bpe):
            case = "true"
        else:
            case = "kept"
        is_tokenized = not _has_attached_marks(counts) if is_bpe else _has_detached_marks(counts)
        if not is_tokenized:
            return cls(case, "none")
        return cls(case, "moses-no-escape" if _lacks_escapes(counts) else "moses")

    def describe(self) -> str:
        case = {"kept": "cased", "lower": "lower-cased", "true": "truecased"}[self.case]
        tokens = {"none": "untokenised", "moses": "Moses tokens", "moses-no-escape": "Moses tokens without escapes"}
        return f"{case}, {tokens[self.tokenizer]}"


def ordinary_pieces(counts: Counts) -> dict[str, int]:
    """Without tags, bytes and markers, which say nothing of the text."""
    return {
        piece: count
        for piece, count in counts.items()
        if piece.isalpha() or not (_MARKUP.fullmatch(piece) or BYTE_PIECE.fullmatch(piece))
    }


def is_word_segmented(counts: Counts, is_bpe: bool) -> bool:
    """Whether Chinese or Japanese text had spaces put between its words."""
    if not _are_real(counts):
        return False
    letters = words = 0
    for piece, count in counts.items():
        found = len(re.findall(HAN_OR_KANA, piece))
        letters += count * found
        is_boundary = (found and not piece.endswith("@@")) if is_bpe else piece == "▁" or (found and piece[0] == "▁")
        words += count if is_boundary else 0
    return 0 < letters < _LONGEST_MEAN_WORD * words


def _are_real(counts: Counts) -> bool:
    """False for a dictionary that was made from a list of pieces, and so counts each once."""
    return any(count > 1 for count in counts.values())


def _is_lower_cased(counts: Counts) -> bool:
    # By title case, since Georgian has capitals that no word starts with.
    small = [count for piece, count in counts.items() if piece.islower() and piece.title() != piece]
    capital = {piece: count for piece, count in counts.items() if piece.lower() != piece}
    names = sum(count for piece, count in capital.items() if not piece.isupper())
    return len(capital) < _STRAY_CAPITALS * len(small) and names < _STRAY_NAMES * sum(small)


def _opens_in_lower_case(counts: Counts, openings: Counts) -> bool:
    """Whether most sentences do. Fragments, which have no full stops, may do so in any corpus."""
    first_letters = [(piece.removeprefix("▁")[:1], count) for piece, count in openings.items()]
    small = sum(count for letter, count in first_letters if letter.title() != letter)
    capital = sum(count for letter, count in first_letters if letter.isupper())
    stops = sum(count for piece, count in counts.items() if piece.endswith((".", "?", "!")))
    sentences = sum(openings.values())  # in a script without case, next to none starts with either kind of letter
    return small > capital and 4 * small > sentences and 2 * stops > sentences


def _lacks_opening_capitals(counts: Counts, is_bpe: bool) -> bool:
    """In cased text, several of the commonest words often open a sentence, and so are common with a capital too."""
    if len(counts) < _ROOM_FOR_CAPITALS:
        return False
    prefix = "" if is_bpe else "▁"
    words = [piece.removeprefix(prefix) for piece in counts if piece.startswith(prefix)]
    small = [word for word in words if len(word) > 2 and word.isalpha() and word.islower() and word.title() != word]
    common = sorted(small, key=lambda word: -counts[prefix + word])[:_COMMON_WORDS]
    if len(common) < _COMMON_WORDS or counts[prefix + common[-1]] < _ENOUGH_SIGHTINGS:
        return False
    openers = sum(counts.get(prefix + word.title(), 0) > _OPENER_SHARE * counts[prefix + word] for word in common)
    return openers < _OPENERS


def _has_attached_marks(counts: Counts) -> bool:
    """Whether BPE pieces such as "house," are common, which no tokeniser allows."""
    marks = _COMMAS + _STOPS if _are_real(counts) else _COMMAS  # "Mr." and its like are rare, but there are many
    attached = sum(count for piece, count in counts.items() if piece.endswith(marks) and piece[-2:-1].isalpha())
    return attached > 0.2 * sum(counts.get(mark, 0) for mark in marks)


def _has_detached_marks(counts: Counts) -> bool:
    """Whether most of sentencepiece's commas and stops follow a space."""
    marks = _COMMAS + _STOPS
    detached = sum(counts.get("▁" + mark, 0) for mark in marks)
    attached = sum(count for piece, count in counts.items() if piece.endswith(marks)) - detached
    return _are_real(counts) and detached > 2 * attached


def _lacks_escapes(counts: Counts) -> bool:
    escaped = sum(count for piece, count in counts.items() if "&" in piece)
    return sum(count for piece, count in counts.items() if _NEEDS_ESCAPE.search(piece)) > escaped
