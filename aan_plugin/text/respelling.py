"""Spells a word with the pieces that a dictionary has, where the subword model makes one that it lacks."""

from collections.abc import Container

_LONGEST_PIECE = 32  # characters


def respell(word: str, known: Container[str], joiner: str = "") -> list[str]:
    """The fewest pieces that leave the fewest characters unknown. Unknown neighbours stay together, as one piece.

    ``joiner`` ends each piece but the last.
    """

    def piece(start: int, end: int) -> str:
        return word[start:end] + (joiner if end < len(word) else "")

    # For each prefix of the word: its unknown characters, its pieces, and where the last of them starts.
    best = [(0, 0, 0)]
    for end in range(1, len(word) + 1):
        unknown, count, _ = best[end - 1]
        choices = [(unknown + 1, count + 1, end - 1)]
        for start in range(max(0, end - _LONGEST_PIECE), end):
            if piece(start, end) in known:
                unknown, count, _ = best[start]
                choices.append((unknown, count + 1, start))
        best.append(min(choices))

    spans: list[tuple[int, int]] = []
    end, after_unknown = len(word), False
    while end:
        start = best[end][2]
        is_unknown = piece(start, end) not in known
        if is_unknown and after_unknown:
            end = spans.pop()[1]
        spans.append((start, end))
        end, after_unknown = start, is_unknown
    return [piece(*span) for span in reversed(spans)]
