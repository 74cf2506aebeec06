"""The portal's own MCP resources, with which an admin's agent reads its status and log."""

import time
from collections.abc import Callable

from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from gateway.callpath.path import SystemResource
from gateway.callpath.upstreams import Upstreams
from gateway.models import Call
from registry.api.bundles import BundleSerializer
from registry.catalog.catalogs import Catalog
from registry.events.live_log import log, visible_entries
from registry.lib.jsontext import JsonObject
from registry.lib.threads import in_thread
from registry.models import AppKey, Bundle, Route, Snapshot, SyncJob, Tool
from registry.protocol import IDENTITY

RECENT_ENTRIES = 200


def system_resources(
    upstreams: Upstreams, endpoint_status: Callable[[], JsonObject]
) -> list[SystemResource]:
    started = time.monotonic()

    async def status(catalog: Catalog) -> JsonObject:
        bundles = await in_thread(_health)
        is_healthy = all(bundle["health"] in ("healthy", "disabled") for bundle in bundles)
        return {
            "status": "healthy" if is_healthy else "degraded",
            "version": IDENTITY["version"],
            "uptimeSeconds": round(time.monotonic() - started),
            **endpoint_status(),
            "bundles": bundles,
            "connectionPools": [
                {
                    "bundleId": bundle_id,
                    "callsInFlight": upstream.calls,
                    "failingFast": upstream.breaker.is_open,
                    **(upstream.source.connections() or {}),
                }
                for bundle_id, upstream in upstreams.open.items()
            ],
        }

    async def database(catalog: Catalog) -> JsonObject:
        return await in_thread(_database)

    async def recent_log(catalog: Catalog) -> list[JsonObject]:
        return visible_entries(catalog.access, log.after()[-RECENT_ENTRIES:])

    return [
        SystemResource(
            "router://status", "Gateway status", "Health, sessions and connections.", status
        ),
        SystemResource(
            "router://database",
            "Database",
            "The database's size, and each bundle's settings.",
            database,
        ),
        SystemResource(
            "logs://recent", "Recent log", "The newest entries of the live log.", recent_log
        ),
    ]


def _health() -> list[JsonObject]:
    return [
        {
            "bundleId": bundle.bundle_id,
            "health": bundle.shown_health,
            "healthDetail": bundle.health_detail or None,
            "toolCount": bundle.tool_count,
        }
        for bundle in Bundle.objects.all()
    ]


def _database() -> JsonObject:
    size_queries = {
        "sqlite": "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()",
        "postgresql": "SELECT pg_database_size(current_database())",
    }
    with connection.cursor() as cursor:
        cursor.execute(size_queries[connection.vendor])
        (size,) = cursor.fetchone()
    return {
        "engine": connection.vendor,
        "version": ".".join(map(str, connection.get_database_version())),
        "sizeBytes": size,
        "migrations": MigrationRecorder(connection).migration_qs.count(),
        "counts": {
            "bundles": Bundle.objects.count(),
            "routes": Route.objects.count(),
            "keys": AppKey.objects.count(),
            "tools": Tool.objects.published().count(),
            "snapshots": Snapshot.objects.count(),
            "syncJobs": SyncJob.objects.count(),
            "calls": Call.objects.count(),
        },
        "bundles": list(map(_settings_of, Bundle.objects.for_reading())),
    }


def _settings_of(bundle: Bundle) -> JsonObject:
    # This may end up in a model's context, and a command's arguments may hold a token.
    left_out = ("command", "tools", "prompts", "resources")
    return {
        name: value for name, value in BundleSerializer(bundle).data.items() if name not in left_out
    }
