"""Text to pieces and back for the peers, by the original's own tokeniser."""

from typing import Any

from transformers import AutoTokenizer
from transformers.utils import logging

from aan_plugin.errors import InputError
from aan_plugin.text.framing import PROMPT, SOURCE, TARGET, TEXT
from aan_plugin.workflow.bench.subject import Subject

logging.disable_progress_bar()  # for the peers' converters and loaders too


class OriginalTokeniser:
    """The tags and the prompt are those of our model folder, so that every system is asked the same thing.

    The decoder starts from the piece ``start``, and then says the pieces ``forced``.
    """

    def __init__(self, subject: Subject) -> None:
        assert subject.folder and subject.original
        (name, revision), framing, (source, target) = subject.original, subject.folder.framing, subject.langs
        self.tokenizer: Any = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
        ids_of: Any = self.tokenizer.convert_tokens_to_ids
        tags = {SOURCE: framing.source_tags.get(source, ""), TARGET: framing.target_tags.get(target, "")}
        self.start, *self.forced = (tags.get(slot, slot) for slot in framing.target)
        slots = [tags.get(slot, slot) for slot in framing.source if slot != PROMPT]
        text_slot = slots.index(TEXT)
        self._before, self._after = ids_of(slots[:text_slot]), ids_of(slots[text_slot + 1 :])
        self._prompt = framing.prompts[source][target].strip() + " " if PROMPT in framing.source else ""
        self._tags = set(ids_of(list(framing.tags)))

    def sources(self, lines: list[str]) -> list[list[int]]:
        found = self.tokenizer([self._prompt + line for line in lines], add_special_tokens=False, verbose=False)
        return [[*self._before, *ids, *self._after] for ids in found["input_ids"]]

    def targets(self, lines: list[str]) -> list[list[int]]:
        """Without the forced pieces and EOS."""
        if hasattr(self.tokenizer, "tgt_vocab_size"):
            raise InputError("FSMT's tokeniser cannot encode the target language")
        return self.tokenizer(text_target=lines, add_special_tokens=False, verbose=False)["input_ids"]

    def decode(self, outputs: list[list[int]]) -> list[str]:
        """Without special pieces and language tags, as ours is."""
        untagged = [[piece for piece in ids if piece not in self._tags] for ids in outputs]
        return self.tokenizer.batch_decode(untagged, skip_special_tokens=True, clean_up_tokenization_spaces=False)
