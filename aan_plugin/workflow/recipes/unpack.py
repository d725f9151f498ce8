"""unpack FORM LANG PREFIX MEMBER ARCHIVE... writes one side of a corpus. corpora/corpora.txt explains the words."""

import fnmatch
import gzip
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file

# The separator and the number of fields. The last field is English, and the one before it the other language.
_COLUMNS = {"bars": (b"|||", 2), "czeng": (b"\t", 4)}


def members(archive: str, pattern: str) -> Iterator[tuple[str, IO[bytes]]]:
    if pattern == "-":
        with open(archive, "rb") as file:
            yield archive, file
    elif archive.endswith(".zip"):
        with zipfile.ZipFile(archive) as zipped:
            yield from ((name, zipped.open(name)) for name in fnmatch.filter(zipped.namelist(), pattern))
    else:
        with tarfile.open(archive) as tar:
            for entry in tar:
                if fnmatch.fnmatchcase(entry.name.removeprefix("./"), pattern) and (content := tar.extractfile(entry)):
                    yield entry.name, content
                    if not any(wildcard in pattern for wildcard in "*?["):
                        return


def side(line: bytes, form: str, lang: str) -> bytes:
    """A line with the wrong number of fields is blank on both sides, so `aan prepare` drops it and counts it."""
    if form not in _COLUMNS:
        return line
    separator, count = _COLUMNS[form]
    fields = line.split(separator)
    return fields[-1 if lang == "en" else -2] if len(fields) == count else b""


def unpack(form: str, lang: str, prefix: str, member: str, *archives: str) -> None:
    found = False
    with atomic_file(f"{prefix}.{lang}{'.sgm' * (form == 'sgm')}") as out:
        for archive in archives:
            for name, file in members(archive, member):
                found = True
                lines: Any = gzip.GzipFile(fileobj=file) if name.endswith(".gz") else file
                out.writelines(side(line.removesuffix(b"\n"), form, lang) + b"\n" for line in lines)
        if not found:
            raise InputError(f"it has no {member}")


def main(argv: Sequence[str]) -> None:
    try:
        unpack(*argv)
    except (InputError, OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot unpack {', '.join(argv[4:])}: {error}") from None
