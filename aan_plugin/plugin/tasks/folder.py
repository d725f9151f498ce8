"""``--task aan_folder``: trains a model folder's student on plain text, which is cut and framed as that model's is."""

import logging
import os
from array import array
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any, Optional

import numpy as np
import torch
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.tasks import register_task
from omegaconf import II
from torch import Tensor, nn

from aan_plugin.engine.spec import PAD
from aan_plugin.errors import InputError, OptionError, with_flags
from aan_plugin.formats import identity
from aan_plugin.formats.checkpoints import load_checkpoint, settings
from aan_plugin.formats.encoding import Encoding
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.models.pretrained import ARCH
from aan_plugin.plugin.tasks.base import AANTask, AANTaskConfig
from aan_plugin.plugin.tasks.folder_bleu import FolderBleu, ValidationText, log_bleu
from aan_plugin.text.framing import Frame
from aan_plugin.text.lines import LineReader
from aan_plugin.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

NAME = "aan_folder"


@dataclass
class FolderConfig(AANTaskConfig):
    data: str = field(default="", metadata={"help": "a folder of raw text: SPLIT.source and SPLIT.target"})
    aan_folder: str = field(default="", metadata={"help": "the model folder to start from"})
    source_lang: Optional[str] = field(  # noqa: UP045  (fairseq cannot read "str | None")
        default=None, metadata={"help": "of a multilingual model; by default, the folder's", "argparse_alias": "-s"}
    )
    target_lang: Optional[str] = field(  # noqa: UP045
        default=None, metadata={"help": "likewise", "argparse_alias": "-t"}
    )
    eval_bleu: bool = field(default=False, metadata={"help": "translate the validation text, and report its sacreBLEU"})
    eval_bleu_args: str = field(
        default="{}", metadata={"help": "the search, as JSON such as '{\"beam\": 1}'; by default, the folder's"}
    )
    eval_bleu_print_samples: bool = field(default=False, metadata={"help": "log one translation of each batch"})
    valid_subset: str = II("dataset.valid_subset")
    finetune_from_model: Optional[str] = II("checkpoint.finetune_from_model")  # noqa: UP045


