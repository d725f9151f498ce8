"""From bytes to characters, in chunks: xopen unpacks, and the standard library tells UTF-8, -16 and -32 apart."""

import bz2
import codecs
import json
import lzma
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from aan_plugin.errors import InputError

CHUNK = 1 << 16

_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_WIDE_SPACE = re.compile(rb"[\n ]\0(?!\0{3})|[^\0]\0{1,3}[\n ]")  # as UTF-16 and UTF-32 write it; it is valid UTF-8 too
_NOT_TEXT = re.compile(rb"(?s)PK\x03\x04|%PDF-\d|.{257}ustar[\0 ]+0*\0")
# Files called Latin-1 hold Windows' quotes and dashes where Latin-1 has unused controls. Browsers read them so too.
_WINDOWS = {byte: bytes([byte]).decode("cp1252", "ignore") for byte in range(0x80, 0xA0)}


class UnreadableError(Exception):
    """The bytes after the text yielded so far cannot be read. The reader adds the file's name and the line."""


def check_encoding(encoding: str | None) -> str | None:
    """The canonical name of a user's `--encoding`."""
    if encoding is None:
        return None
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"--encoding {encoding}: unknown; try utf-8, cp1252, latin-1 or utf-16-le") from None
    return codecs.lookup(encoding).name


def decompress(stream: Any) -> Iterator[bytes]:
    """One chunk for each read. `stream` must have no name, or xopen would trust that over the content."""
    from xopen import xopen

    try:
        with xopen(stream, "rb", threads=0) as unpacked:
            if isinstance(unpacked, lzma.LZMAFile):
                yield from _members(stream, lzma.LZMADecompressor)
            elif isinstance(unpacked, bz2.BZ2File):
                yield from _members(stream, bz2.BZ2Decompressor)
            else:
                yield from iter(partial(unpacked.read1, CHUNK), b"")  # type: ignore[attr-defined]
    except EOFError:
        raise UnreadableError("the compressed data ends early; the file is cut short") from None
    except MemoryError:
        raise
    except Exception as error:  # each of xopen's back ends has its own class
        raise UnreadableError(getattr(error, "strerror", None) or f"the compressed data is damaged ({error})") from None


def _members(stream: Any, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """`LZMAFile` and `BZ2File` take a damaged later member for padding, and would end there without a word."""
    data = b""
    while data := data or stream.read1(CHUNK):
        member = new_decompressor()
        while not member.eof:
            if member.needs_input and not (data := data or stream.read1(CHUNK)):
                raise EOFError
            yield member.decompress(data, CHUNK)
            data = b""
        data = member.unused_data


def decode(chunks: Iterator[bytes], encoding: str | None) -> Iterator[str]:
    """Yields for every chunk, so that the caller regains control. A byte-order mark overrules `encoding`."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= 4096 or b"\n" in head:
            break
        yield ""
    if _NOT_TEXT.match(head):
        raise UnreadableError("this is a tar or zip archive, a PDF or an office document; give plain text")
    name = _encoding_of(head, encoding)
    decoder = codecs.getincrementaldecoder(name)()
    for data in chain([head], chunks, [None]):
        state = decoder.getstate()
        try:
            text = decoder.decode(data or b"", final=data is None)
        except UnicodeDecodeError as error:
            # The lines before the fault are good, and counting them tells where it is.
            decoder.setstate((b"", state[1]))
            yield decoder.decode(error.object[: error.start])
            raise UnreadableError(
                f"byte 0x{error.object[error.start]:02x} is not valid {name}; unless the file is damaged, "
                "save it as UTF-8, or name its encoding (such as cp1252) if the command has --encoding"
            ) from None
        yield text.translate(_WINDOWS) if name == "iso8859-1" else text


def _encoding_of(head: bytes, given: str | None) -> str:
    found = json.detect_encoding(head)
    if found in _MARKED:
        return found.removesuffix("-sig")
    if given in ("utf-16", "utf-32"):  # these two leave the byte order open
        return found if found.startswith(given) else f"{given}-le"
    if not given and found == "utf-8" and _WIDE_SPACE.search(head):
        raise UnreadableError("this seems to be UTF-16 or UTF-32 without a mark; name it, as in --encoding utf-16-le")
    return given or found
