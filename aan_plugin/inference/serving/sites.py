"""Keeps other sites' web pages from using a server through its user's browser.

Such a page names its site in `Origin`, or in `Host` if it has pointed its own name at this machine.
"""

import re
from collections.abc import Collection
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from aan_plugin.inference.serving.refusals import EarlyResponse

ANY = "*"
_SITE = re.compile(r"(?:[a-z][a-z\d+.-]*://)?(?:\[(?P<ipv6>[\da-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?/?", re.ASCII)


def host_name(site: str) -> str | None:
    """The name in "name", "name:port" or "scheme://name:port", or None if it is none of these."""
    found = _SITE.fullmatch(site.lower())
    return (found["ipv6"] or found["name"].removesuffix(".")) if found else None


class KnownSitesOnly:
    """Middleware that refuses a `Host` or an `Origin` unless it is this machine or one of ``names``."""

    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        self._app, self._names = app, names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, own_address = Headers(scope=scope), scope["server"][0]
        for header in ("Host", "Origin"):
            for site in headers.getlist(header):
                name = host_name(site)
                if name is None or not (name in self._names or name == own_address or _is_loopback(name)):
                    cause = f"the {header} {site[:100]!r} is not allowed; aan serve --allow-host NAME allows a name"
                    return await EarlyResponse({"error": cause}, 403)(scope, receive, send)
        await self._app(scope, receive, send)


def _is_loopback(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
