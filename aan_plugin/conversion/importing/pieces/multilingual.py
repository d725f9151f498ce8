"""The framing that M2M-100, NLLB and mBART share: one set of tags names both languages."""

import re

from aan_plugin.conversion.importing.pieces.files import TokeniserFiles
from aan_plugin.conversion.importing.pieces.imported import ImportedSides, ImportedText, tagged_language
from aan_plugin.errors import InputError
from aan_plugin.text.framing import SOURCE, TARGET, TEXT, Framing

TAG_FIRST = (SOURCE, TEXT, "</s>")
TAG_LAST = (TEXT, "</s>", SOURCE)


def tagged(
    files: TokeniserFiles,
    sides: ImportedSides,
    tag: re.Pattern[str],
    source: tuple[str, ...],
    starts_from_tag: bool = False,
) -> ImportedText:
    """The target's tag is forced after the start piece, unless the decoder ``starts_from_tag``."""
    source_tags, target_tags = sides.source.tags(tag), sides.target.tags(tag)
    if not (source_tags and target_tags):
        raise InputError(f"{files.folder}: the tokeniser lists no language that the model has a row for")
    opening = sides.opening("</s>")
    # A model that was tuned for one target has that language's tag in its settings.
    tuned = [lang for piece in opening for lang, piece_of_lang in target_tags.items() if piece == piece_of_lang]
    starts_from_tag = starts_from_tag or opening[0] in target_tags.values()
    target = (TARGET,) if starts_from_tag else (opening[0], TARGET)
    if tuned:  # it writes that language whatever tag it is given
        target_tags = {tuned[-1]: target_tags[tuned[-1]]}
    source_lang = tagged_language(files.setting("src_lang", str), source_tags)
    target_lang = tuned[-1] if tuned else tagged_language(files.setting("tgt_lang", str), target_tags)
    langs = source_lang, target_lang
    return sides.framed(Framing(source, target, source_tags, target_tags, free_prefix=True), langs)
