"""T5, Flan-T5 and MADLAD-400: sentencepiece's own ids. A task's prompt or a tag tells the model what to do."""

import re

from aan_plugin.conversion.importing.pieces.files import TokeniserFiles
from aan_plugin.conversion.importing.pieces.imported import ImportedSides, ImportedText, the_only
from aan_plugin.conversion.importing.pieces.tables import JSON, Table, either_table, extended
from aan_plugin.text.framing import PROMPT, TARGET, TEXT, Framing

_TAG = re.compile(r"<2([a-z]{2,3}(?:[_-]\w+)*)>")
_TASK = re.compile(r"translation_(\w+?)_to_(\w+)")
_EXTRA_IDS = 100


def read(files: TokeniserFiles) -> ImportedText:
    def with_extra_ids(table: Table) -> Table:
        count = files.setting("extra_ids", int)
        if count is not None and count > max(files.sizes[0], _EXTRA_IDS):
            raise files.damaged("tokenizer_config.json", f"extra_ids is {count}, more than the model has pieces")
        numbers = range(_EXTRA_IDS if count is None else count)
        return extended(table, (f"<extra_id_{number}>" for number in reversed(numbers)))

    table = either_table(files, "spiece.model", with_extra_ids, _TAG)
    sides = ImportedSides(files, table)
    target = sides.opening("<pad>")
    if tags := sides.source.tags(_TAG):
        source = (*_before_tag(files, set(tags.values())), TARGET, TEXT, "</s>")
        return sides.framed(Framing(source, target, target_tags=tags, any_source=True, free_prefix=True))
    if prompts := _prompts(files):
        framing = Framing((PROMPT, TEXT, "</s>"), target, prompts=prompts, free_prefix=True)
        return sides.framed(framing, (the_only(prompts), the_only(set().union(*prompts.values()))))
    return sides.framed(Framing(target=target, free_prefix=True))


def _before_tag(files: TokeniserFiles, tags: set[str]) -> tuple[str, ...]:
    """sentencepiece starts a line with a space, even before a tag. An added piece is taken out first, and has none."""
    added = {added.piece for added in files.added.values()}
    if files.has(JSON):
        added |= {entry["content"] for entry in files.json(JSON).get("added_tokens") or []}
    return () if tags <= added else ("▁",)


def _prompts(files: TokeniserFiles) -> dict[str, dict[str, str]]:
    prompts: dict[str, dict[str, str]] = {}
    for name, task in (files.model_setting("task_specific_params", dict) or {}).items():
        if (langs := _TASK.fullmatch(name)) and isinstance(task, dict) and isinstance(task.get("prefix"), str):
            prompts.setdefault(langs[1], {})[langs[2]] = task["prefix"].strip()
    return prompts
