"""What a model expects around a sentence: language tags, a task's prompt, and how its decoder starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.text.vocabulary import EOS, SPECIALS, Vocabulary

TEXT, SOURCE, TARGET, PROMPT = "{text}", "{source}", "{target}", "{prompt}"


class Frame(NamedTuple):
    """The ids around each sentence of one direction. The decoder starts from ``start``, and must say ``forced``."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = (EOS,)
    start: int = EOS
    forced: tuple[int, ...] = ()

    def wrap(self, ids: Sequence[int]) -> list[int]:
        """The encoder's input. ``ids`` end with EOS, as those of `Vocabulary.encode` do."""
        return [*self.before, *ids[:-1], *self.after]

    def room(self, positions: int) -> int:
        """How many ids a sentence may have, with its EOS, so that it fits that many positions once it is wrapped."""
        return positions - len(self.before) - len(self.after) + 1


@dataclass(frozen=True)
class Framing:
    """Two templates of pieces, and what fills them. The default is fairseq's bilingual way.

    ==========================  ==================================  ====================
    Model                       source                              target
    ==========================  ==================================  ====================
    Marian                      [{target}] {text} </s>              <pad>
    BART                        <s> {text} </s>                     </s> [<s>]
    mBART-25                    {text} </s> {source}                {target}
    mBART-50, M2M-100, NLLB     {source} {text} </s>                </s> {target}
    T5                          {prompt} {text} </s>                <pad>
    MADLAD-400                  {target} {text} </s>                <pad>
    fairseq's multilingual      [{source} or {target}] {text} </s>  </s> [{target}]
    ==========================  ==================================  ====================

    The directions are ``pairs``, or else those of ``prompts``, or else all from a language of ``source_tags`` to one
    of ``target_tags``. A side with no tags has only the model folder's language.

    Attributes:
        source: the encoder's input. A piece is spelt as in `Vocabulary.symbols`.
        target: the decoder's first input, and then the pieces that are forced.
        source_tags, target_tags: each language's piece for {source} and for {target}.
        prompts: by source and then target language, the text for {prompt}. A space parts it from the sentence.
        pairs: the only directions that the model was trained in.
        any_source: whether the model reads any language, without being told which.
        free_prefix: whether a forced piece scores 0, as in transformers, and not its log-probability, as in fairseq.
    """

    source: tuple[str, ...] = (TEXT, "</s>")
    target: tuple[str, ...] = ("</s>",)
    source_tags: Mapping[str, str] = field(default_factory=dict)
    target_tags: Mapping[str, str] = field(default_factory=dict)
    prompts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    pairs: tuple[tuple[str, str], ...] = ()
    any_source: bool = False
    free_prefix: bool = False

    def __post_init__(self) -> None:
        if self.source.count(TEXT) != 1 or not self.target or {TEXT, PROMPT} & set(self.target):
            raise ValueError(f"not a pair of templates: {self.source}, {self.target}")
        for slot, filling in ((SOURCE, self.source_tags), (TARGET, self.target_tags), (PROMPT, self.prompts)):
            if slot in self.source + self.target and not filling:
                raise ValueError(f"nothing fills {slot}")

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Framing":
        tuples = {name: tuple(stored[name]) for name in ("source", "target")}
        return cls(**{**stored, **tuples, "pairs": tuple(map(tuple, stored["pairs"]))})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def tags(self) -> set[str]:
        return {*self.source_tags.values(), *self.target_tags.values()}

    def frame(
        self, langs: tuple[str, str], vocabularies: Sequence[Vocabulary], segment: Callable[[str], list[str]]
    ) -> Frame:
        """For a direction that the model has, in its own codes. ``segment`` cuts a prompt into pieces."""
        source, target = langs

        def ids(template: Sequence[str], vocabulary: Vocabulary) -> tuple[int, ...]:
            found: list[int] = []
            for slot in template:
                if slot == PROMPT:
                    found += vocabulary.encode(segment(self.prompts[source][target].strip()))[:-1]
                elif slot == SOURCE:
                    found.append(_id(self.source_tags[source], vocabulary))
                elif slot == TARGET:
                    found.append(_id(self.target_tags[target], vocabulary))
                else:
                    found.append(_id(slot, vocabulary))
            return tuple(found)

        at = self.source.index(TEXT)
        before, after = ids(self.source[:at], vocabularies[0]), ids(self.source[at + 1 :], vocabularies[0])
        start, *forced = ids(self.target, vocabularies[1])
        return Frame(before, after, start, tuple(forced))


def _id(piece: str, vocabulary: Vocabulary) -> int:
    if piece in SPECIALS:
        return SPECIALS.index(piece)
    try:
        return vocabulary.symbols.index(piece)
    except ValueError:
        raise InputError(f"the model's dictionary lacks its tag {piece}") from None
