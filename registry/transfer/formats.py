"""Telling which format a file has, and listing its entries."""

import hashlib
from typing import Any, Literal

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.transfer import client_files
from registry.transfer.entries import BadEntry, Entry, bundle_id_for
from registry.transfer.files import UnreadableFile
from registry.transfer.members import Members

MAX_ENTRIES = 2000


def entries_of(document: Any) -> list[Entry]:
    if any(isinstance(as_object(document).get(key), list) for key in ("bundles", "routes")):
        entries = _entries_of_export(document)
    else:
        entries = _entries_of_servers(document)
    if len(entries) > MAX_ENTRIES:
        raise UnreadableFile(f"The file has more than the limit of {MAX_ENTRIES:,} entries.")
    return entries


def _entries_of_export(document: JsonObject) -> list[Entry]:
    if unknown := document.keys() - {"bundles", "routes"}:
        raise UnreadableFile(
            f"The file has {min(unknown)[:100]!r} beside bundles and routes. "
            "If it comes from export --all, use toolwharf apply for it."
        )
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


def _entries_of_servers(document: Any) -> list[Entry]:
    servers = client_files.find_servers(document)
    if servers is None:
        raise UnreadableFile(
            "The file has no servers. It needs one of the members mcpServers, mcp_servers, "
            "servers, context_servers, mcp, packages, remotes, bundles or routes."
        )
    top = Members(document)
    names = {server.name for server in servers}
    entries: list[Entry] = []
    ids_by_name: dict[str, str] = {}
    ids: set[str] = set()
    # One more than the limit is enough to refuse the file.
    for server in servers[: MAX_ENTRIES + 1]:
        name = server.name
        if name in ids_by_name:
            error = "The file has another server of this name, which is taken instead."
            entries.append(Entry("bundle", ids_by_name[name], error=error))
            continue
        bundle_id = bundle_id_for(name)
        may_clash = bundle_id == "server" or bundle_id in ids or bundle_id in names
        if bundle_id != name and may_clash:
            # A hash of the name, so that the file's order does not decide who gets which ID.
            suffix = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
            bundle_id = f"{bundle_id[:55]}-{suffix}"
        ids_by_name[name] = bundle_id
        ids.add(bundle_id)
        entries.append(_entry_of_server(bundle_id, server, top))
    return entries


def _entry_of_server(bundle_id: str, server: client_files.FoundServer, top: Members) -> Entry:
    entry = Entry("bundle", bundle_id, {"bundleId": bundle_id, "kind": "mcp"})
    if server.name != bundle_id:
        entry.members["displayName"] = server.name[:200]
    try:
        client_files.fill(entry, server, top)
    except BadEntry as error:
        entry.error = str(error)
    return entry
