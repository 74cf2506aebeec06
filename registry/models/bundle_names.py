"""The names that a maintainer may give a bundle. Names are portal-wide, so some are taken."""

import re
from collections.abc import Iterable

from registry.models.bundle_settings import BundleSettings
from registry.models.keys import AppKey
from registry.models.validation import Faults


def name_faults(
    bundle: BundleSettings, stored: BundleSettings | None, names_in_use: Iterable[str]
) -> Faults:
    """Check a maintainer's edit. `names_in_use` has every bundle's ID and prefix."""
    stem = _stem(bundle.bundle_id)
    prefix = bundle.tool_name_prefix
    is_prefix_unchanged = stored is not None and stored.tool_name_prefix == prefix
    if prefix and _stem(prefix) != stem and not is_prefix_unchanged:
        yield (
            "tool_name_prefix",
            f"Only an admin may set a prefix that differs from the ID. Use {stem}, or none.",
        )
    if stored:
        return
    if stem in map(_stem, names_in_use) or _is_named_by_a_platform_key(bundle.bundle_id):
        yield "bundle_id", "This name is taken. Choose another."


def _stem(name: str) -> str:
    """What the exposed names of a bundle with this ID or prefix start with."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", name).rstrip("_-")


def _is_named_by_a_platform_key(bundle_id: str) -> bool:
    escaped = re.escape(bundle_id)
    names_bundle = re.compile(rf"(bundle|sync):{escaped}|tool:{escaped}/.*")
    return any(map(names_bundle.fullmatch, AppKey.platform_scopes()))
