"""Exporting bundles and routes as YAML for git: in a fixed order, with no defaults or secrets."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from itertools import count
from operator import attrgetter
from typing import Any

from registry.api.bundles import BundleSerializer
from registry.api.errors import member_of
from registry.api.routes import RouteSerializer, SelectionField
from registry.lib import yamltext
from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject
from registry.models import Bundle, Route
from registry.models.prefetches import selections_with_bundle_ids
from registry.models.secret_files import FileSecretsMixin
from registry.transfer import tool_rows
from registry.transfer.commands import secret_arguments


class Placeholders:
    """Makes a placeholder such as ${env:SHOP_API_KEY} for each secret.

    Where two secrets would get the same name, each gets a suffix.
    """

    def __init__(self) -> None:
        self._secrets_by_name: defaultdict[str, set[str]] = defaultdict(set)

    def __call__(self, *parts: object) -> str:
        name = re.sub(r"\W+", "_", "_".join(map(str, parts)), flags=re.ASCII).upper()
        identity = ascii(parts)
        self._secrets_by_name[name].add(identity)
        if len(self._secrets_by_name[name]) > 1:
            name += f"_{hashlib.sha256(identity.encode()).hexdigest()[:6].upper()}"
        return f"${{env:{name}}}"


# Writes one list of the file. It is called twice, so it reads no row itself.
ListWriter = Callable[[Placeholders], list[JsonObject]]


def export() -> str:
    return yamltext.dump(document_of({"bundles": read_bundles(), "routes": read_routes()}))


def document_of(lists: Mapping[str, ListWriter]) -> JsonObject:
    placeholder = Placeholders()
    # The first pass only finds the placeholders whose names clash.
    for write in lists.values():
        write(placeholder)
    return {name: write(placeholder) for name, write in lists.items()}


def read_bundles(*, with_teams: bool = False) -> ListWriter:
    rows = sorted(Bundle.objects.select_related("team"), key=attrgetter("bundle_id"))
    further = {row.pk: tool_rows.export_members(row) for row in rows}
    for row in rows:
        if with_teams and row.team:
            further[row.pk] = {"team": row.team.name} | further[row.pk]
    return lambda placeholder: [_export_bundle(row, placeholder) | further[row.pk] for row in rows]


def read_routes() -> ListWriter:
    """A route is always written with its team, since without one it would give more tools."""
    routes = Route.objects.select_related("team").prefetch_related(selections_with_bundle_ids())
    rows = sorted(routes, key=attrgetter("route_key"))
    return lambda placeholder: [_export_route(row, placeholder) for row in rows]


class MemberWriter:
    """Serializes the writable members that differ from a new row's."""

    def __init__(self, serializer: Any, new_row: Any, left_out: str = "") -> None:
        for name, field in list(serializer.fields.items()):
            if field.read_only or name == left_out:
                del serializer.fields[name]
        self._serializer = serializer
        self._defaults = serializer.to_representation(new_row)

    def members_of(self, row: Any) -> JsonObject:
        defaults = self._defaults
        members = self._serializer.to_representation(row).items()
        return {
            name: value
            for name, value in members
            if name not in defaults or value != defaults[name]
        }


@cache
def _bundle_writer(kind: str) -> MemberWriter:
    return MemberWriter(BundleSerializer(), Bundle(kind=kind), left_out="team")


@cache
def _route_writer() -> MemberWriter:
    # A new route cannot be asked for its bundles before it is saved.
    return MemberWriter(RouteSerializer(), Route(), left_out="bundles")


def with_placeholders_in_urls(
    members: JsonObject, owner: str, placeholder: Placeholders
) -> JsonObject:
    """Replace each mask that the API has put into a URL with a numbered placeholder."""
    numbers = count(1)

    def replace_masks(url: str) -> str:
        return re.sub(re.escape(MASK), lambda mask: placeholder(owner, "url", next(numbers)), url)

    result = dict(members)
    for name in ("url", "baseUrl", "endpointUrl"):
        if name in members:
            result[name] = replace_masks(members[name])
    if "endpoints" in members:
        endpoints = sorted(members["endpoints"].items())
        result["endpoints"] = {tool_name: replace_masks(url) for tool_name, url in endpoints}
    if "tools" in members:
        result["tools"] = [
            tool | {"endpoint": replace_masks(tool["endpoint"])} if "endpoint" in tool else tool
            for tool in members["tools"]
        ]
    return result


def with_file_references(row: FileSecretsMixin, members: JsonObject) -> JsonObject:
    """Write each ${file:PATH} in the members in place of its mask, since a path is no secret."""
    values = row.masked_but_for_references() if row.secret_files else {}
    by_member = {member_of(name): value for name, value in values.items()}
    return {name: value for name, value in by_member.items() if name in members}


def reference_in(row: FileSecretsMixin, column: str) -> str | None:
    shown = row.masked_but_for_references()[column] if row.secret_files else MASK
    return None if shown == MASK else shown


def _export_bundle(row: Bundle, placeholder: Placeholders) -> JsonObject:
    bundle_id = row.bundle_id
    members: JsonObject = {"bundleId": bundle_id, "kind": row.kind}
    members |= _bundle_writer(row.kind).members_of(row)
    members |= with_file_references(row, members)
    for name in ("env", "headers"):
        if name in members:
            # An empty value is no secret, and no variable could fill its placeholder.
            empty = {key: "" for key, value in getattr(row, name).items() if not value}
            members[name] = {
                key: placeholder(bundle_id, key) if value == MASK else value
                for key, value in sorted((members[name] | empty).items())
            }
    if row.command:
        members["command"] = _export_command(row, placeholder)
    if row.api_key:
        members["apiKey"] = reference_in(row, "api_key") or placeholder(bundle_id, "api key")
    if row.document:
        # As text, since YAML takes many times as long to write and read it as a tree.
        members["document"] = row.document_json()
    if row.oauth_client_secret:
        reference = reference_in(row, "oauth_client_secret")
        members["oauthClientSecret"] = reference or placeholder(bundle_id, "client secret")
    return with_placeholders_in_urls(members, bundle_id, placeholder)


def _export_command(row: Bundle, placeholder: Placeholders) -> list[str]:
    """Replace the arguments that may be secret. People do put tokens there, as after --api-key."""
    secret_at = secret_arguments(row.command, row.spec().redactor)
    return [
        placeholder(row.bundle_id, "argument", number) if number in secret_at else word
        for number, word in enumerate(row.command)
    ]


def _export_route(row: Route, placeholder: Placeholders) -> JsonObject:
    selections = list(map(SelectionField().to_representation, row.selected))
    members = _route_writer().members_of(row) | {"bundles": selections}
    members |= with_file_references(row, members)
    if row.endpoint_key:
        reference = reference_in(row, "endpoint_key")
        members["endpointKey"] = reference or placeholder(row.route_key, "endpoint_key")
    return with_placeholders_in_urls(members, f"{row.route_key}_endpoint", placeholder)
