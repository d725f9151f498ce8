"""A checkpoint's languages: its directions, its dictionaries, and the tags that go around each sentence."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from aan_plugin.errors import InputError, OptionError, with_flags
from aan_plugin.formats import identity
from aan_plugin.formats.checkpoints import Checkpoint, settings
from aan_plugin.plugin.compat import multilingual
from aan_plugin.plugin.compat.multilingual import Pair, Tagging
from aan_plugin.text.directions import Directions
from aan_plugin.text.framing import TARGET, Framing
from aan_plugin.text.lines import read_lines
from aan_plugin.text.vocabulary import SPECIALS, Vocabulary

logger = logging.getLogger(__name__)

_BILINGUAL_TASKS = ("translation", "aan_translation")
_SIDES = ("source", "target")
_MOST_LISTED = 5


@dataclass(frozen=True)
class Given:
    """What the user says, by the flags of `aan export`. ``direction`` is -s and -t."""

    direction: tuple[str | None, str | None] = (None, None)
    fixed_dictionary: str | None = None
    langs: str | None = None
    lang_dict: str | None = None
    lang_pairs: str | None = None


class Languages(NamedTuple):
    """``default`` is the folder's direction, in which a side may be "". ``pairs`` are those that may have datasets."""

    default: Pair
    pairs: Sequence[Pair]
    dictionaries: Sequence[Path]
    vocabularies: Sequence[Vocabulary]
    framing: Framing | None


def find_languages(state: Checkpoint, name: str, data: str, given: Given) -> Languages:
    if multilingual.task_name(settings(state, "task")) in multilingual.TASKS:
        return _Multilingual(state, name, data, given).languages()
    return _bilingual(state, name, data, given)


def _bilingual(state: Checkpoint, name: str, data: str, given: Given) -> Languages:
    options = settings(state, "task")
    multilingual.refuse_multilingual(options, name)
    if given != Given(given.direction):
        raise InputError(
            f"--fixed-dictionary, --langs, --lang-dict and --lang-pairs are for checkpoints of --task "
            f"{' or '.join(multilingual.TASKS)}, which {name} is not"
        )
    if (task := multilingual.task_name(options)) and task not in _BILINGUAL_TASKS:
        logger.warning("%s was trained with --task %s; nothing that it adds to a sentence is added", name, task)
    pair = _only_direction(state, name, data, given.direction)
    paths = [Path(data, f"dict.{lang}.txt") for lang in pair]
    vocabularies = [Vocabulary.load(path) for path in paths]
    identity.check(identity.stored_in(state), identity.identify(*pair, *(v.symbols for v in vocabularies)), data)
    return Languages(pair, [pair], paths, vocabularies, None)


def _only_direction(state: Checkpoint, name: str, data: str, given: tuple[str | None, str | None]) -> Pair:
    task = identity.stored_in(state) or settings(state, "task")
    trained = task.get("source_lang"), task.get("target_lang")
    if all(trained) and given[::-1] == trained and given != trained:
        raise InputError(f"{name} translates {trained[0]} to {trained[1]}, not {given[0]} to {given[1]}")
    # fairseq takes the direction from the file names where its flags leave it out.
    named = {tuple(path.name.split(".")[1].split("-")) for path in Path(data).glob("*.*-*.*.idx")}
    found = named.pop() if len(named) == 1 else (None, None)
    source, target = (a or b or c for a, b, c in zip(given, trained, found, strict=False))
    if not source or not target:
        raise InputError(f"{name} does not record its languages; pass -s and -t")
    return source, target


