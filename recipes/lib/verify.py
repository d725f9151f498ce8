"""verify.py FILE ALGORITHM:DIGEST exits with 0 if the file has that checksum."""

import hashlib
import sys


def matches(path: str, checksum: str) -> bool:
    algorithm, expected = checksum.split(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest() == expected


if __name__ == "__main__":
    sys.exit(not matches(*sys.argv[1:]))
