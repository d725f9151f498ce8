"""The random numbers of sampling. Each is a hash of what it is for, so none depends on the order of the work."""

import hashlib
from collections.abc import Sequence

import numpy as np


def mixed_seed(*numbers: int) -> int:
    """A 64-bit seed that is unrelated to that of any other list of numbers."""
    text = " ".join(str(int(number)) for number in numbers)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def uniforms(seeds: Sequence[int], steps: int) -> np.ndarray:
    """Seeds x steps, in fp32, from 0 up to but not 1. A row is the start of its seed's SplitMix64 sequence."""
    counters = np.arange(1, steps + 1, dtype=np.uint64)
    x = np.array(seeds, np.uint64)[:, None] + counters * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return (x >> 40).astype(np.float32) / (1 << 24)
