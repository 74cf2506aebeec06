"""The resources at one MCP URL: the URI that each has there, and the bundle that a URI means."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

from mcp.shared.uri_template import UriTemplate

from registry.catalog import uris
from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject


@dataclass(frozen=True)
class Located:
    bundle: PublishedBundle
    # As the upstream knows it.
    uri: str


class UriNaming:
    """Names resources alike for every caller. Of two bundles with one URI, the first keeps it."""

    def __init__(self, bundles: Iterable[PublishedBundle], *, is_original: bool) -> None:
        self.is_original = is_original
        self.clashes: list[str] = []
        self._prefixed: set[tuple[str, str]] = set()
        owners: dict[str, str] = {}
        if not is_original:
            return
        for bundle in bundles:
            unlisted_pages = sorted(bundle.app_uris - bundle.resources.keys())
            for uri in (*bundle.resources, *bundle.templates, *unlisted_pages):
                owner = owners.setdefault(uri, bundle.id)
                if owner != bundle.id:
                    self._prefixed.add((bundle.id, uri))
                    exposed = uris.prefixed(bundle.id, uri)
                    self.clashes.append(
                        f"The URI {uri!r} belongs to {owner}, "
                        f"so {bundle.id}'s is exposed as {exposed!r}."
                    )

    def expose(self, bundle_id: str, uri: str) -> str:
        if self.is_original and (bundle_id, uri) not in self._prefixed:
            return uri
        return uris.prefixed(bundle_id, uri)

    def expose_pages(self, bundle_id: str, holder: JsonObject) -> JsonObject:
        return uris.with_pages_exposed(holder, partial(self.expose, bundle_id))


class Resources:
    """The resources that one caller may use."""

    def __init__(self, bundles: dict[str, PublishedBundle], naming: UriNaming) -> None:
        self._bundles = bundles
        self.naming = naming

    @cached_property
    def listed(self) -> list[JsonObject]:
        return [
            self._exposed(bundle, item.definition, "uri")
            for bundle in self._bundles.values()
            for item in bundle.resources.values()
        ]

    @cached_property
    def templates(self) -> list[JsonObject]:
        return [
            self._exposed(bundle, template, "uriTemplate")
            for bundle in self._bundles.values()
            for template in bundle.templates.values()
        ]

    def find_listed(self, uri: str) -> Located | None:
        """Find a resource, a template or an app's page by the URI under which it is listed here."""
        named = uris.split(uri)
        for bundle in self._bundles.values():
            original = named[1] if named and named[0] == bundle.id else uri
            for candidate in (uri, original):
                is_listed = (
                    candidate in bundle.resources
                    or candidate in bundle.templates
                    or candidate in bundle.app_uris
                )
                if is_listed and self.naming.expose(bundle.id, candidate) == uri:
                    return Located(bundle, candidate)
        return None

    def locate(self, uri: str) -> Located | None:
        """Find the bundle that serves a URI, even one that is not listed. None if it is unclear."""
        if listed := self.find_listed(uri):
            return listed
        serving = [bundle for bundle in self._bundles.values() if bundle.offers("resources")]
        fitting = [bundle for bundle in serving if _fits(bundle, uri)]
        if self.naming.is_original and fitting:
            return Located(fitting[0], uri)
        if (named := uris.split(uri)) and (bundle := self._bundles.get(named[0])):
            is_own_page = self.naming.is_original and uri.startswith("ui://")
            if bundle.offers("resources") and not is_own_page:
                return Located(bundle, _with_scheme(bundle, named[1]))
        candidates = serving if self.naming.is_original else fitting
        return Located(candidates[0], uri) if len(candidates) == 1 else None

    def _exposed(self, bundle: PublishedBundle, definition: JsonObject, member: str) -> JsonObject:
        exposed = definition | {member: self.naming.expose(bundle.id, definition[member])}
        return self.naming.expose_pages(bundle.id, exposed)


def _fits(bundle: PublishedBundle, uri: str) -> bool:
    is_named = uri in bundle.resources or uri in bundle.app_uris
    return is_named or any(_matches(template, uri) for template in bundle.templates)


def _with_scheme(bundle: PublishedBundle, uri: str) -> str:
    """Restore a scheme that was left out, if exactly one resource or template then fits."""
    if _fits(bundle, uri) or "://" in uri:
        return uri
    schemes = set(map(uris.scheme_of, (*bundle.resources, *bundle.templates)))
    candidates = {scheme + uri.lstrip("/") for scheme in schemes}
    fitting = {candidate for candidate in candidates if _fits(bundle, candidate)}
    return fitting.pop() if len(fitting) == 1 else uri


def _matches(template: str, uri: str) -> bool:
    parsed = _parse(template)
    return parsed is not None and parsed.match(uri) is not None


@lru_cache(maxsize=4096)
def _parse(template: str) -> UriTemplate | None:
    with suppress(ValueError):
        return UriTemplate.parse(template)
    return None
