"""verify FILE ALGORITHM:DIGEST exits with 0 if the file has that checksum."""

import hashlib
from collections.abc import Sequence


def matches(path: str, checksum: str) -> bool:
    algorithm, expected = checksum.split(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest() == expected


def main(argv: Sequence[str]) -> int:
    return 0 if matches(*argv) else 1
