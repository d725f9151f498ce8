"""``--task aan_folder``: trains a model folder's student on plain text, which is cut and framed as that model's is."""

import logging
import os
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any, Optional, cast

import torch
from fairseq.data import Dictionary
from fairseq.tasks import register_task
from omegaconf import II
from torch import Tensor, nn

from aan_plugin.engine.spec import PAD
from aan_plugin.errors import InputError, OptionError, with_flags
from aan_plugin.formats import identity
from aan_plugin.formats.checkpoints import load_checkpoint, settings
from aan_plugin.formats.encoding import Encoding
from aan_plugin.formats.folder import DICTIONARIES, ModelFolder
from aan_plugin.formats.predictions import read_predictions, teacher_digest
from aan_plugin.models.pretrained import ARCH, SHAPING_OPTIONS, FolderModel, shaping_flags
from aan_plugin.plugin.tasks.base import AANTask, AANTaskConfig
from aan_plugin.plugin.tasks.folder_bleu import FolderBleu, ValidationText, log_bleu
from aan_plugin.plugin.tasks.folder_data import FramedPairs, Sentences, text_files
from aan_plugin.plugin.training.int8_layers import use_int8
from aan_plugin.text.lines import LineReader, read_lines
from aan_plugin.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

NAME = "aan_folder"
_LAST = "checkpoint_last.pt"


@dataclass
class FolderConfig(AANTaskConfig):
    data: str = field(default="", metadata={"help": "a folder of raw text: SPLIT.source and .target, or .LANG"})
    aan_folder: str = field(default="", metadata={"help": "the model folder to start from"})
    source_lang: Optional[str] = field(  # noqa: UP045  (fairseq cannot read "str | None")
        default=None, metadata={"help": "of a multilingual model; by default, the folder's", "argparse_alias": "-s"}
    )
    target_lang: Optional[str] = field(  # noqa: UP045
        default=None, metadata={"help": "likewise", "argparse_alias": "-t"}
    )
    aan_stored_teacher: str = field(
        default="", metadata={"help": "the model folder whose predictions `aan distil` has put beside the text"}
    )
    aan_int8: bool = field(default=False, metadata={"help": "on a CPU, make the layers' products in int8"})
    eval_bleu: bool = field(default=False, metadata={"help": "translate the validation text, and report its sacreBLEU"})
    eval_bleu_args: str = field(
        default="{}", metadata={"help": "the search, as JSON such as '{\"beam\": 1}'; by default, the folder's"}
    )
    eval_bleu_print_samples: bool = field(default=False, metadata={"help": "log one translation of each batch"})
    valid_subset: str = II("dataset.valid_subset")
    restore_file: str = II("checkpoint.restore_file")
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
        if cfg.aan_int8 and (cfg.fp16 is True or cfg.aan_bf16):
            raise InputError("--aan-int8 goes with neither --fp16 nor --aan-bf16")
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
        if not from_checkpoint:
            self._check_start(cfg)
        self._model = super().build_model(cfg, from_checkpoint)  # `valid_step` may be given a wrapper of it
        if self.cfg.aan_int8 and not from_checkpoint and not use_int8(cast(FolderModel, self._model)):
            logger.warning("the native core cannot run here, so --aan-int8 has no effect")
        return self._model

    def _check_start(self, options: Any) -> None:
        """fairseq does not show the task the checkpoint that it will load: the run's own, or else its start."""
        is_restoring = self.cfg.restore_file != _LAST
        start = self.cfg.restore_file if is_restoring else self.cfg.finetune_from_model
        for name, maker in (("aan_widths", "--keep"), ("aan_rank", "--aan-rank")):
            if getattr(options, name, None) and not start:
                cure = f"with the checkpoint of `aan convert {maker}`"
                raise InputError(f"--{name.replace('_', '-')} needs --finetune-from-model, {cure}")
        if not is_restoring and os.path.isfile(last := os.path.join(self.cfg.save_dir, _LAST)):
            start = last
        if not (start and os.path.isfile(start)):
            return
        state = load_checkpoint(start)
        identity.check_folder(identity.folder_in(state), self.folder, self.encoding.langs)
        for name in SHAPING_OPTIONS:
            if (stored := settings(state, "model").get(name) or None) != (getattr(options, name, None) or None):
                wanted = shaping_flags(name, stored) or ["no", "--" + name.replace("_", "-")]
                raise InputError(f"{start} needs {' '.join(wanted)}")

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
        pairs = self.read_pairs(split)
        self.datasets[split] = pairs = self._with_stored_teacher(pairs) if self.cfg.aan_stored_teacher else pairs
        if split.startswith("train"):
            self.target_pieces = torch.cat([pairs.tgt.ids, torch.tensor([PAD])]).unique()

    def _with_stored_teacher(self, pairs: FramedPairs) -> FramedPairs:
        data, folder = self.cfg.data, self.open_teacher(self.cfg.aan_stored_teacher, "--aan-stored-teacher")
        sources, targets = map(read_lines, text_files(data, pairs.split, self.encoding.langs))
        predictions = read_predictions(data, pairs.split, sources, targets, teacher_digest(folder, self.encoding.langs))
        return pairs.with_predictions(predictions)

    def open_teacher(self, path: str, flag: str) -> ModelFolder:
        """It must read and write the same ids as the student."""
        folder, own = ModelFolder.open(path), self.folder
        is_framed_alike = replace(folder.framing, pairs=()) == replace(own.framing, pairs=())  # a student has one pair
        if not is_framed_alike or any(folder.files[name] != own.files[name] for name in DICTIONARIES):
            raise InputError(f"{flag} {path} has other dictionaries, tags or prompts than {own.path}")
        return folder

    def read_pairs(self, split: str) -> FramedPairs:
        paths = text_files(self.cfg.data, split, self.encoding.langs)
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


def _dictionary(vocabulary: Vocabulary) -> Dictionary:
    words = Dictionary()
    for symbol in vocabulary.symbols[len(words) :]:
        words.add_symbol(symbol, overwrite=True)
    return words
