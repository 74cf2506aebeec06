"""The kinds of object that a file has, in the order in which they are written."""

from portal.apply.kinds.base import Kind
from portal.apply.kinds.bundles_and_routes import BundleKind, RouteKind
from portal.apply.kinds.settings import PolicyKind, ProviderKind, WebhookKind
from portal.apply.kinds.suites import SuiteKind
from portal.apply.kinds.teams import TeamKind

__all__ = ["KINDS", "BundleKind", "Kind", "TeamKind"]

# Each may name those before it. Any may name a team, so teams' rows are reserved first.
KINDS: tuple[Kind, ...] = (
    BundleKind(),
    RouteKind(),
    TeamKind(),
    PolicyKind(),
    SuiteKind(),
    WebhookKind(),
    ProviderKind(),
)
