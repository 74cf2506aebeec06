"""The registry's tables: what exists, and who may use it."""

from registry.models.access_requests import AccessRequest
from registry.models.audit_trail import AuditEvent
from registry.models.bundle_documents import BundleDocument
from registry.models.bundles import Bundle
from registry.models.change_log import DirectoryChange
from registry.models.credentials import UpstreamCredential
from registry.models.keys import AppKey
from registry.models.policies import Policy
from registry.models.portal import PortalSettings, PortalState
from registry.models.routes import Route, RouteBundle
from registry.models.search import EmbeddingState, LearnedQuery, ToolVector, UnusedSearch
from registry.models.signing_keys import SigningKey
from registry.models.snapshots import Snapshot
from registry.models.submissions import Submission
from registry.models.sync_jobs import SyncJob
from registry.models.teams import Invitation, Membership, Team
from registry.models.tools import Prompt, Tool
from registry.models.webhooks import Delivery, Webhook

__all__ = [
    "AccessRequest",
    "AppKey",
    "AuditEvent",
    "Bundle",
    "BundleDocument",
    "Delivery",
    "DirectoryChange",
    "EmbeddingState",
    "Invitation",
    "LearnedQuery",
    "Membership",
    "Policy",
    "PortalSettings",
    "PortalState",
    "Prompt",
    "Route",
    "RouteBundle",
    "SigningKey",
    "Snapshot",
    "Submission",
    "SyncJob",
    "Team",
    "Tool",
    "ToolVector",
    "UnusedSearch",
    "UpstreamCredential",
    "Webhook",
]
