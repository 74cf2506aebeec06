from registry.models.bundles import Bundle
from registry.models.jobs import SyncJob
from registry.models.keys import AppKey
from registry.models.portal import PortalSettings, PortalState
from registry.models.routes import Route, RouteBundle
from registry.models.search import EmbeddingState, LearnedQuery, ToolVector, UnusedSearch
from registry.models.snapshots import Snapshot
from registry.models.tools import Prompt, Tool
from registry.models.webhooks import Delivery, Webhook

__all__ = [
    "AppKey",
    "Bundle",
    "Delivery",
    "EmbeddingState",
    "LearnedQuery",
    "PortalSettings",
    "PortalState",
    "Prompt",
    "Route",
    "RouteBundle",
    "Snapshot",
    "SyncJob",
    "Tool",
    "ToolVector",
    "UnusedSearch",
    "Webhook",
]
