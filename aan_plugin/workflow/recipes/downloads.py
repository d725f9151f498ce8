"""The download stage: from the archives' addresses, or a mirror, to the text in WORK/text."""

import hashlib
import shlex
import subprocess
import sys
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes.commands import STEP, announce, run, say
from aan_plugin.workflow.recipes.corpora import ArchiveRow, archives_matching, corpus_sides
from aan_plugin.workflow.recipes.keep import set_aside
from aan_plugin.workflow.recipes.options import RecipeOptions
from aan_plugin.workflow.recipes.stamps import Stamp

_NO_CHECKSUM = "-"
_CANNOT_RESUME = (33, 36)  # curl's statuses


def download_stage(options: RecipeOptions) -> None:
    text = Path(options.work, "text")
    needed: set[ArchiveRow] = set()
    unpacking = []
    for side in corpus_sides(options):
        rows = archives_matching(options.archives, side.archives)
        needed.update(rows)
        paths = [str(_place_of(options, row)) for row in rows]
        unpacking.append([*STEP, "unpack", side.form, side.lang, str(text / side.name), side.member, *paths])
    archives = sorted(needed)

    def fetch_and_unpack() -> None:
        _ask_for_manual_downloads(options, archives)
        for row in archives:
            _fetch(options, row)
        for command in unpacking:
            run(options, command)

    if options.dry_run:
        fetch_and_unpack()
    else:
        description = [*(row.checksum for row in archives), *(shlex.join(words[len(STEP) :]) for words in unpacking)]
        Stamp("download", [text], description, inputs=[]).run_unless_done(fetch_and_unpack)


def matches(path: Path, checksum: str) -> bool:
    """The checksum is ALGORITHM:DIGEST."""
    if checksum == _NO_CHECKSUM:
        return True
    algorithm, _, expected = checksum.partition(":")
    if algorithm not in hashlib.algorithms_guaranteed:
        raise InputError(f"the checksum {checksum} of {path} should be as in sha256:DIGEST, or {_NO_CHECKSUM}")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest() == expected


def _has_remote_mirror(options: RecipeOptions) -> bool:
    return "://" in options.mirror


def _place_of(options: RecipeOptions, row: ArchiveRow) -> Path:
    """A local mirror is read in place, and may hold a .gz file unpacked."""
    if options.mirror and not _has_remote_mirror(options):
        name = Path(row.file).name
        for candidate in (row.file, name, name.removesuffix(".gz")):
            if (path := Path(options.mirror, candidate)).is_file():
                return path
    return Path(options.downloads, row.file)


def _ask_for_manual_downloads(options: RecipeOptions, archives: list[ArchiveRow]) -> None:
    requests = ""
    for row in archives:
        path = _place_of(options, row)
        if row.how == "manual" and not _has_remote_mirror(options) and (options.dry_run or not path.is_file()):
            requests += f"# get {Path(row.file).name} from {row.address} and put it at {path}\n"
    if requests and not options.dry_run:
        raise InputError(f"some corpora need a manual download:\n{requests.rstrip()}")
    sys.stdout.write(requests)


def _fetch(options: RecipeOptions, row: ArchiveRow) -> None:
    path = _place_of(options, row)
    if _has_remote_mirror(options):
        row = row._replace(how="get", address=f"{options.mirror.removesuffix('/')}/{row.file}")
    if path.name != Path(row.file).name:
        say(f"{path} is unpacked, so it cannot be checked against the checksum of {row.file}")
    elif path != Path(options.downloads, row.file):
        if not options.dry_run and not matches(path, row.checksum):
            raise InputError(f"{path} does not match the checksum {row.checksum}")
    elif row.how == "get" and options.dry_run:
        announce(options, _curl(row, path))
    elif row.how == "get" and not (path.is_file() and matches(path, row.checksum)):
        if options.mirror and not _has_remote_mirror(options):
            raise InputError(f"--mirror {options.mirror} has no {row.file}")
        _download(options, row, path)


def _curl(row: ArchiveRow, path: Path) -> list[str]:
    resuming = ["--retry", "3", "--continue-at", "-"]
    return ["curl", "--fail", "--location", *resuming, "--create-dirs", "--output", f"{path}.partial", row.address]


def _download(options: RecipeOptions, row: ArchiveRow, path: Path) -> None:
    """Goes on from a partial file, and starts afresh once if the result is corrupt."""
    partial = Path(f"{path}.partial")
    mark = Path(f"{path}.aan-download")  # while this exists, the partial file is the recipe's own
    if not mark.exists():
        set_aside(partial)
    path.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    for _ in range(2):
        announce(options, _curl(row, path))
        status = subprocess.call(_curl(row, path))
        if partial.is_file() and (status == 0 or row.checksum != _NO_CHECKSUM) and matches(partial, row.checksum):
            set_aside(path)
            partial.rename(path)
            mark.unlink()
            return
        if status not in (0, *_CANNOT_RESUME):
            raise InputError(f"could not download {row.address}; run again to resume, or use --mirror")
        say(f"{partial} does not match its checksum or cannot be resumed; removing it")
        partial.unlink(missing_ok=True)
    raise InputError(f"{row.address} is corrupt or has changed: it does not match the checksum {row.checksum}")
