"""fairseq's `translation_multi_simple_epoch`, with our search and our training flags."""

import argparse
import logging
from collections.abc import Mapping
from typing import Any

from fairseq.data import Dictionary
from fairseq.dataclass.utils import _set_legacy_defaults, gen_parser_from_dataclass
from fairseq.tasks import register_task
from fairseq.tasks.translation_multi_simple_epoch import TranslationMultiSimpleEpochTask

from aan_plugin.errors import InputError
from aan_plugin.formats import identity
from aan_plugin.plugin.compat import multilingual
from aan_plugin.plugin.compat.multilingual import Tagging
from aan_plugin.plugin.tasks.base import COMPILED_LENGTH_MULTIPLE, AANTask, AANTaskConfig

logger = logging.getLogger(__name__)


@register_task(multilingual.OUR_TASK)
class AANMultilingualTask(AANTask, TranslationMultiSimpleEpochTask):
    """Translates with the AAN engine, and refuses a checkpoint that was trained with other tags or dictionaries."""

    @staticmethod
    def add_args(parser: argparse.ArgumentParser) -> None:
        TranslationMultiSimpleEpochTask.add_args(parser)
        gen_parser_from_dataclass(parser, AANTaskConfig())
        parser.add_argument(
            "--add-data-source-prefix-tags",
            action="store_true",
            default=False,
            help="append to the dictionary the three tags for kinds of training data that NLLB's checkpoints have",
        )

    @classmethod
    def load_dictionary(cls, filename: str) -> Dictionary:
        words = super().load_dictionary(filename)
        words.size_without_tags = len(words)  # the task goes on to append those that the file lacks
        return words

    def __init__(self, args: argparse.Namespace, langs: list[str], dicts: dict[str, Any], training: bool) -> None:
        _set_legacy_defaults(args, type(self))  # from_pretrained passes a checkpoint's options, which may lack ours
        if args.add_data_source_prefix_tags:
            for words in dicts.values():
                for tag in multilingual.DATA_SOURCE_TAGS:
                    words.add_symbol(tag)
        super().__init__(args, langs, dicts, training)
        # Taken now: fairseq-generate adds words to the target dictionary as it goes.
        self._digests = identity.digests(self.source_dictionary.symbols, self.target_dictionary.symbols)

    def state_dict(self) -> dict[str, Any]:
        return {identity.MULTILINGUAL_KEY: {"langs": list(self.langs), **self._digests}}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        stored = state_dict.get(identity.MULTILINGUAL_KEY)
        if stored and any(stored[side] != digest for side, digest in self._digests.items()):
            raise InputError(
                "the dictionary and its language tags are not those that the checkpoint was trained with; use the "
                f"training run's dictionary and flags for tags, and --langs {','.join(stored['langs'])}"
            )

    def check_training_options(self, options: Mapping[str, Any]) -> None:
        """fairseq takes the tags from the command line alone, and writes nonsense if they are not the checkpoint's."""
        if multilingual.task_name(options) not in multilingual.TASKS:
            multilingual.refuse_multilingual(options, "the checkpoint")
            return
        trained, asked = Tagging.of(options), Tagging.of(vars(self.args))
        if trained.flags != asked.flags:
            raise InputError(
                f"the checkpoint was trained with {trained.flags or 'no flags for language tags'}, "
                f"but this command has {asked.flags or 'none'}; pass the same"
            )
        for words in (self.source_dictionary, self.target_dictionary):
            in_file, appended = words.symbols[: words.size_without_tags], words.symbols[words.size_without_tags :]
            if trained.langs and trained.missing_from(in_file) != appended:
                raise InputError(
                    "the language tags would not have the ids that they had in training; "
                    f"pass --langs {','.join(trained.langs)}"
                )
        if not self.training and self.args.target_lang not in {target for _, target in trained.pairs}:
            logger.warning("the checkpoint was not trained to write %s", self.args.target_lang)

    def load_dataset(self, split: str, *args: Any, **options: Any) -> None:
        super().load_dataset(split, *args, **options)
        if self.args.aan_compile:
            for direction in self.datasets[split].datasets:
                pairs = getattr(direction, "dataset", direction)  # --lang-tok-replacing-bos-eos wraps them
                pairs.pad_to_multiple = COMPILED_LENGTH_MULTIPLE
