"""The errors that bad input raises."""

import re
from collections.abc import Mapping


class InputError(ValueError):
    """A fault in what the user gave us. The message names the file, line or flag, and the cure where there is one."""


class OptionError(InputError):
    """A fault that Python callers and commands share. The message names each parameter in backticks: `max_len_b`."""


def with_flags(message: str, other_flags: Mapping[str, str] | None = None) -> str:
    """The message for a command's user, who knows the parameter `max_len_b` as --max-len-b.

    ``other_flags`` has the parameters whose flags are not spelt like them.
    """

    def flag(found: re.Match[str]) -> str:
        return (other_flags or {}).get(found[1], "--" + found[1].replace("_", "-"))

    return re.sub(r"`([a-z_]+)`", flag, message)
