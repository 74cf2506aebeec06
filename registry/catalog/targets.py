"""What an MCP URL names: everything, a route or a bundle."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

MODES = ("full", "meta", "code")

_PATH = re.compile(r"/(?:mcp|sse)(?:/bundles/(?P<bundle>[^/]+)|/(?P<route>[^/]+))?/?")


class Target(NamedTuple):
    """What an MCP URL names."""

    kind: Literal["all", "route", "bundle"] = "all"
    name: str = ""
    # From ?mode= or ?meta=, which override a route's own.
    mode: str | None = None

    @classmethod
    @lru_cache(maxsize=4096)
    def at(cls, path: str, mode: str | None = None) -> "Target | None":
        if (match := _PATH.fullmatch(path)) is None:
            return None
        if match["bundle"]:
            return cls("bundle", match["bundle"], mode)
        return cls("route", match["route"], mode) if match["route"] else cls(mode=mode)

    @property
    def scopes(self) -> tuple[str, ...]:
        """The scopes that cover this URL, and no more."""
        return ("route:*", "bundle:*") if self.kind == "all" else (f"{self.kind}:{self.name}",)

    @property
    def path(self) -> str:
        if self.kind == "route":
            return f"/mcp/{self.name}"
        if self.kind == "bundle":
            return f"/mcp/bundles/{self.name}"
        return "/mcp"

    @property
    def route_key(self) -> str:
        return self.name if self.kind == "route" else ""
