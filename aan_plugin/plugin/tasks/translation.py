"""fairseq's translation task, with our search and our training flags."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from aan_plugin.formats import identity
from aan_plugin.plugin.compat.multilingual import refuse_multilingual
from aan_plugin.plugin.tasks.base import COMPILED_LENGTH_MULTIPLE, AANTask, AANTaskConfig


@dataclass
class AANTranslationConfig(AANTaskConfig, TranslationConfig):
    pass


@register_task("aan_translation", dataclass=AANTranslationConfig)
class AANTranslationTask(AANTask, TranslationTask):
    """Translates with the AAN engine, and refuses a checkpoint that was trained on other dictionaries or languages."""

    cfg: AANTranslationConfig

    def __init__(self, cfg: AANTranslationConfig, src_dict: Any, tgt_dict: Any) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        if cfg.aan_compile and cfg.required_seq_len_multiple == 1:
            cfg.required_seq_len_multiple = COMPILED_LENGTH_MULTIPLE
        # Taken now: fairseq-generate adds words to the target dictionary as it goes.
        self.identity = identity.identify(cfg.source_lang, cfg.target_lang, src_dict.symbols, tgt_dict.symbols)

    def state_dict(self) -> dict[str, Any]:
        return {identity.KEY: self.identity}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        identity.check(state_dict.get(identity.KEY), self.identity, self.cfg.data)

    def check_training_options(self, options: Mapping[str, Any]) -> None:
        refuse_multilingual(options, "the checkpoint")
