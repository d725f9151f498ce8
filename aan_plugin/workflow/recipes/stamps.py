"""A stamp lies beside a command's output, and records the command and the checksums of its inputs.

It is empty from when the command begins until it has succeeded.
"""

import re
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.workflow.recipes.commands import say

_INPUT = re.compile(r"input (.+) (\d+ \d+)")


def checksum(path: Path) -> str:
    """The CRC and the size, as cksum prints them."""
    with open(path, "rb") as file:
        return subprocess.check_output(["cksum"], stdin=file, text=True).strip()


def describe_inputs(paths: Sequence[Path]) -> list[str]:
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is missing; run the earlier stages first")
    return [f"input {path.name} {checksum(path)}" for path in paths]


def stamp_file(stage: str, output: Path) -> Path:
    return output.with_name(f".{stage}.{output.name}.stamp")


def read_lines(path: Path) -> list[str]:
    """A missing file has no lines."""
    return path.read_text("utf-8", "replace").splitlines() if path.is_file() else []


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic_file(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))


def recorded_inputs(stamp: Path) -> list[tuple[str, str]]:
    """The name and checksum of each."""
    return [(found[1], found[2]) for found in map(_INPUT.fullmatch, read_lines(stamp)) if found]


def is_outdated(run: Path, data: Path) -> bool:
    """Has a checkpoint, or the held-out text, changed since the run's scores were made from it?"""
    stamps = [stamp for stage in ("average", "generate", "score") for stamp in run.glob(f".{stage}.*.stamp")]
    return any(
        file.is_file() and checksum(file) != recorded
        for name, recorded in {entry for stamp in stamps for entry in recorded_inputs(stamp)}
        for file in (run / "checkpoints" / name, run / name, run / "model" / name, data / name)
    )


class Stamp:
    def __init__(self, stage: str, outputs: Sequence[Path], description: Sequence[str], inputs: Sequence[Path]) -> None:
        self._stage, self._outputs = stage, outputs
        self._file = stamp_file(stage, outputs[0])
        text = "\n".join([*describe_inputs(inputs), *description])
        self._lines = text.encode(errors="replace").decode().splitlines()  # as they would be read back

    def is_done(self) -> bool:
        return all(map(Path.exists, self._outputs)) and read_lines(self._file) == self._lines

    def clear(self) -> None:
        write_lines(self._file, [])

    def run_unless_done(self, action: Callable[[], None], guards_itself: bool = False) -> None:
        """Outputs that this stage has never begun are refused, unless the action looks at what it finds."""
        title = f"== {self._stage} {self._outputs[0]}"
        if self.is_done():
            say(f"{title}: already done")
            return
        if not guards_itself and not self._file.exists():
            self._refuse_foreign_outputs()
        has_changed = all(map(Path.exists, self._outputs)) and read_lines(self._file)
        say(f"{title}: the settings or inputs have changed" if has_changed else title)
        self.clear()
        action()
        write_lines(self._file, self._lines)

    def _refuse_foreign_outputs(self) -> None:
        for path in self._outputs:
            if path.is_file() or (path.is_dir() and any(path.iterdir())):
                raise InputError(
                    f"the {self._stage} stage would replace {path}, and has no record of writing it; "
                    "move it, or choose another --work"
                )
