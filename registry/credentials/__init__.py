"""Signing in to upstreams: OAuth tokens, and each user's own API keys."""

from django.conf import settings

from registry.credentials.accounts import account_at
from registry.outbound import Outbound
from registry.outbound.http import Authorizer, Http
from registry.sources.spec import BundleSpec


def portal_outbound() -> Outbound:
    """Make an Outbound with the portal's policies and stored credentials.

    It belongs to the event loop that first uses it.
    """
    http = Http(settings.ADDRESS_POLICY)

    def authorizer_for(spec: BundleSpec, user_id: int | None) -> Authorizer:
        return account_at(spec, user_id, http)

    return Outbound(http, settings.STDIO_POLICY, authorizer_for)
