"""Whether a fast search may use the model folder's selector, and telling the user when it may not."""

import logging

from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.settings import Settings

logger = logging.getLogger(__name__)


def uses_selector(folder: ModelFolder, settings: Settings) -> bool:
    return settings.fast and not _obstacle(folder, settings)


class SelectorNotice:
    """Gives each reason for going without the selector once."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def check(self, folder: ModelFolder, settings: Settings) -> None:
        if settings.fast and (reason := _obstacle(folder, settings)) and reason not in self._given:
            self._given.add(reason)
            logger.warning("`fast` goes without vocabulary selection: %s", reason)


def _obstacle(folder: ModelFolder, settings: Settings) -> str:
    if settings.search.sampling:
        return "sampling needs the whole layer, and has no beams to drop"
    if settings.shortlist is not None:
        return "the shortlist takes its place"
    if settings.search.no_repeat_ngram_size:
        return "n-gram blocking needs the whole layer"
    if folder.selector is None:
        return f"{folder.path} has no selector; aan export and aan import learn one with --calibrate TEXT"
    source, target = folder.directions.choose(settings.source, settings.target)
    if target != folder.selector.target or (source != folder.selector.source and not folder.framing.any_source):
        learnt = f"{folder.selector.source or 'any language'} to {folder.selector.target}"
        return f"the selector of {folder.path} was learnt for {learnt}, and is used in no other direction"
    return ""
