"""From a file's bytes to its characters: decompression and encodings, a chunk at a time.

Each stage is a generator that yields at least once for every chunk that it takes, even an empty one. So the
reader at the end of the chain regains control whenever a pipe runs dry.
"""

import bz2
import codecs
import lzma
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from typing import Any

from aan_plugin.errors import InputError

CHUNK = 1 << 16

_COMPRESSED: list[tuple[bytes, str, Callable[[], Any]]] = [
    (rb"\x1f\x8b", "gzip", lambda: zlib.decompressobj(wbits=31)),
    (rb"\xfd7zXZ\x00", "xz", lzma.LZMADecompressor),
    (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", "bzip2", bz2.BZ2Decompressor),
]
_NOT_TEXT = [
    (rb"PK\x03\x04", "a zip archive or an office document"),
    (rb"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (rb"%PDF-\d", "a PDF document"),
    (rb"(?s).{257}ustar[\0 ]+0*\0", "a tar archive"),
]
_BOMS = [  # UTF-32 first: its little-endian mark starts like UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
]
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


def decompress(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Unpack gzip, xz or bzip2, known by content and not by name; pass anything else through."""
    head = yield from _head(chunks, b"")
    chunks = chain([head], chunks)
    found = [(name, start) for magic, name, start in _COMPRESSED if re.match(magic, head)]
    if not found:
        yield from chunks
        return
    name, start = found[0]
    member = None  # a file may be several compressed members, end to end, with zeros between them
    for data in chunks:
        yield b""
        while data := data if member else data.lstrip(b"\0"):
            member = member or start()
            try:
                while len(block := member.decompress(data, CHUNK)) == CHUNK and not member.eof:
                    yield block
                    data = getattr(member, "unconsumed_tail", b"")  # only zlib hands back its unread input
            except (zlib.error, lzma.LZMAError, OSError) as error:
                raise UnreadableError(f"the {name} data is damaged ({error})") from None
            yield block
            data, member = (member.unused_data, None) if member.eof else (b"", member)
    if member:
        raise UnreadableError(f"the {name} data ends early; the file is cut short")


def decode(chunks: Iterator[bytes], encoding: str | None) -> Iterator[str]:
    """Decode by the byte-order mark if there is one, else as `encoding`, else as UTF-8 or evident UTF-16 or 32."""
    head = yield from _head(chunks, "")
    for magic, kind in _NOT_TEXT:
        if re.match(magic, head):
            raise UnreadableError(f"this is {kind}; give plain text, or gzip or xz of plain text")
    marked = next((name for bom, name in _BOMS if head.startswith(bom)), None)
    if not marked and encoding in ("utf-16", "utf-32"):
        encoding = _wide_encoding(head) or f"{encoding}-le"
    name = marked or encoding or _wide_encoding(head) or "utf-8"
    decoder = codecs.getincrementaldecoder(name)()
    for chunk in chain([head], chunks, [None]):
        state = decoder.getstate()
        try:
            text = decoder.decode(chunk or b"", final=chunk is None)
        except UnicodeDecodeError as error:
            # The lines before the fault are good, and counting them tells where it is.
            decoder.setstate((b"", state[1]))
            yield decoder.decode(error.object[: error.start])
            cure = "the file is damaged, or joins two encodings" if marked else "name its encoding with --encoding"
            hint = "" if marked or encoding else " (for instance --encoding cp1252 or --encoding latin-1)"
            raise UnreadableError(f"byte 0x{error.object[error.start]:02x} is not valid {name}; {cure}{hint}") from None
        yield text.translate(_WINDOWS) if name == "iso8859-1" else text


def _head(chunks: Iterator[bytes], nothing: Any) -> Generator[Any, None, bytes]:
    """Gather enough bytes to know the format by, but never wait beyond the first line's end."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= 64 or b"\n" in head:
            break
        yield nothing
    return head


def _wide_encoding(head: bytes) -> str | None:
    """Recognise UTF-16 or UTF-32 without a mark. Read as UTF-8, they would often pass, as garbage."""
    if head.count(0) < 2:
        return None
    breaks = head.count(b" ") + head.count(b"\n")
    for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        try:
            text = codecs.getincrementaldecoder(name)().decode(head)
        except UnicodeDecodeError:
            continue
        # In the right reading, the zeros are the high bytes of Latin letters, or at least of the spaces.
        latin = len(text.encode("latin-1", "ignore"))
        if text and "\0" not in text and (2 * latin > len(text) or 2 * (text.count(" ") + text.count("\n")) > breaks):
            return name
    return None
