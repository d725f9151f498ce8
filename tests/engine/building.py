"""Builds the native core with other compilers and flags than the installed one had."""

import re
from concurrent.futures import ThreadPoolExecutor

from build_support import native
from tests.helpers import ROOT, spawn

INSTRUCTION_SETS = re.findall(r"^  SET\((\w+)\)", (ROOT / native.FOLDER / "core.h").read_text(), re.MULTILINE)


def build_core(folder, *compiler, sources=ROOT / native.FOLDER):
    """Flags in `compiler` come after those of a real build, so they win."""
    command = [compiler[0], *native.FLAGS, "-fPIC", *compiler[1:]]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda source: spawn(*command, "-c", source, cwd=folder), sorted(sources.glob("*.cpp"))))
    spawn(*command, "-shared", *folder.glob("*.o"), "-o", folder / "core.so")
    return folder / "core.so"
