"""The decoding options as flags, for every command that translates."""

import argparse
from dataclasses import replace
from typing import Any

from aan_plugin.errors import with_flags
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.options import OPTIONS, Option
from aan_plugin.inference.settings import Settings

_NOTES = {"search": "The model folder's own settings come before these defaults."}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for title in dict.fromkeys(option.group for option in OPTIONS.values()):
        group = parser.add_argument_group(title, _NOTES.get(title))
        for option in OPTIONS.values():
            if option.group == title:
                flags = sorted([option.flag, *option.aliases], key=len)
                text = with_flags(option.help).replace("%", "%%")
                group.add_argument(*flags, dest=option.name, default=option.default, help=text, **_parsing(option))


def _parsing(option: Option) -> dict[str, Any]:
    if option.types[0] is bool:
        return {"action": "store_true" if option.default is False else argparse.BooleanOptionalAction}
    return {"type": option.types[0], "choices": option.choices, "metavar": option.metavar}


def settings(args: argparse.Namespace, folder: ModelFolder, nbest: int = 1) -> Settings:
    found = Settings.from_options(folder.defaults, nbest=nbest, **{name: getattr(args, name) for name in OPTIONS})
    return replace(found, split=found.split or folder.split)
