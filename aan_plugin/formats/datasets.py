"""fairseq's memory-mapped datasets (PREFIX.bin and PREFIX.idx), without fairseq."""

import struct
from pathlib import Path

import numpy as np

from aan_plugin.errors import InputError

RECORD = "prepare.json"
"""What `aan prepare` says of a data folder."""

_MAGIC = b"MMIDIDX\x00\x00"
_HEADER = struct.Struct("<9sQBQ")  # magic, version, dtype code, sentences
_DTYPES = {1: "<u1", 2: "<i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}


def id_dtype(vocabulary: int) -> np.dtype:
    return np.dtype(_DTYPES[8 if vocabulary < 65500 else 4])


def write_index(prefix: str, lengths: np.ndarray, dtype: np.dtype) -> None:
    """Index a PREFIX.bin that holds sentences of these lengths end to end."""
    code = next(code for code, name in _DTYPES.items() if dtype == name)
    offsets = (lengths.cumsum(dtype=np.int64) - lengths) * dtype.itemsize
    with open(f"{prefix}.idx", "wb") as file:
        file.write(_HEADER.pack(_MAGIC, 1, code, len(lengths)))
        file.write(lengths.astype("<i4").tobytes())
        file.write(offsets.astype("<i8").tobytes())


def read_dataset(prefix: str) -> tuple[np.ndarray, np.ndarray]:
    """All the ids end to end, mapped from the file, and each sentence's length."""
    try:
        index = Path(f"{prefix}.idx").read_bytes()
        magic, _, code, count = _HEADER.unpack_from(index)
        lengths = np.frombuffer(index, "<i4", count, _HEADER.size)
        ids = np.memmap(f"{prefix}.bin", _DTYPES[code], "r")
        if magic == _MAGIC and lengths.sum() == len(ids):
            return ids, lengths
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    except (struct.error, KeyError, ValueError):
        pass
    raise InputError(f"{prefix}.idx and .bin are damaged, or not in fairseq's mmap format")
