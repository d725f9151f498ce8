"""Checks a request's API key."""

import hmac
import re
from urllib.parse import unquote_plus

from fastapi import HTTPException, Request

_IN_QUERY = re.compile(rb"(?:^|&)api_key=([^&]+)")


def key_in_head(request: Request) -> str | None:
    """The key in the query string or the header, which come before the body."""
    if in_query := _IN_QUERY.search(request.scope["query_string"]):
        return unquote_plus(in_query[1].decode("latin-1"))
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if token and scheme.lower() == "bearer" else None


def check_key(key: str, given: object) -> None:
    if not given:
        raise HTTPException(403, "This server needs an API key: send it as api_key")
    if not isinstance(given, str) or not hmac.compare_digest(given.encode(errors="surrogatepass"), key.encode()):
        raise HTTPException(403, "Invalid API key")
