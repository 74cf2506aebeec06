"""The gateway's models."""

from gateway.models.approvals import Approval
from gateway.models.calls import (
    Call,
    CallQuerySet,
    CallRollup,
    Observation,
    own_calls,
    retention_cutoff,
    visible_calls,
)
from gateway.models.kept_results import KeptResult
from gateway.models.quotas import QuotaCount
from gateway.models.replicas import HOME_KEPT_FOR, Home, HomeQuerySet

__all__ = [
    "HOME_KEPT_FOR",
    "Approval",
    "Call",
    "CallQuerySet",
    "CallRollup",
    "Home",
    "HomeQuerySet",
    "KeptResult",
    "Observation",
    "QuotaCount",
    "own_calls",
    "retention_cutoff",
    "visible_calls",
]
