"""Bundles and routes as YAML for git: in a fixed order, without defaults, and without secrets."""

import hashlib
import re
from collections import defaultdict
from itertools import count
from operator import attrgetter
from typing import Any

from registry.api.bundles import BundleSerializer
from registry.api.routes import RouteSerializer
from registry.lib import yamltext
from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject
from registry.models import Bundle, Route
from registry.transfer import tool_rows

_SECRET_FLAG = re.compile(r"--?(?:[\w-]*[_-])?(?:key|pat|auth|pass)", re.IGNORECASE)


class _Placeholders:
    """One variable for each secret. Where names would clash, none keeps the plain one."""

    def __init__(self) -> None:
        self._owners: defaultdict[str, set[str]] = defaultdict(set)

    def __call__(self, *parts: object) -> str:
        name = re.sub(r"\W+", "_", "_".join(map(str, parts)), flags=re.ASCII).upper()
        self._owners[name].add(owner := ascii(parts))
        if len(self._owners[name]) > 1:
            name += f"_{hashlib.sha256(owner.encode()).hexdigest()[:6].upper()}"
        return f"${{env:{name}}}"


def export() -> str:
    bundles = sorted(Bundle.objects.all(), key=attrgetter("bundle_id"))
    routes = sorted(
        Route.objects.prefetch_related("selections__bundle"), key=attrgetter("route_key")
    )
    placeholder = _Placeholders()
    # The first pass finds the clashes.
    for _ in range(2):
        document = {
            "bundles": [_bundle(row, placeholder) for row in bundles],
            "routes": [_route(row, placeholder) for row in routes],
        }
    return yamltext.dump(document)


def _writable(serializer: Any, row: Any, blank: Any) -> JsonObject:
    """The members that differ from those of a new row. Teams are no part of an export."""
    for name in [
        name for name, each in serializer.fields.items() if each.read_only or name == "team"
    ]:
        del serializer.fields[name]
    defaults = serializer.to_representation(blank)
    members = serializer.to_representation(row).items()
    return {
        name: value for name, value in members if name not in defaults or value != defaults[name]
    }


def _in_urls(members: JsonObject, owner: str, placeholder: _Placeholders) -> JsonObject:
    numbers = count(1)

    def unmasked(url: str) -> str:
        return re.sub(re.escape(MASK), lambda mask: placeholder(owner, "url", next(numbers)), url)

    found: JsonObject = {
        k: unmasked(members[k]) for k in ("url", "baseUrl", "endpointUrl") if k in members
    }
    if "endpoints" in members:
        found["endpoints"] = {k: unmasked(url) for k, url in sorted(members["endpoints"].items())}
    if "tools" in members:
        found["tools"] = [t | {"endpoint": unmasked(t["endpoint"])} for t in members["tools"]]
    return members | found


def _bundle(row: Bundle, placeholder: _Placeholders) -> JsonObject:
    name = row.bundle_id
    members = {"bundleId": name, "kind": row.kind} | _writable(
        BundleSerializer(), row, Bundle(kind=row.kind)
    )
    for member in members.keys() & {"env", "headers"}:
        members[member] = {key: placeholder(name, key) for key in sorted(members[member])}
    if row.command:
        members["command"] = _command(row, placeholder)
    if row.api_key:
        members["apiKey"] = placeholder(name, "api key")
    if row.oauth_client_secret:
        members["oauthClientSecret"] = placeholder(name, "client secret")
    return _in_urls(members, name, placeholder) | tool_rows.written(row)


def _command(row: Bundle, placeholder: _Placeholders) -> list[str]:
    """People do put tokens into arguments, such as after --api-key."""
    redactor, words = row.spec().redactor, []
    for number, word in enumerate(row.command):
        flag = row.command[number - 1] if number else ""
        said = (
            f"{flag}={word}" if flag[:1] == "-" and "=" not in flag and word[:2] != "--" else word
        )
        name, has_value, _ = said.partition("=")
        is_secret = (
            redactor.text(said) != said
            or (has_value and _SECRET_FLAG.fullmatch(name))
            or re.search(r"://(?:[^/]*@|\S*\?.)", word)
        )
        words.append(placeholder(row.bundle_id, "argument", number) if is_secret else word)
    return words


def _route(row: Route, placeholder: _Placeholders) -> JsonObject:
    serializer = RouteSerializer()
    selections = serializer.fields["bundles"].to_representation(row.selected)
    del serializer.fields["bundles"]
    members = _writable(serializer, row, Route()) | {"bundles": selections}
    if row.endpoint_key:
        members["endpointKey"] = placeholder(row.route_key, "endpoint_key")
    return _in_urls(members, f"{row.route_key}_endpoint", placeholder)
