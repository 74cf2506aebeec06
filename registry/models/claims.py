"""The names that a maintainer may give a bundle. They are portal-wide, so some are others'."""

import re
from typing import TYPE_CHECKING

from registry.models.bundle_rules import Faults
from registry.models.keys import AppKey

if TYPE_CHECKING:
    from registry.models.bundles import Bundle


def _stem(name: str) -> str:
    """What the exposed names start with."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", name).rstrip("_-")


def claim_faults(bundle: "Bundle", stored: "Bundle | None") -> Faults:
    stem, prefix = _stem(bundle.bundle_id), bundle.tool_name_prefix
    if prefix and _stem(prefix) != stem and not (stored and stored.tool_name_prefix == prefix):
        yield "tool_name_prefix", f"Only an admin may set one that is not the ID, like {stem}."
    if stored:
        return
    others = type(bundle).objects.values_list("bundle_id", "tool_name_prefix")
    named = re.compile(
        rf"(bundle|sync):{re.escape(bundle.bundle_id)}|tool:{re.escape(bundle.bundle_id)}/.*"
    )
    scopes = AppKey.objects.filter(team=None, owner=None).values_list("scopes", flat=True)
    if any(stem == _stem(name) for pair in others for name in pair if name) or any(
        named.fullmatch(scope) for held in scopes for scope in held
    ):
        yield "bundle_id", "This name is taken. Choose another."
