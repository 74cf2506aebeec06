"""Telling which format a file has, and listing its entries."""

import hashlib
from typing import Any, Literal
from urllib.parse import urlsplit

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.transfer import client_configs, server_json
from registry.transfer.entries import BadEntry, Entry, bundle_id_for
from registry.transfer.files import UnreadableFile

MAX_ENTRIES = 2000


def entries_of(document: Any) -> list[Entry]:
    document = as_object(document)
    if any(isinstance(document.get(key), list) for key in ("bundles", "routes")):
        entries = _entries_of_export(document)
    else:
        entries = _entries_of_servers(_find_servers(document))
    if len(entries) > MAX_ENTRIES:
        raise UnreadableFile(f"The file has more than the limit of {MAX_ENTRIES:,} entries.")
    return entries


def _entries_of_export(document: JsonObject) -> list[Entry]:
    if unknown := document.keys() - {"bundles", "routes"}:
        raise UnreadableFile(f"The file has {min(unknown)[:100]!r} beside bundles and routes.")
    bundles = _exported_entries(document, "bundle", name_member="bundleId")
    routes = _exported_entries(document, "route", name_member="routeKey")
    return bundles + routes


def _exported_entries(
    document: JsonObject, kind: Literal["bundle", "route"], name_member: str
) -> list[Entry]:
    listed = document.get(f"{kind}s") or []
    if not isinstance(listed, list):
        raise UnreadableFile(f"The file's {kind}s must be a list.")
    entries = []
    for number, members in enumerate(map(as_object, listed), start=1):
        name = members.get(name_member)
        error = ""
        if not isinstance(name, str):
            name = f"{kind} {number}"
            error = f"It needs a {name_member}."
        entries.append(Entry(kind, name, members, is_from_export=True, error=error))
    return entries


def _find_servers(document: JsonObject) -> list[tuple[str, Any]]:
    """Find the servers, with their names, in a client's configuration or in a server.json."""
    # VS Code's settings.json has them one level down.
    if "servers" in as_object(document.get("mcp")):
        document = document["mcp"]
    listed = document.get("mcpServers", document.get("servers"))
    if isinstance(listed, dict):
        return list(listed.items())
    # One server.json, or the MCP registry's list of them, in which each is under "server".
    candidates = listed if isinstance(listed, list) else [document]
    descriptions = [as_object(candidate).get("server", candidate) for candidate in candidates]
    if descriptions and all(map(server_json.is_description, descriptions)):
        return [(str(server.get("name", "server")), server) for server in descriptions]
    # Part of a client's configuration: one server, or several by name.
    if client_configs.is_server(document):
        return [(_guess_name(document), document)]
    if any(map(client_configs.is_server, document.values())):
        return list(document.items())
    raise UnreadableFile(
        "The file has no servers: no mcpServers, servers, packages, remotes, bundles or routes."
    )


def _guess_name(server: JsonObject) -> str:
    """Name a server that was copied without its name, after its host or what it runs."""
    urls = [server[key] for key in client_configs.URL_KEYS if isinstance(server.get(key), str)]
    if urls:
        try:
            return urlsplit(urls[0]).hostname or "server"
        except ValueError:
            return "server"
    if server.get("name"):
        return str(server["name"])
    arguments = server["args"] if isinstance(server.get("args"), list) else []
    positional = [str(word) for word in arguments if not str(word).startswith("-")]
    return positional[0] if positional else str(server["command"])


def _entries_of_servers(servers: list[tuple[str, Any]]) -> list[Entry]:
    names = {name for name, _ in servers}
    entries: dict[str, Entry] = {}
    # One more than the limit is enough to refuse the file.
    for name, server in servers[: MAX_ENTRIES + 1]:
        bundle_id = bundle_id_for(name)
        may_clash = bundle_id == "server" or bundle_id in entries or bundle_id in names
        if bundle_id != name and may_clash:
            # From the name, so that the order in the file does not decide who gets which ID.
            suffix = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
            bundle_id = f"{bundle_id[:55]}-{suffix}"
        entries[bundle_id] = _entry_of_server(bundle_id, name, server)
    return list(entries.values())


def _entry_of_server(bundle_id: str, name: str, server: Any) -> Entry:
    entry = Entry("bundle", bundle_id, {"bundleId": bundle_id, "kind": "mcp"})
    if name != bundle_id:
        entry.members["displayName"] = name[:200]
    try:
        if server_json.is_description(server):
            server_json.fill(entry, server)
        else:
            client_configs.fill(entry, server)
    except BadEntry as error:
        entry.error = str(error)
    return entry
