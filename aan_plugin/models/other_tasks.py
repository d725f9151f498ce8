"""fairseq's tasks that need another kind of model. Given an AAN, they would crash or train what nobody meant."""

from aan_plugin.errors import InputError

_MULTILINGUAL = "use --task aan_multilingual"

# By class, so that a task which extends one of these is found too.
_NEEDS = {
    "SemisupervisedTranslationTask": ("semisupervised_translation", f"needs a model for each pair; {_MULTILINGUAL}"),
    "MultilingualTranslationTask": ("multilingual_translation", f"needs a model for each pair; {_MULTILINGUAL}"),
    "TranslationFromPretrainedBARTTask": (
        "translation_from_pretrained_bart",
        f"goes on from mBART's decoder self-attention; run aan convert on that checkpoint, and {_MULTILINGUAL}",
    ),
    "TranslationLevenshteinTask": ("translation_lev", "needs a decoder that writes all its positions at once"),
    "SimulTextToTextTask": ("simul_text_to_text", "needs a decoder that starts before the source has ended"),
    "LanguageModelingTask": ("language_modeling", "has no source sentence for an encoder to read"),
    "MaskedLMTask": ("masked_lm", "has no target sentence for a decoder to write"),
}


def refuse_other_task(task: object) -> None:
    for kind in type(task).__mro__:
        if kind.__name__ in _NEEDS:
            name, reason = _NEEDS[kind.__name__]
            raise InputError(f"--task {name} does not take an AAN model: it {reason}")
