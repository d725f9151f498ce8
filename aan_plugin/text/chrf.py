"""chrF as sacreBLEU gives it by default, summed a sentence at a time.

sacreBLEU's public interface holds a whole corpus's n-grams at once, some 50 kB a line, and returns no counts to add up.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from aan_plugin.text.wmt import Row

_ORDER, _BETA = 6, 2


class ChrfTally:
    def __init__(self) -> None:
        self._counts = np.zeros((_ORDER, 3), np.int64)

    def add(self, hypotheses: Sequence[str], rows: Sequence[Row]) -> None:
        """Each sentence counts with the reference that suits it best."""
        from sacrebleu.metrics.helpers import extract_all_char_ngrams

        for hypothesis, row in zip(hypotheses, rows, strict=True):
            found = extract_all_char_ngrams(hypothesis, _ORDER)
            references = [extract_all_char_ngrams(text, _ORDER) for text in row if text is not None]
            self._counts += max((_counts(found, wanted) for wanted in references), key=_f_score)

    def score(self) -> float:
        return round(_f_score(self._counts.tolist()), 2)


def _counts(hypothesis: list[Counter[str]], reference: list[Counter[str]]) -> list[list[int]]:
    """For each order, the n-grams of the hypothesis, of the reference, and of both."""
    return [
        [found.total() if wanted else 0, wanted.total(), (found & wanted).total()]
        for found, wanted in zip(hypothesis, reference, strict=True)
    ]


def _f_score(counts: list[list[int]]) -> float:
    shares = [(both / found, both / wanted) for found, wanted, both in counts if found and wanted]
    if not any(precision for precision, _ in shares):
        return 0.0
    precision, recall = (sum(column) / len(shares) for column in zip(*shares, strict=True))
    return 100 * ((1 + _BETA**2) * precision * recall / (_BETA**2 * precision + recall))