@register_task(NAME, dataclass=FolderConfig)
class FolderTask(AANTask):
    """
    Attributes:
        target_pieces: PAD and the ids of the training text's translations, in order, once that text is loaded.
    """

    def __init__(self, cfg: FolderConfig) -> None:
        super().__init__(cfg)
        if not cfg.aan_folder:
            raise InputError(f"--task {NAME} needs --aan-folder MODEL")
        self.folder = folder = ModelFolder.open(cfg.aan_folder)
        if cfg.aan_compile:
            raise InputError(f"--aan-compile does not apply to --task {NAME}")
        if cfg.fp16 is True and not folder.spec.fits_fp16:
            raise InputError(f"{folder.path} overflows fp16; train it in bf16 (--aan-bf16) or fp32, without --fp16")
        with folder.reading():
            vocabularies = folder.load_vocabularies()
            codecs = folder.load_codecs(vocabularies)
        try:
            self.encoding = Encoding(folder, vocabularies, codecs, cfg.source_lang, cfg.target_lang)
        except OptionError as error:
            raise InputError(with_flags(str(error), {"source": "-s", "target": "-t"})) from None
        self._dictionaries = [_dictionary(vocabulary) for vocabulary in vocabularies]
        self.target_pieces: Tensor | None = None
        self._validation_texts: dict[str, ValidationText] = {}
        if cfg.eval_bleu:
            self._bleu = FolderBleu(folder, self.encoding, cfg.eval_bleu_args, cfg.eval_bleu_print_samples)

    @property
    def source_dictionary(self) -> Dictionary:
        return self._dictionaries[0]

    @property
    def target_dictionary(self) -> Dictionary:
        return self._dictionaries[1]

    def max_positions(self) -> tuple[int, int]:
        return self.folder.spec.encoder.max_positions, self.folder.spec.decoder.max_positions

    def state_dict(self) -> dict[str, Any]:
        return {identity.FOLDER_KEY: identity.identify_folder(self.folder, self.encoding.langs)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        identity.check_folder(state_dict.get(identity.FOLDER_KEY), self.folder, self.encoding.langs)

    def check_training_options(self, options: Any) -> None:
        """`load_state_dict` checks all that matters."""

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> nn.Module:
        if (getattr(cfg, "arch", None) or cfg._name) != ARCH:
            raise InputError(f"--task {NAME} needs --arch {ARCH}")
        start = self.cfg.finetune_from_model
        widths = getattr(cfg, "aan_widths", None)
        if widths and not start and not from_checkpoint:
            raise InputError("--aan-widths needs --finetune-from-model, with the checkpoint of `aan convert --keep`")
        if start and os.path.isfile(start) and not from_checkpoint:  # fairseq does not show it to the task
            state = load_checkpoint(start)
            identity.check_folder(identity.folder_in(state), self.folder, self.encoding.langs)
            if (stored := settings(state, "model").get("aan_widths")) != widths:
                raise InputError(f"{start} needs " + (f"--aan-widths {stored}" if stored else "no --aan-widths"))
        self._model = super().build_model(cfg, from_checkpoint)  # `valid_step` may be given a wrapper of it
        return self._model

    def valid_step(self, sample: Any, model: nn.Module, criterion: Any) -> Any:
        loss, sample_size, logging_output = super().valid_step(sample, model, criterion)
        if text := self._validation_texts.get(sample["split"]):
            logging_output |= self._bleu.count(self._engines.get(self._model), text, sample["id"].tolist())
        return loss, sample_size, logging_output

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        log_bleu(logging_outputs)

    def build_generator(self, *args: Any, **options: Any) -> Any:
        cure = f"`aan export CHECKPOINT --data {self.folder.path} -o MODEL`, and then `aan translate MODEL`"
        raise InputError(f"--task {NAME} does not decode; run {cure}")

    def load_dataset(self, split: str, **unused: Any) -> None:
        self.datasets[split] = pairs = self.read_pairs(split)
        if split.startswith("train"):
            self.target_pieces = torch.cat([pairs.tgt.ids, torch.tensor([PAD])]).unique()

    def read_pairs(self, split: str) -> "FramedPairs":
        paths = [Path(self.cfg.data, f"{split}.{side}") for side in ("source", "target")]
        encoding, sources, targets = self.encoding, Sentences(), Sentences()
        is_scored = self.cfg.eval_bleu and (not split.startswith("train") or split in self.cfg.valid_subset.split(","))
        lines = []
        with LineReader(paths[0]) as left, LineReader(paths[1]) as right:
            for number, (source, target) in enumerate(zip_longest(left, right), 1):
                if source is None or target is None:
                    short, long = paths if source is None else reversed(paths)
                    raise InputError(f"{short} ends after line {number - 1}, but {long} goes on")
                sources.append(encoding.frame.wrap(encoding.source.encode(source)))
                targets.append([*encoding.frame.forced, *encoding.target.encode(target)])
                if is_scored:
                    lines.append((source, target))
        if not len(sources):
            raise InputError(f"{paths[0]} is empty")
        logger.info("%s: %d pairs, with %d target pieces", split, len(sources), len(targets.ids))
        if is_scored:
            self._validation_texts[split] = ValidationText(lines, encoding.langs[1])
        return FramedPairs(sources, targets, self._dictionaries, encoding.frame, split)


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
    """The decoder starts as the frame says, and a forced piece is fed to it but not learnt."""

    def __init__(
        self, sources: Sentences, targets: Sentences, dictionaries: list[Dictionary], frame: Frame, split: str
    ) -> None:
        super().__init__(sources, sources.sizes, dictionaries[0], targets, targets.sizes, dictionaries[1], False)
        self.frame, self.split = frame, split

    def ordered_indices(self) -> np.ndarray:
        """By the target's length first, since padding costs most in the decoder, which alone runs backwards."""
        indices = np.random.permutation(len(self))
        return indices[np.lexsort(self.sizes[indices].T)]

    def collater(self, samples: list[Any], pad_to_length: Any = None) -> dict[str, Any]:
        batch = super().collater(samples, pad_to_length)
        if batch:
            batch["split"] = self.split
            batch["net_input"]["prev_output_tokens"][:, 0] = self.frame.start
            batch["target"][:, : len(self.frame.forced)] = PAD
            batch["ntokens"] -= len(samples) * len(self.frame.forced)
        return batch


def _dictionary(vocabulary: Vocabulary) -> Dictionary:
    words = Dictionary()
    for symbol in vocabulary.symbols[len(words) :]:
        words.add_symbol(symbol, overwrite=True)
    return words
