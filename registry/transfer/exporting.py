"""Bundles and routes as YAML for git: in a fixed order, without defaults, and without secrets."""

import re
from itertools import count
from typing import Any

from registry import yamltext
from registry.addresses import MASK
from registry.api.bundles import BundleSerializer
from registry.api.routes import RouteSerializer
from registry.jsontext import JsonObject
from registry.models import Bundle, Route
from registry.redaction import Redactor
from registry.transfer import tool_rows


def export() -> str:
    bundles = [_bundle(row) for row in Bundle.objects.order_by("pk")]
    routes = [_route(row) for row in Route.objects.prefetch_related("selections__bundle")]
    bundles.sort(key=lambda each: each["bundleId"])
    routes.sort(key=lambda each: each["routeKey"])
    return yamltext.dump({"bundles": bundles, "routes": routes})


def _placeholder(*parts: object) -> str:
    name = re.sub(r"\W+", "_", "_".join(map(str, parts)), flags=re.ASCII).upper()
    return f"${{env:{name}}}"


def _writable(serializer: Any, row: Any, blank: Any) -> JsonObject:
    """The members that differ from those of a new row."""
    for name in [name for name, each in serializer.fields.items() if each.read_only]:
        del serializer.fields[name]
    defaults = serializer.to_representation(blank)
    members = serializer.to_representation(row).items()
    return {
        name: value for name, value in members if name not in defaults or value != defaults[name]
    }


def _in_urls(members: JsonObject, owner: str) -> JsonObject:
    numbers = count(1)

    def unmasked(url: str) -> str:
        return re.sub(re.escape(MASK), lambda mask: _placeholder(owner, "url", next(numbers)), url)

    found: JsonObject = {
        k: unmasked(members[k]) for k in ("url", "baseUrl", "endpointUrl") if k in members
    }
    if "endpoints" in members:
        found["endpoints"] = {k: unmasked(url) for k, url in sorted(members["endpoints"].items())}
    if "tools" in members:
        found["tools"] = [t | {"endpoint": unmasked(t["endpoint"])} for t in members["tools"]]
    return members | found


def _bundle(row: Bundle) -> JsonObject:
    name = row.bundle_id
    members = {"bundleId": name, "kind": row.kind} | _writable(
        BundleSerializer(), row, Bundle(kind=row.kind)
    )
    for member in members.keys() & {"env", "headers"}:
        members[member] = {key: _placeholder(name, key) for key in sorted(members[member])}
    if row.command:
        members["command"] = _command(row)
    if row.api_key:
        members["apiKey"] = _placeholder(name, "api_key")
    return _in_urls(members, name) | tool_rows.written(row)


def _command(row: Bundle) -> list[str]:
    """People do put tokens into arguments, such as after --api-key."""
    patterns, words = Redactor(), []
    for number, word in enumerate(row.command):
        flag = row.command[number - 1] if number else ""
        said = f"{flag}={word}" if flag.startswith("-") and "=" not in flag else word
        is_secret = patterns.text(said) != said
        words.append(_placeholder(row.bundle_id, "argument", number) if is_secret else word)
    return words


def _route(row: Route) -> JsonObject:
    serializer = RouteSerializer()
    selections = serializer.fields["bundles"].to_representation(row.selected)
    del serializer.fields["bundles"]
    members = _writable(serializer, row, Route()) | {"bundles": selections}
    if row.endpoint_key:
        members["endpointKey"] = _placeholder(row.route_key, "endpoint_key")
    return _in_urls(members, f"{row.route_key}_endpoint")
