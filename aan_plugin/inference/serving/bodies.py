"""Reads a request's fields from a JSON, urlencoded or multipart body, within limits of size and time."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from aan_plugin.errors import InputError

JSON, URLENCODED, MULTIPART = MEDIA_TYPES = (
    "application/json",
    "application/x-www-form-urlencoded",
    "multipart/form-data",
)
BODY_SECONDS = 30  # so that a stalled upload cannot hold memory, or a shutdown, for ever


class Upload(NamedTuple):
    """The part `file` of a multipart body."""

    name: str
    content: bytes


async def read_body(request: Request, hold: Callable[[int], None]) -> bytes:
    """``hold`` is told the body's size as soon as it is known, and whenever it grows. It raises if there is no room."""
    hold(int(request.headers.get("content-length", 0)))
    try:
        return await asyncio.wait_for(_read_chunks(request, hold), BODY_SECONDS)
    except asyncio.TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None


async def _read_chunks(request: Request, hold: Callable[[int], None]) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            hold(len(body) + len(chunk))
            body += chunk
        return bytes(body)
    finally:
        body.clear()  # an error's traceback would keep it


def parse_fields(query: bytes, body: bytes, content_type: str) -> dict[str, Any]:
    """The fields of the query string and the body. In a form, a repeated field is a list."""
    try:
        return _urlencoded(query) | _parse(body, content_type)
    except UnicodeDecodeError as error:
        raise InputError(f"the request is not UTF-8: {error.reason}") from None


def _parse(body: bytes, content_type: str) -> dict[str, Any]:
    if not body:
        return {}
    name, parameters = parse_options_header(content_type)
    media_type = name.decode("latin-1").lower()
    if media_type == JSON:
        return _json(body.decode("utf-8-sig"))
    if media_type == URLENCODED:
        # `curl -d` calls any body a form.
        return _json(body.decode()) if body.startswith(b"{") else _urlencoded(body)
    if media_type == MULTIPART:
        return _multipart(body, parameters.get(b"boundary"))
    raise InputError(f"Content-Type must be one of {', '.join(MEDIA_TYPES)}, not {media_type!r}")


def _json(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"invalid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InputError("the JSON body must be an object")
    return fields


def _urlencoded(body: bytes) -> dict[str, Any]:
    return _gathered(parse_qsl(body.decode(), keep_blank_values=True, errors="strict")) if body else {}


def _multipart(body: bytes, boundary: bytes | None) -> dict[str, Any]:
    """Starlette's own reader would take bytes that are not UTF-8 for Latin-1, and a cut body for a whole one."""
    parts: list[tuple[bytes | None, bytes | Upload | None]] = []
    ended: list[bool] = []

    def on_field(field: Field) -> None:
        parts.append((field.field_name, field.value))

    def on_file(file: File) -> None:
        with file.file_object as content:
            content.seek(0)
            data, name = content.read(), (file.file_name or b"").decode()
            parts.append((file.field_name, Upload(name, data) if file.field_name == b"file" else data))

    try:
        FormParser(MULTIPART, on_field, on_file, lambda: ended.append(True), boundary).write(body)
    except FormParserError as error:
        raise InputError(f"invalid multipart body: {error}") from None
    if not ended:
        raise InputError("invalid multipart body: it lacks its closing boundary")
    return _gathered(
        ((name or b"").decode(), value if isinstance(value, Upload) else (value or b"").decode())
        for name, value in parts
    )


def _gathered(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    lists = defaultdict(list)
    for name, value in pairs:
        lists[name].append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}
