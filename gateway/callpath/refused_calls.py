"""The records of calls that end before any policy is asked."""

from mcp_types import INVALID_PARAMS

from gateway.callpath.interceptors.bundle_masks import masks_before_policies
from gateway.callpath.records import CallRecord
from registry.catalog import uris
from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.policies.published import masks_of
from registry.protocol import RpcError
from registry.sources.base import Peer
from registry.sources.spec import BundleSpec

NAME_CHARACTERS = 200
_NOUNS = {"tools/call": "tool", "prompts/get": "prompt", "resources/read": "resource"}


def unknown_call(
    catalog: Catalog, method: str, name: str, peer: Peer, server_id: str = ""
) -> CallRecord:
    """Make the record of a call whose name is missing or hidden. The caller must not learn which.

    The record has no arguments, since there is no bundle whose `recordBodies` could allow them.
    """
    likely_id = server_id or _likely_bundle_id(catalog, method, name)
    spec = BundleSpec(likely_id if likely_id in catalog.reachable else "", "custom")
    # Redacted before the last cut, so that half a secret is not left behind.
    name = catalog.redactor.text(name[: 10 * NAME_CHARACTERS])[:NAME_CHARACTERS]
    record = CallRecord(
        catalog.caller,
        catalog.target.route_key,
        PublishedBundle(spec, records_bodies=False),
        method,
        name,
        name,
        {},
        reply=RpcError(INVALID_PARAMS, f"Unknown {_NOUNS[method]}: {name}"),
        client=peer.name or catalog.caller.client_name,
        parent_id=peer.parent_id,
        is_unknown=True,
    )
    # The name may hold personal data, and be meant for any bundle, so all admins' masks apply.
    # A team's masks apply only if the likely bundle or the route is the team's.
    likely = catalog.reachable.get(likely_id)
    owners = (None, likely and likely.team_id, catalog.route and catalog.route.team_id)
    record.masks = masks_of(
        policy
        for policy in catalog.directory.policies.all
        if policy.team_id in owners and policy.match.fits_caller(catalog.caller)
    )
    return record


def _likely_bundle_id(catalog: Catalog, method: str, name: str) -> str:
    if catalog.target.kind == "bundle":
        return catalog.target.name
    if method == "resources/read":
        bundle_id, _ = uris.split(name) or ("", "")
        return bundle_id
    return name.partition("__")[0]


def invalid_call(
    catalog: Catalog, tool: Exposed, arguments: JsonObject, peer: Peer, fault: str
) -> CallRecord:
    record = CallRecord(
        catalog.caller,
        catalog.target.route_key,
        tool.bundle,
        "tools/call",
        tool.item.name,
        tool.name,
        arguments,
        reply=RpcError(INVALID_PARAMS, fault),
        client=peer.name or catalog.caller.client_name,
        parent_id=peer.parent_id,
        is_refused=True,
    )
    record.masks = masks_before_policies(catalog, record)
    return record
