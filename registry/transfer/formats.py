"""Telling which format a file has, and listing its entries."""

import hashlib
from typing import Any, Literal
from urllib.parse import urlsplit

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.transfer import clients, server_json
from registry.transfer.entries import BadEntry, Entry, bundle_id_for
from registry.transfer.files import UnreadableFile

MAX_ENTRIES = 2000


def entries_of(document: Any) -> list[Entry]:
    document = as_object(document)
    is_own = any(isinstance(document.get(key), list) for key in ("bundles", "routes"))
    entries = _own(document) if is_own else _foreign(_servers(document))
    if len(entries) > MAX_ENTRIES:
        raise UnreadableFile(f"The file has more than the limit of {MAX_ENTRIES:,} entries.")
    return entries


def _own(document: JsonObject) -> list[Entry]:
    if unknown := document.keys() - {"bundles", "routes"}:
        raise UnreadableFile(f"The file has {min(unknown)[:100]!r} beside bundles and routes.")
    kinds: list[tuple[Literal["bundle", "route"], str]] = [
        ("bundle", "bundleId"),
        ("route", "routeKey"),
    ]
    entries = []
    for kind, key in kinds:
        if not isinstance(listed := document.get(f"{kind}s") or [], list):
            raise UnreadableFile(f"The file's {kind}s must be a list.")
        for number, members in enumerate(map(as_object, listed), start=1):
            name = members.get(key)
            error = "" if isinstance(name, str) else f"It needs a {key}."
            entries.append(
                Entry(kind, f"{kind} {number}" if error else str(name), members, True, error=error)
            )
    return entries


def _servers(document: JsonObject) -> list[tuple[str, Any]]:
    # VS Code's settings.json has them one level down.
    document = (
        as_object(document.get("mcp")) if "servers" in as_object(document.get("mcp")) else document
    )
    listed = document.get("mcpServers", document.get("servers"))
    if isinstance(listed, dict):
        return list(listed.items())
    described = [
        as_object(each).get("server", each)
        for each in (listed if isinstance(listed, list) else [document])
    ]
    if described and all(map(server_json.is_description, described)):
        return [(str(each.get("name", "server")), each) for each in described]
    if clients.is_server(document):
        return [(_name_of(document), document)]
    if any(map(clients.is_server, document.values())):
        return list(document.items())
    raise UnreadableFile(
        "The file has no servers: no mcpServers, servers, packages, remotes, bundles or routes."
    )


def _name_of(server: JsonObject) -> str:
    """For a server that was copied without its name."""
    for url in (server[key] for key in clients.URL_KEYS if isinstance(server.get(key), str)):
        try:
            return urlsplit(url).hostname or "server"
        except ValueError:
            return "server"
    arguments = server["args"] if isinstance(server.get("args"), list) else []
    words = [str(word) for word in arguments if not str(word).startswith("-")]
    return str(server.get("name") or (words or [server["command"]])[0])


def _foreign(servers: list[tuple[str, Any]]) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for name, server in servers[: MAX_ENTRIES + 1]:
        bundle_id = bundle_id_for(name)
        # From the name, so that the order in the file does not decide which server gets which ID.
        if bundle_id != name and (
            bundle_id == "server" or bundle_id in entries or bundle_id in dict(servers)
        ):
            bundle_id = (
                f"{bundle_id[:55]}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"
            )
        members = {"bundleId": bundle_id, "kind": "mcp"}
        entry = entries[bundle_id] = Entry(
            "bundle",
            bundle_id,
            members | ({"displayName": name[:200]} if name != bundle_id else {}),
        )
        try:
            (server_json.fill if server_json.is_description(server) else clients.fill)(
                entry, server
            )
        except BadEntry as error:
            entry.error = str(error)
    return list(entries.values())
