"""A mixer from outside the package: give this folder to fairseq as --user-dir. docs/mixers.md explains it."""

from . import layer, step  # noqa: F401
