"""The error that bad input raises."""


class InputError(ValueError):
    """A fault in what the user gave us. The message names the file, line or flag, and the cure where there is one."""
