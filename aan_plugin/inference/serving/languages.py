"""The list of languages that clients get."""

from collections.abc import Mapping, Sequence

from aan_plugin.inference.serving.schemas import Language
from aan_plugin.text.languages import language_name

_MOST_PAIRS = 100_000  # about 650 kB. Mastodon reads at most 1 MB


def listed_languages(targets: Mapping[str, Sequence[str]]) -> dict[str, Language]:
    """By code. Where the pairs are too many, those in which neither language has a two-letter code are left out."""
    if sum(map(len, targets.values())) > _MOST_PAIRS:
        common = {code for code in targets if len(code.partition("-")[0]) == 2}
        targets = {
            source: [target for target in targets[source] if source in common or target in common] for source in targets
        }
    return {code: Language(code=code, name=language_name(code), targets=list(targets[code])) for code in targets}