class _Multilingual:
    """Repeats what fairseq's task did to the dictionaries, and gathers all that stands in the way.

    A tag that the dictionary's file lacks is appended to it, so its id follows from the order of the languages.
    """

    def __init__(self, state: Checkpoint, name: str, data: str, given: Given) -> None:
        self.name, self.data, self.given = name, data, given
        self.options = settings(state, "task")
        self.stored: Mapping[str, Any] = (state.get("task_state") or {}).get(identity.MULTILINGUAL_KEY) or {}
        self.problems: list[str] = []
        trained = Tagging.of(self.options)
        self.tagging = replace(trained, langs=self._langs(trained))
        self.pairs = self._pairs()

    def languages(self) -> Languages:
        paths = [path for side in _SIDES if (path := self._dictionary(side))]
        vocabularies = [self._with_tags(path) for path in paths]
        framing = self._framing()
        default = self._default(framing)
        if not self.problems:
            self._check_tags(framing, paths, vocabularies)
        if self.problems:
            raise InputError("; and ".join(dict.fromkeys(self.problems)))
        return Languages(default, self.pairs, paths, vocabularies, framing)

    def _named_file(self, option: str) -> Path | None:
        """The checkpoint has a path on the machine that trained it. A file of that name in --data goes first."""
        if not (named := self.options.get(option)):
            return None
        places = Path(self.data, Path(named).name), Path(named)
        return next((place for place in places if os.path.isfile(place)), None)

    def _langs(self, trained: Tagging) -> tuple[str, ...]:
        known = tuple(self.stored.get("langs", trained.langs))
        if self.given.langs:
            langs, origin = tuple(self.given.langs.split(",")), "--langs"
        elif file := self.given.lang_dict or (not known and self._named_file("lang_dict")):
            langs, origin = tuple(filter(None, read_lines(file))), str(file)
        else:
            return known
        # A language may have been given another code since, but not another place.
        if moved := [lang for lang in langs if lang in known and langs.index(lang) != known.index(lang)]:
            self.problems.append(
                f"{origin} has {moved[0]} as language {langs.index(moved[0]) + 1}, but {self.name} was trained with it "
                f"as language {known.index(moved[0]) + 1}; leave the list out"
            )
        return langs

    def _pairs(self) -> tuple[Pair, ...]:
        if not (pairs := self.given.lang_pairs):
            if not self.tagging.pairs:
                raise InputError(f"{self.name} does not record its directions; give them with --lang-pairs")
            return self.tagging.pairs
        listed = " ".join(read_lines(pairs)) if os.path.isfile(pairs) else pairs
        words = listed.replace(",", " ").split()
        if not words or any(word.count("-") != 1 for word in words):
            raise InputError(f"--lang-pairs must be directions such as en-de,en-fr, or a file of them, not {pairs!r}")
        return multilingual.split_pairs(words)

    def _dictionary(self, side: str) -> Path | None:
        if self.given.fixed_dictionary:
            return Path(self.given.fixed_dictionary)
        option = f"{side}_dict" if self.options.get(f"{side}_dict") else "fixed_dictionary"
        if found := self._named_file(option):
            return found
        # fairseq holds all the languages of a side to one dictionary.
        names = [f"dict.{lang}.txt" for lang in _languages_of(side, self.tagging.pairs or self.pairs)]
        own = next((path for name in names if (path := Path(self.data, name)).is_file()), None)
        named = self.options.get(option)
        # The named file may have held the tags, in any order. Another will do if that order need not be guessed.
        if own and (not named or self.stored or self._has_tags(Vocabulary.load(own))):
            return own
        wanted = f"{Path(named).name}, which {self.name} was trained with" if named else _some(names, " or ")
        self.problems.append(f"{self.data} has no {wanted}; name the dictionary with --fixed-dictionary")
        return None

    def _has_tags(self, vocabulary: Vocabulary) -> bool:
        langs = {lang for pair in self.pairs for lang in pair}
        return all(self.tagging.tag(lang, kind) in vocabulary for lang in langs for kind in self.tagging.kinds)

    def _with_tags(self, path: Path) -> Vocabulary:
        plain = Vocabulary.load(path)
        if not self.tagging.langs and not self._has_tags(plain):
            self.problems.append(
                f"the ids of the language tags are not known: {self.name} had its list of languages in "
                f"{self.options.get('lang_dict')}; name that file with --lang-dict, or give the list with --langs"
            )
        rows = list(zip(plain.symbols, plain.counts, strict=True))[len(SPECIALS) :]
        return Vocabulary([*rows, *((tag, 1) for tag in self.tagging.missing_from(plain.symbols))])

    def _framing(self) -> Framing:
        """A model that is told its target takes any of its sources with it, as in fairseq."""
        tagging, (source, target) = self.tagging, self.tagging.templates
        is_told_target = TARGET in source + target
        if not is_told_target:
            self._check_targets_follow_from_sources()
        if (
            TARGET in source
            and tagging.decoder
            and tagging.tag("", tagging.encoder) != tagging.tag("", tagging.decoder)
        ):
            self.problems.append(f"the encoder and the decoder have different tags for a target ({tagging.flags})")
        source_tags = {lang: tagging.tag(lang, tagging.encoder) for lang in _languages_of("source", self.pairs)}
        target_kind = tagging.decoder or tagging.encoder
        target_tags = {lang: tagging.tag(lang, target_kind) for lang in _languages_of("target", self.pairs)}
        pairs = self.pairs if self.given.lang_pairs or not is_told_target else ()
        return Framing(source, target, source_tags, target_tags, pairs=pairs)

    def _check_targets_follow_from_sources(self) -> None:
        pairs = {*self.tagging.pairs, *self.pairs}
        targets = Counter(source for source, _ in pairs)
        if torn := sorted(source for source, count in targets.items() if count > 1):
            self.problems.append(
                f"{self.name} has several target languages for {_some(torn)}, but no tag that chooses among them: "
                "it was trained with neither --decoder-langtok nor --encoder-langtok tgt"
            )

    def _default(self, framing: Framing) -> Pair:
        """A side stays open unless the user names it, or it has one language."""
        directions, (source, target) = Directions(framing, ("", "")), self.given.direction
        sources, targets = list(framing.source_tags), list(framing.target_tags)
        try:
            if source and target:
                return directions.choose(source, target)
            return (
                directions.own_source(source) if source else sources[0] if len(sources) == 1 else "",
                directions.own_target(target) if target else targets[0] if len(targets) == 1 else "",
            )
        except OptionError as error:
            self.problems.append(with_flags(str(error), {"source": "-s", "target": "-t"}))
            return "", ""

    def _check_tags(self, framing: Framing, paths: Sequence[Path], vocabularies: Sequence[Vocabulary]) -> None:
        digests = identity.digests(*(vocabulary.symbols for vocabulary in vocabularies))
        for side, path, vocabulary in zip(_SIDES, paths, vocabularies, strict=True):
            key = f"{side}_dictionary"
            if self.stored.get(key, digests[key]) != digests[key]:
                self.problems.append(
                    f"{path} is not the dictionary that {self.name} was trained with (its pieces or their order differ)"
                )
            elif missing := sorted(tag for tag in framing.tags if tag not in vocabulary):
                self.problems.append(f"neither {path} nor the list of languages has {_some(missing)}")


def _languages_of(side: str, pairs: Sequence[Pair]) -> list[str]:
    return list(dict.fromkeys(pair[_SIDES.index(side)] for pair in pairs))


def _some(words: Sequence[str], between: str = ", ") -> str:
    more = f" ({len(words) - _MOST_LISTED} more)" if len(words) > _MOST_LISTED else ""
    return between.join(words[:_MOST_LISTED]) + more
