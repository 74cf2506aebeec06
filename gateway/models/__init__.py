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
from gateway.models.replicas import Home

__all__ = [
    "Approval",
    "Call",
    "CallQuerySet",
    "CallRollup",
    "Home",
    "KeptResult",
    "Observation",
    "QuotaCount",
    "own_calls",
    "retention_cutoff",
    "visible_calls",
]
