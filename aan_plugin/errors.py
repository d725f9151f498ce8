"""The errors that bad input raises."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

INSTALL_TOKENIZERS = '`pip install "tokenizers<1"`'

# By the names under which they are imported.
_EVERYTHING = "the translating-only install leaves it out. Run `pip install .` in a clone, without AAN_TRANSLATE_ONLY"
_SERVE = 'it comes with the extra "serve". Repeat the install command with ".[serve]" in place of "."'
_CURES = {
    **dict.fromkeys(("torch", "fairseq", "fairseq_cli", "omegaconf", "sacrebleu", "matplotlib"), _EVERYTHING),
    **dict.fromkeys(("tabulate", "huggingface_hub"), _EVERYTHING),
    "tokenizers": f"the translating-only install leaves it out. Run {INSTALL_TOKENIZERS}",
    **dict.fromkeys(("fastapi", "starlette", "pydantic", "anyio", "uvicorn"), _SERVE),
    **dict.fromkeys(("prometheus_client", "python_multipart"), _SERVE),
}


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


@contextmanager
def explaining_missing_packages() -> Iterator[None]:
    """Turn the failed import of a package that some installs lack into an error that says how to get it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _CURES:
            raise
        raise InputError(f"this needs {package}, which is not installed: {_CURES[package]}") from None
