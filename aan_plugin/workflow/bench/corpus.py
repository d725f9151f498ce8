"""The user's text for a benchmark."""

from aan_plugin.errors import InputError
from aan_plugin.text.lines import read_lines


def read_text(path: str, reference: str | None, most: int | None = None) -> tuple[list[str], list[str] | None]:
    """The first ``most`` lines that are not blank, and their references."""
    lines, references = read_lines(path), read_lines(reference) if reference else None
    if references is not None and len(references) != len(lines):
        raise InputError(f"{path} has {len(lines)} lines but {reference} has {len(references)}")
    filled = [i for i, line in enumerate(lines) if line][:most]
    if not filled:
        raise InputError(f"{path} has no text")
    return [lines[i] for i in filled], None if references is None else [references[i] for i in filled]
