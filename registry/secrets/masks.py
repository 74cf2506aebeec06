"""Putting stored secrets back behind the masks that an edit has left in place."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from registry.lib import addresses
from registry.lib.addresses import MASK
from registry.models.bundle_rules import Errors, Faults, collect

if TYPE_CHECKING:
    from registry.models.bundles import Bundle

_RESEND = "Send this secret again, or clear it: the bundle now points somewhere new."


def unmask(bundle: "Bundle", stored: "Bundle | None") -> Errors:
    """Replace each mask with the stored secret, unless that would send it somewhere new."""
    return collect(_unmask(bundle, stored or type(bundle)()))


def _unmask(bundle: "Bundle", stored: "Bundle") -> Faults:
    has_moved = bundle.command != stored.command or not origins_of(bundle) <= origins_of(stored)
    if bundle.api_key == MASK:
        bundle.api_key = stored.api_key
        if has_moved or not stored.api_key:
            yield "api_key", _RESEND if stored.api_key else "No key is stored behind this mask."
    if bundle.oauth_client_secret == MASK:
        bundle.oauth_client_secret = stored.oauth_client_secret
        if (
            has_moved
            or bundle.oauth_issuer != stored.oauth_issuer
            or not stored.oauth_client_secret
        ):
            yield "oauth_client_secret", _RESEND
    for field in ("headers", "env"):
        values, known = getattr(bundle, field), getattr(stored, field)
        for name in [name for name, value in values.items() if value == MASK]:
            values[name] = known.get(name, MASK)
            if has_moved or name not in known:
                yield field, f"{name}: {_RESEND if name in known else 'Send its value.'}"
    for field in ("url", "base_url"):
        url, fault = unmask_url(getattr(bundle, field), getattr(stored, field))
        setattr(bundle, field, url)
        if fault:
            yield field, fault
    yield from _unmask_endpoints(bundle, stored, has_moved)


def _unmask_endpoints(bundle: "Bundle", stored: "Bundle", has_moved: bool) -> Faults:
    known = _endpoints(stored)
    restored = {}
    for tool, endpoint in _endpoints(bundle).items():
        restored[tool], fault = unmask_url(endpoint, known.get(tool, ""))
        # A path goes wherever the bundle goes.
        if has_moved and endpoint.startswith("/") and addresses.has_mask(endpoint):
            fault = _RESEND
        if fault:
            yield "endpoints" if bundle.endpoints else "custom_tools", f"{tool}: {fault}"
    bundle.endpoints = {tool: restored[tool] for tool in bundle.endpoints}
    bundle.custom_tools = [
        tool | {"endpoint": restored[tool["name"]]} for tool in bundle.custom_tools
    ]


def _endpoints(bundle: "Bundle") -> dict[str, str]:
    return {tool["name"]: tool["endpoint"] for tool in bundle.custom_tools} | dict(bundle.endpoints)


def unmask_url(url: str, stored: str) -> tuple[str, str | None]:
    """The URL with its secrets restored, and what is wrong if they cannot be."""
    if not addresses.has_mask(url):
        return url, None
    if stored and origin_of(url) != origin_of(stored):
        return url, "Send the URL's password and query values again: it now has a new origin."
    restored = addresses.unmasked(url, stored)
    if addresses.has_mask(restored):
        return url, "The URL has a mask where no value is stored. Send that value."
    return restored, None


def origin_of(url: str) -> str | None:
    return addresses.origin(url) if urlsplit(url).netloc else None


def origins_of(bundle: "Bundle") -> set[str]:
    urls = (bundle.url, bundle.base_url, *_endpoints(bundle).values())
    return set(filter(None, map(origin_of, urls)))
