"""Recognises a model that writes bracketed trees, and keeps their tokens as they are."""

from dataclasses import replace

from aan_plugin.conversion.exporting.inspecting import ExportedSide
from aan_plugin.formats.folder import Defaults
from aan_plugin.text.conventions import Conventions, Counts

LENGTH_LIMIT = Defaults(max_len_a=8, max_len_b=300)  # a tree has several times the pieces of its sentence

_OPENING, _CLOSING = ("(", "[", "&#91;"), (")", "]", "&#93;")
_PHRASES = ({"(NP", "(VP"}, {"bNP", "bVP"})  # as a treebank opens them, and as recipes/parsing.sh does
_SHARE_OF_WORDS = 0.1
_SHARE_OF_PIECES = 0.03  # for a script without spaces, whose "words" are whole clauses


def are_trees(counts: Counts, is_bpe: bool) -> bool:
    """Whether far more words open a bracket than in any prose. Without real counts, the phrases' labels tell."""
    pieces = {piece.removeprefix("▁") for piece in counts}
    if any(pieces >= phrases for phrases in _PHRASES):
        return True
    words = sum(count for piece, count in counts.items() if (not piece.endswith("@@") if is_bpe else piece[0] == "▁"))
    opened = sum(count for piece, count in counts.items() if piece.removeprefix("▁").startswith(_OPENING))
    closed = sum(count * sum(map(piece.count, _CLOSING)) for piece, count in counts.items())
    are_common = opened > _SHARE_OF_WORDS * words and opened > _SHARE_OF_PIECES * sum(counts.values())
    return are_common and 2 * closed > opened


def sentence_conventions(source: ExportedSide, found: Conventions) -> Conventions:
    """A treebank's tokens look like Moses', which would cut them again: "n't" into "n" and "'t".

    They are the tree's leaves, so they stay as given, unless escapes show that Moses did cut the training text.
    """
    has_escapes = found.tokenizer == "moses" and any("&" in piece for piece in source.counts)
    return found if has_escapes else replace(found, tokenizer="none")


def tree_conventions(found: Conventions) -> Conventions:
    """Detokenising would join "(. .)", and undoing truecasing would respell the first label."""
    return Conventions("lower" if found.case == "lower" else "kept", "none")
