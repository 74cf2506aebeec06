"""The edge server's environment."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from yarl import URL

from registry.catalog import names
from registry.lib import addresses
from registry.lib.environment import StartError, read_secret
from registry.lib.origins import read_origins

REGISTRY_PATH = "/api/portal/registry"
SHARED_KEY = "TOOL_SERVER_API_KEY"
ALLOWED_ORIGINS = "MCP_EDGE_ALLOWED_ORIGINS"


def _key(env: Mapping[str, str], name: str) -> str:
    key = read_secret(env, name)
    if not (key.isascii() and key.isprintable()):
        raise StartError(f"{name} must be printable ASCII on one line.")
    return key


@dataclass(frozen=True, repr=False)
class EdgeSettings:
    document_url: URL
    portal_key: str
    own_key: str
    refresh_seconds: float
    # By the name of their variable.
    tool_keys: Mapping[str, str]
    allowed_origins: frozenset[str]

    @classmethod
    def read(cls, env: Mapping[str, str]) -> Self:
        variables = {name.removesuffix("_FILE") for name in env if name.startswith(SHARED_KEY)}
        return cls(
            _document_url(env),
            _key(env, "MCP_PORTAL_KEY"),
            _key(env, "MCP_EDGE_KEY"),
            _seconds(env, "MCP_REGISTRY_REFRESH_INTERVAL_SECONDS"),
            {name: _key(env, name) for name in variables},
            read_origins(env, ALLOWED_ORIGINS),
        )

    def key_for(self, bundle_id: str) -> str:
        own = f"{SHARED_KEY}_{re.sub(r'[^A-Z0-9]', '_', bundle_id.upper())}"
        return self.tool_keys.get(own, self.tool_keys.get(SHARED_KEY, ""))


def _document_url(env: Mapping[str, str]) -> URL:
    text = env.get("MCP_PORTAL_REGISTRY_URL", "").strip()
    route_key = env.get("MCP_PORTAL_ROUTE_KEY", "").strip()
    if not text:
        raise StartError("MCP_PORTAL_REGISTRY_URL: Set it to the route document's URL.")
    if problem := addresses.url_problem(text):
        raise StartError(f"MCP_PORTAL_REGISTRY_URL: {problem}")
    if route_key and not names.is_legal(route_key):
        raise StartError(f"MCP_PORTAL_ROUTE_KEY: {names.ID_RULE}")
    url = URL(text)
    path = url.path.rstrip("/") or REGISTRY_PATH
    if path.endswith(REGISTRY_PATH) or (route_key and not path.endswith(f"/{route_key}")):
        if not route_key or f"{REGISTRY_PATH}/" in path:
            raise StartError(
                "MCP_PORTAL_ROUTE_KEY and MCP_PORTAL_REGISTRY_URL must name one route. "
                "Set the route's key in one of them, or the same key in both."
            )
        path += f"/{route_key}"
    return url.with_path(path, keep_query=True)


def _seconds(env: Mapping[str, str], name: str) -> float:
    try:
        seconds = float(env.get(name, "").strip() or 60)
        if 0 < seconds <= 86_400:
            return seconds
    except ValueError:
        pass
    raise StartError(f"{name} must be a number of seconds, above 0 and at most a day.")
