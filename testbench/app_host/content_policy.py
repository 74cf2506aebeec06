"""The Content-Security-Policy of an app's frame: what the app declares, and never the portal."""

import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from yarl import URL

# No allow-same-origin, so the origin is opaque: it has no cookies, no storage and no parent.
SANDBOX = "allow-scripts allow-forms"
# The domains travel in the frame's URL, which must stay short.
MAX_DOMAINS = 40

_SOURCE = re.compile(
    r"(?:(?:https?|wss?)://)?"
    r"(?P<host>(?:\*\.)?[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){0,9})"
    r"(?::(?P<port>[0-9]{1,5}|\*))?"
    r"(?:/[a-z0-9._~/@-]{0,100})?",
    re.IGNORECASE | re.ASCII,
)
_LOOPBACK_NAMES = ("localhost", "127.0.0.1")
# A browser treats a source with one of these ports as covering the other too.
_DEFAULT_PORTS = (80, 443)


def is_allowed(source: str, portal_urls: Collection[URL]) -> bool:
    """Whether it is an origin, and not one under which the portal can be reached."""
    match = _SOURCE.fullmatch(source)
    if match is None:
        return False
    return not any(_covers(match["host"].lower(), match["port"], url) for url in portal_urls)


def _covers(host: str, port: str | None, portal: URL) -> bool:
    names = _LOOPBACK_NAMES if portal.host in _LOOPBACK_NAMES else (portal.raw_host or "",)
    if not any(fnmatchcase(name, host) for name in names):
        return False
    if port == "*":
        return True
    ports = _DEFAULT_PORTS if port is None or int(port) in _DEFAULT_PORTS else (int(port),)
    return portal.port in ports


def allowed_domains(
    declared: Mapping[str, Iterable[str]], portal_urls: Collection[URL]
) -> dict[str, list[str]]:
    allowed: dict[str, list[str]] = {}
    room = MAX_DOMAINS
    for name, sources in declared.items():
        allowed[name] = [source for source in sources if is_allowed(source, portal_urls)][:room]
        room -= len(allowed[name])
    return allowed


def policy_of(domains: Mapping[str, list[str]]) -> str:
    """Write the policy. The specification's default has 'self', which here would be the portal."""
    resources = domains["resourceDomains"]
    directives = {
        "sandbox": [SANDBOX],
        "default-src": [],
        "script-src": ["'unsafe-inline'", *resources],
        "style-src": ["'unsafe-inline'", *resources],
        "img-src": ["data:", *resources],
        "media-src": ["data:", *resources],
        "font-src": ["data:", *resources],
        "connect-src": domains["connectDomains"],
        # This also keeps the app's own frame from going anywhere else.
        "frame-src": domains["frameDomains"],
        "base-uri": ["about:", *domains["baseUriDomains"]],
        "form-action": [],
        "frame-ancestors": ["'self'"],
    }
    return "; ".join(
        " ".join([name, *(sources or ["'none'"])]) for name, sources in directives.items()
    )
