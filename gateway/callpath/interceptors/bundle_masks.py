"""The masks that apply outside the policy steps: to early records, logs and completions."""

from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.masking import masked_at_once, masked_notification, masked_peer
from gateway.callpath.records import CallRecord
from registry.catalog.catalogs import Catalog
from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.masking.mask import WITHHELD, Mask
from registry.policies.published import PublishedPolicy, masks_of
from registry.protocol import RpcError
from registry.sources.base import Peer


async def apply_bundle_masks(request: CallRequest, proceed: Handler) -> Reply:
    if not request.catalog.directory.policies.has_masks:
        return await proceed(request)
    request.record.masks = masks_before_policies(request.catalog, request.record)
    fitting = _on_bundle_for_caller(request.catalog, request.record)
    if masks := masks_of(policy for policy in fitting if "results" in policy.places):
        request.peer = _with_masked_log(request.peer, masks)
    return await proceed(request)


def masks_before_policies(catalog: Catalog, record: CallRecord) -> tuple[Mask, ...]:
    """List all masks that may apply, since a call can be logged or end before ApplyPolicies."""
    fitting = _on_bundle_for_caller(catalog, record)
    return masks_of(policy for policy in fitting if policy.fits_tool(record.tool_name))


def _on_bundle_for_caller(catalog: Catalog, record: CallRecord) -> list[PublishedPolicy]:
    bundle = record.bundle
    on_bundle = catalog.directory.policies.masks_on(bundle.id, bundle.owners_at(catalog.route))
    return [policy for policy in on_bundle if policy.match.fits_caller(record.caller)]


def _with_masked_log(peer: Peer, masks: tuple[Mask, ...]) -> Peer:
    """A log message does not say which call it is about, so it gets all the bundle's masks."""

    def notify(method: str, params: JsonObject) -> None:
        is_log = method == "notifications/message"
        peer.notify(method, masked_notification(params, masks) if is_log else params)

    return peer._replace(notify=notify, session=peer.session and masked_peer(peer.session, masks))


def masked_completion(catalog: Catalog, bundle: PublishedBundle, reply: Reply) -> JsonObject:
    """Mask a completion, or raise its masked error. It is not a call, so conditions are ignored."""
    policies = catalog.directory.policies.for_tool(bundle.id, bundle.owners_at(catalog.route), None)
    masks = masks_of(
        policy
        for policy in policies
        if "results" in policy.places and policy.match.fits_caller(catalog.caller)
    )
    if isinstance(reply, RpcError):
        withheld = {"code": reply.code, "message": WITHHELD}
        raise RpcError.relayed(masked_at_once(reply.error, masks) or withheld)
    return masked_at_once(reply, masks) or {"completion": {"values": []}}
