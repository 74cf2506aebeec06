"""Choosing where a bundle's key goes, by an OpenAPI document's security schemes.

A bundle has one key. Whatever else an operation needs must come from the bundle's headers, from
its baseUrl, or from OAuth.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from registry.lib.jsontext import JsonObject
from registry.outbound.api_keys import BASIC, BEARER, KeyPlace
from registry.outbound.http import HEADER_NAME
from registry.protocol import as_list, as_object
from registry.sources.base import Problem
from registry.sources.openapi.operations import PORTAL_HEADERS
from registry.sources.openapi.schemas import Unmappable, resolve
from registry.sources.spec import BundleSpec

# How many operations one warning names.
MAX_NAMED = 3
_AUTHORIZATION = ("header", "authorization")


@dataclass(frozen=True)
class _Scheme:
    # It completes "It needs …".
    label: str
    # Where a key must go to satisfy it. None if no key can.
    place: KeyPlace | None = None
    # The header, query parameter or cookie that satisfies it, if the bundle sends that anyway.
    parameter: tuple[str, str] | None = None
    is_oauth: bool = False
    # For an HTTP scheme that the portal does not know, such as "digest ": a key that starts with
    # this is taken as the whole header.
    prefix: str = ""


@dataclass(frozen=True)
class _Plan:
    """How the bundle meets one of an operation's alternatives."""

    # The scheme that the key is for.
    keyed: _Scheme | None
    missing: list[_Scheme]
    schemes: list[_Scheme]


def _parameter(location: str, name: str) -> tuple[str, str]:
    return location, name.lower() if location == "header" else name


def _keyed_scheme(label: str, place: KeyPlace, *, is_oauth: bool = False) -> _Scheme:
    return _Scheme(label, place, _parameter(place.location, place.name), is_oauth)


def _read_scheme(document: JsonObject, name: str, stated: Any) -> _Scheme:
    try:
        stated = resolve(document, stated)
    except Unmappable:
        stated = {}
    kind = str(stated.get("type")).lower()
    http_scheme = str(stated.get("scheme")).lower()
    if kind in ("oauth2", "openidconnect"):
        return _keyed_scheme("an OAuth token", BEARER, is_oauth=True)
    if kind == "http" and http_scheme == "bearer":
        return _keyed_scheme("a Bearer token", BEARER)
    if kind == "http" and http_scheme == "basic":
        return _keyed_scheme("Basic authentication", BASIC)
    if kind == "http":
        label = f"{http_scheme[:100].title()} authentication"
        return _Scheme(label, parameter=_AUTHORIZATION, prefix=f"{http_scheme} ")
    if kind == "mutualtls":
        return _Scheme("a client certificate")
    if kind == "apikey" and (place := _key_place(stated)):
        noun = "query parameter" if place.location == "query" else place.location
        return _keyed_scheme(f"a key in the {noun} {place.name[:100]}", place)
    return _Scheme(f"the scheme {name[:100]}, which the document does not define in a usable way")


def _key_place(stated: JsonObject) -> KeyPlace | None:
    location, name = str(stated.get("in")).lower(), stated.get("name")
    if not isinstance(name, str) or not name or not name.isprintable():
        return None
    # Some of these are sent on to any origin, so they cannot carry a key.
    if location == "header" and name.lower() in PORTAL_HEADERS:
        return None
    is_usable = location == "query" or (
        location in ("header", "cookie") and HEADER_NAME.fullmatch(name)
    )
    return KeyPlace(location, name) if is_usable else None


def _configured_parameters(spec: BundleSpec) -> set[tuple[str, str]]:
    """Find what the bundle sends with every request, apart from its key and its token."""
    base = urlsplit(spec.base_url or spec.url)
    found = {("query", name) for name, _ in parse_qsl(urlsplit(spec.base_url).query)}
    found |= {("header", name) for name in spec.headers_without_key}
    for cookie in filter(None, spec.headers_without_key.get("cookie", "").split(";")):
        found.add(("cookie", cookie.partition("=")[0].strip()))
    if "@" in base.netloc:
        found.add(_AUTHORIZATION)
    return found


