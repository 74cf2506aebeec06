"""Reading a setting that lists the origins of web pages."""

import re
from collections.abc import Mapping
from contextlib import suppress

from yarl import URL

from registry.lib.environment import StartError, entries_in

# Any scheme, since browser extensions and desktop apps have origins of their own.
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/?#@\\]+")


def read_origins(env: Mapping[str, str], name: str) -> frozenset[str]:
    """Read the origins, each spelled as a browser spells it in the Origin header."""
    entries = entries_in(env.get(name, ""))
    return frozenset(_normalized(entry, name) for entry in entries)


def _normalized(entry: str, name: str) -> str:
    origin = entry.lower().removesuffix("/")
    if "*" in origin or origin == "null":
        raise StartError(
            f"{name}: {entry!r} would let in pages that you do not know. Name each origin."
        )
    if _ORIGIN.fullmatch(origin):
        with suppress(ValueError):
            return str(URL(origin).origin())
    raise StartError(
        f"{name}: {entry!r} is not an origin. Write a scheme, a host and perhaps a port, "
        "with no path, as in https://app.example.com."
    )
