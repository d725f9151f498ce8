"""Text to pieces and back for the peers, by the original's own tokeniser."""

from typing import Any

from transformers import AutoTokenizer
from transformers.utils import logging

from aan_plugin.errors import InputError
from aan_plugin.workflow.bench.imported.subject import Subject


class TheirText:
    """The tags and the prompt are those of our model folder, so that every system is asked the same thing."""

    def __init__(self, subject: Subject) -> None:
        logging.disable_progress_bar()
        tokenizer: Any = AutoTokenizer.from_pretrained(subject.original, trust_remote_code=False)
        self.tokenizer, self.wrapping = tokenizer, subject.wrapping
        self._tags = set(tokenizer.convert_tokens_to_ids(list(subject.folder.framing.tags)))

    def sources(self, lines: list[str]) -> list[list[int]]:
        before, after = map(self.tokenizer.convert_tokens_to_ids, (self.wrapping.before, self.wrapping.after))
        found = self.tokenizer([self.wrapping.prompt + line for line in lines], add_special_tokens=False, verbose=False)
        return [[*before, *ids, *after] for ids in found["input_ids"]]

    def targets(self, lines: list[str]) -> list[list[int]]:
        """Without the forced pieces and EOS."""
        if hasattr(self.tokenizer, "tgt_vocab_size"):
            raise InputError("FSMT's tokeniser cannot encode the target language")
        return self.tokenizer(text_target=lines, add_special_tokens=False, verbose=False)["input_ids"]

    def decode(self, outputs: list[list[int]]) -> list[str]:
        """Without special pieces and language tags, as ours is."""
        untagged = [[piece for piece in ids if piece not in self._tags] for ids in outputs]
        return self.tokenizer.batch_decode(untagged, skip_special_tokens=True, clean_up_tokenization_spaces=False)
