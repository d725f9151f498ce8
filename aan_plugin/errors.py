"""The errors that bad input raises."""

import re


class InputError(ValueError):
    """A fault in what the user gave us. The message names the file, line or flag, and the cure where there is one."""


class OptionError(InputError):
    """A fault that Python callers and commands share. The message names each parameter in backticks: `max_len_b`."""


def with_flags(message: str) -> str:
    """The message for a command's user, who knows the parameter `max_len_b` as --max-len-b."""
    return re.sub(r"`([a-z_]+)`", lambda name: "--" + name[1].replace("_", "-"), message)
