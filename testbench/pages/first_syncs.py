"""Why a catalog lacks what a server has: its bundle's first sync has not published anything."""

from dataclasses import dataclass

from django.db.models import Exists, OuterRef

from registry.catalog.catalogs import Catalog
from registry.models import Bundle, SyncJob


@dataclass(frozen=True)
class FirstSyncs:
    """The IDs of a catalog's bundles that have published nothing yet, by the reason."""

    under_way: list[str]
    held: list[str]
    failed: list[str]


def first_syncs(catalog: Catalog) -> FirstSyncs:
    published = catalog.directory.bundles
    empty_ids = [
        bundle_id
        for bundle_id in catalog.reachable
        if bundle_id in published and not published[bundle_id].tools
    ]
    unfinished = SyncJob.objects.filter(bundle=OuterRef("pk"), finished_at=None)
    bundles = Bundle.objects.filter(bundle_id__in=empty_ids).with_held_change()
    rows = bundles.annotate(is_syncing=Exists(unfinished)).values_list(
        "bundle_id", "published", "tool_count", "is_syncing", "has_held_change", "failed_syncs"
    )
    syncs = FirstSyncs([], [], [])
    for bundle_id, snapshot_id, tool_count, is_syncing, is_held, failed_syncs in rows:
        if snapshot_id:
            # This process learns of a publication a moment after the database.
            if tool_count:
                syncs.under_way.append(bundle_id)
        elif is_syncing:
            syncs.under_way.append(bundle_id)
        elif is_held:
            syncs.held.append(bundle_id)
        elif failed_syncs:
            syncs.failed.append(bundle_id)
    return syncs
