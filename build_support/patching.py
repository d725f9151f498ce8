"""Applies unified diffs exactly, with no offset and no fuzz, and without needing `patch` or `git`."""

import re
from collections.abc import Iterator
from pathlib import Path

_FILE_HEADER = re.compile(r"^--- (?:a/.+|/dev/null)\n\+\+\+ b/(.+)\n", re.MULTILINE)
_HUNK_HEADER = re.compile(r"^@@ -(\d+)(?:,\d+)? \+\d+(?:,\d+)? @@.*\n", re.MULTILINE)


class PatchError(Exception):
    """A patch does not fit the files that it names."""


def apply_patch(patch: Path, root: Path) -> None:
    """Edits the files under `root`, all or none. The text before the first file header is the patch's reason."""
    edited = {}
    for name, hunks in _sections(_FILE_HEADER, patch.read_text(encoding="utf-8")):
        path = root / name
        lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
        # From the last hunk to the first, so that the line numbers of those still to come hold.
        for first_line, hunk in reversed(list(_sections(_HUNK_HEADER, hunks))):
            old, new = _side(hunk, "-"), _side(hunk, "+")
            start = max(int(first_line) - 1, 0)
            if lines[start : start + len(old)] != old or (lines and not old):
                raise PatchError(f"{patch.name} does not apply to {name} at line {first_line}")
            lines[start : start + len(old)] = new
        edited[path] = "".join(lines)
    if not edited:
        raise PatchError(f"{patch.name} changes no file")
    for path, text in edited.items():
        path.write_text(text, encoding="utf-8")


def _sections(header: re.Pattern[str], text: str) -> Iterator[tuple[str, str]]:
    """Yields what each header captures, and the text up to the next one."""
    parts = header.split(text)
    return zip(parts[1::2], parts[2::2], strict=True)


def _side(hunk: str, sign: str) -> list[str]:
    # An editor may have stripped the space that marks a blank line of context.
    return [line[1:] or "\n" for line in hunk.splitlines(keepends=True) if line[0] in (sign, " ", "\n")]
