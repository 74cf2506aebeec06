"""The vocabulary of MCP Apps: a tool's page, who may call the tool, and what the page may load."""

import base64
from typing import Any, Literal, NamedTuple

from registry.lib.jsontext import JsonObject
from registry.protocol import APP_TYPE, APPS_EXTENSION, as_list, as_object

# The members of a page's `csp`. Each is a list of origins.
DOMAIN_LISTS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")


class InvalidPage(Exception):
    """The message is a clause that says what is wrong with it."""


class Page(NamedTuple):
    html: str
    # The origins in each of DOMAIN_LISTS, as the server states them.
    domains: dict[str, list[str]]
    # Such as "camera".
    permissions: list[str]


def is_host(capabilities: JsonObject) -> bool:
    """Whether a client says that it shows apps."""
    return APPS_EXTENSION in as_object(capabilities.get("extensions"))


def _settings(holder: JsonObject) -> JsonObject:
    return as_object(as_object(holder.get("_meta")).get("ui"))


def stated_page_uri(tool: JsonObject) -> Any:
    """Get `_meta.ui.resourceUri` unchecked, or else the older `_meta["ui/resourceUri"]`."""
    return _settings(tool).get("resourceUri", as_object(tool.get("_meta")).get("ui/resourceUri"))


def page_uri(tool: JsonObject) -> str | None:
    uri = stated_page_uri(tool)
    return uri if isinstance(uri, str) and uri.startswith("ui://") else None


def without_page(tool: JsonObject) -> JsonObject:
    meta = {name: value for name, value in tool["_meta"].items() if name != "ui/resourceUri"}
    settings = {name: value for name, value in _settings(tool).items() if name != "resourceUri"}
    return tool | {"_meta": meta | {"ui": settings}}


def is_visible_to(who: Literal["model", "app"], tool: JsonObject) -> bool:
    visibility = _settings(tool).get("visibility")
    return not isinstance(visibility, list) or who in visibility


def only_for_apps(tool: JsonObject) -> JsonObject:
    settings = _settings(tool) | {"visibility": ["app"]}
    return tool | {"_meta": as_object(tool.get("_meta")) | {"ui": settings}}


def read_page(result: JsonObject, listed: JsonObject | None = None) -> Page:
    """Find the page in the result of resources/read. Raises InvalidPage.

    Its settings may also be in the resource's `listed` definition.
    """
    parts = list(map(as_object, as_list(result.get("contents"))))
    if not parts:
        raise InvalidPage("it has no contents")
    part = next(filter(has_app_type, parts), None)
    if part is None:
        raise InvalidPage(f"its type is {str(parts[0].get('mimeType'))[:100]!r}, not {APP_TYPE!r}")
    settings = _settings(part) or _settings(listed or {})
    policy = as_object(settings.get("csp"))
    domains = {name: list(map(str, as_list(policy.get(name)))) for name in DOMAIN_LISTS}
    return Page(_html_in(part), domains, sorted(as_object(settings.get("permissions"))))


def has_app_type(part: JsonObject) -> bool:
    return str(part.get("mimeType")).replace(" ", "").lower() == APP_TYPE


def _html_in(part: JsonObject) -> str:
    if isinstance(text := part.get("text"), str):
        return text
    try:
        return base64.b64decode(part["blob"]).decode("utf-8-sig")
    except (KeyError, TypeError, ValueError):
        raise InvalidPage("it has no text, and no blob that holds UTF-8 text in base64") from None