class Security:
    """Decides where the key goes for each operation of a document, and collects the warnings."""

    def __init__(self, document: JsonObject, spec: BundleSpec) -> None:
        self._document = document
        self._spec = spec
        stated = as_object(as_object(document.get("components")).get("securitySchemes"))
        self._schemes = {name: _read_scheme(document, name, each) for name, each in stated.items()}
        self._has_token = bool(spec.auth and not spec.has_user_keys)
        self._has_key = bool(spec.api_key) or spec.has_user_keys
        self._configured = _configured_parameters(spec)
        if self._has_token:
            self._configured.add(_AUTHORIZATION)
        # The operations that each warning is about, by the words that follow their names.
        self._warned: dict[str, list[str]] = defaultdict(list)

    def fixed_parameters(self, operation: JsonObject) -> set[tuple[str, str]]:
        """Name the parameters that the bundle fills itself, which are no arguments."""
        fixed = self._configured | {("header", name) for name in self._spec.request_headers}
        if self._has_key and self._spec.sends_key_as_declared:
            if place := self._place_for(operation):
                fixed.add(_parameter(place.location, place.name))
        elif self._has_key and self._spec.api_key_as_declared:
            fixed.add(("header", self._spec.api_key_header.lower()))
        return fixed

    def recipe_members(self, operation: JsonObject) -> JsonObject:
        """Build what is stored with a tool about its key. Nothing, if it goes the usual way."""
        place = self._place_for(operation)
        if not self._spec.sends_key_as_declared or place == BEARER:
            return {}
        return {"keyPlace": place._asdict() if place else None}

    def check(self, label: str, operation: JsonObject) -> None:
        """Note an operation that the API will probably refuse. It is a tool all the same."""
        plan = self._plan_for(operation)
        if plan is None:
            return
        if plan.keyed and not self._has_key:
            self._warned[self._advice([plan.keyed, *plan.missing], plan)].append(label)
        elif plan.missing:
            self._warned[self._advice(plan.missing, plan)].append(label)
        elif plan.keyed and self._sends_key_elsewhere(plan.keyed):
            advice = (
                f"the document declares {plan.keyed.label}, but the key is sent as a Bearer token "
                "in Authorization. To send it as declared, set apiKeyAsDeclared to true."
            )
            self._warned[advice].append(label)

    def problems(self) -> list[Problem]:
        """Give one warning for each cause, since an API may have hundreds of operations."""
        problems = []
        for advice, labels in self._warned.items():
            named = ", ".join(labels[:MAX_NAMED])
            if len(labels) > MAX_NAMED:
                named += f" and {len(labels) - MAX_NAMED} more"
            problems.append(Problem("warning", f"For {named}, {advice}"))
        return problems

    def _advice(self, missing: list[_Scheme], plan: _Plan) -> str:
        needs = f"the API needs {' and '.join(scheme.label for scheme in missing)}"
        if any(scheme.place is None for scheme in missing):
            return f"{needs}, which the portal cannot provide. Calls may be refused."
        if plan.keyed and self._has_key:
            remedy = f"The bundle's key serves as {plan.keyed.label}"
            return f"{needs} too. {remedy}; put the rest in headers, or in the query of baseUrl."
        if len(missing) > 1:
            return f"{needs}. Set apiKey for the first, and headers or baseUrl for the rest."
        remedy = "Set auth or apiKey" if missing[0].is_oauth else "Set apiKey"
        return f"{needs}, which the bundle lacks. {remedy}."

    def _sends_key_elsewhere(self, scheme: _Scheme) -> bool:
        """Whether setting apiKeyAsDeclared would change how the key is sent."""
        spec = self._spec
        if spec.api_key_as_declared or spec.api_key_header or scheme.place is None:
            return False
        if scheme.parameter != _AUTHORIZATION:
            return True
        return scheme.place.value_for(spec.api_key) != BEARER.value_for(spec.api_key)

    def _place_for(self, operation: JsonObject) -> KeyPlace | None:
        plan = self._plan_for(operation)
        if plan is None:
            return BEARER
        if plan.keyed:
            return plan.keyed.place
        # For a scheme that the portal does not know, the key may name it, as in "Token abc".
        is_unknown = any(scheme.place is None for scheme in plan.schemes)
        return BEARER if is_unknown else None

    def _plan_for(self, operation: JsonObject) -> _Plan | None:
        """Pick the alternative that the bundle meets best. None if the document says nothing."""
        if not self._schemes:
            return None
        stated = operation.get("security")
        if not isinstance(stated, list):
            stated = self._document.get("security")
        if not isinstance(stated, list):
            # Many documents declare a scheme, and forget to require it.
            stated = [*({name: []} for name in self._schemes), {}]
        plans = [self._plan(as_object(each)) for each in as_list(stated) or [{}]]
        return min(plans, key=self._rank)

    def _plan(self, requirement: JsonObject) -> _Plan:
        schemes = [
            self._schemes.get(name) or _read_scheme(self._document, name, None)
            for name in requirement
        ]
        missing = [scheme for scheme in schemes if not self._is_met_without_key(scheme)]
        candidates = [scheme for scheme in missing if scheme.place]
        if not candidates and self._has_key and not self._has_token:
            # As everywhere, the key replaces a header of its name. It may be a user's own.
            candidates = [scheme for scheme in schemes if scheme.place]
        own_header = ("header", self._spec.api_key_header.lower())
        keyed = min(candidates, key=lambda scheme: scheme.parameter != own_header, default=None)
        if keyed:
            missing = [scheme for scheme in missing if scheme.parameter != keyed.parameter]
        return _Plan(keyed, missing, schemes)

    def _is_met_without_key(self, scheme: _Scheme) -> bool:
        if scheme.parameter in self._configured:
            return True
        return bool(scheme.prefix) and self._spec.api_key.lower().startswith(scheme.prefix)

    def _rank(self, plan: _Plan) -> tuple[int, ...]:
        """Rank an alternative: the lowest is best, and the document's order breaks a tie."""
        lacks_key = bool(plan.keyed) and not self._has_key
        if self._has_token:
            # A key that all share must not stand in for the account.
            is_unused = not any(
                scheme.is_oauth or scheme.place == BEARER for scheme in plan.schemes
            )
        else:
            is_unused = self._has_key and plan.keyed is None
        is_basic = bool(plan.keyed and plan.keyed.place == BASIC)
        key = self._spec.api_key
        looks_basic = ":" in key or key.lower().startswith("basic ")
        return (
            len(plan.missing) + lacks_key,
            is_unused,
            self._has_token and bool(plan.keyed),
            is_basic != looks_basic,
            bool(plan.keyed and plan.keyed.is_oauth),
        )
