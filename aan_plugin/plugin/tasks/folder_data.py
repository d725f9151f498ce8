"""The pairs that ``--task aan_folder`` trains on, and their batches."""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.data import Dictionary, LanguagePairDataset
from torch import Tensor

from aan_plugin.engine.spec import PAD
from aan_plugin.engine.top_tokens import TopTokens
from aan_plugin.text.framing import Frame


def text_files(data: str, split: str, langs: tuple[str, str]) -> list[Path]:
    """SPLIT.source and SPLIT.target; or else SPLIT.LANG, as in a data folder of `aan prepare`."""
    by_side, by_lang = ([Path(data, f"{split}.{name}") for name in names] for names in (("source", "target"), langs))
    return by_lang if by_lang[0].exists() and not by_side[0].exists() else by_side


class Sentences:
    """Ids end to end, which take a tenth of the memory that a tensor for each sentence would."""

    def __init__(self) -> None:
        self._ids, self._starts = array("i"), array("q", [0])

    def append(self, ids: list[int]) -> None:
        self._ids.extend(ids)
        self._starts.append(len(self._ids))

    @property
    def ids(self) -> Tensor:
        return torch.frombuffer(self._ids, dtype=torch.int32)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self._starts)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> Tensor:
        return self.ids[self._starts[index] : self._starts[index + 1]].long()


class FramedPairs(LanguagePairDataset):
    """The decoder starts as the frame says, and a forced piece is fed to it but not learnt.

    Attributes:
        predictions: a stored teacher's, for each pair. A batch then has ``top_ids`` and ``top_log_probabilities``,
            with a row for each position that is learnt.
    """

    predictions: Sequence[TopTokens] = ()

    def __init__(
        self, sources: Sentences, targets: Sentences, dictionaries: list[Dictionary], frame: Frame, split: str
    ) -> None:
        super().__init__(sources, sources.sizes, dictionaries[0], targets, targets.sizes, dictionaries[1], False)
        self.frame, self.split = frame, split

    def with_predictions(self, predictions: Sequence[TopTokens]) -> "FramedPairs":
        """The targets become the teacher's own pieces, which their text may not be cut into again."""
        targets = Sentences()
        for each in predictions:
            targets.append(each.tokens.tolist())
        pairs = FramedPairs(self.src, targets, [self.src_dict, self.tgt_dict], self.frame, self.split)
        pairs.predictions = predictions
        return pairs

    def ordered_indices(self) -> np.ndarray:
        """By the target's length first, since padding costs most in the decoder."""
        indices = np.random.permutation(len(self))
        return indices[np.lexsort(self.sizes[indices].T)]

    def collater(self, samples: list[Any], pad_to_length: Any = None) -> dict[str, Any]:
        batch = super().collater(samples, pad_to_length)
        if batch:
            batch["split"] = self.split
            batch["net_input"]["prev_output_tokens"][:, 0] = self.frame.start
            batch["target"][:, : len(self.frame.forced)] = PAD
            batch["ntokens"] -= len(samples) * len(self.frame.forced)
        if batch and self.predictions:
            own, forced = [self.predictions[number] for number in batch["id"].tolist()], len(self.frame.forced)
            batch["top_ids"] = torch.from_numpy(np.concatenate([each.ids[forced:] for each in own])).long()
            scores = np.concatenate([each.log_probabilities[forced:] for each in own])
            batch["top_log_probabilities"] = torch.from_numpy(scores)
        return batch
