"""Telling the bundles that are run as commands from the rest. Each group has lanes of its own."""

from django.db.models import Q, QuerySet

from registry.models import Bundle
from registry.sources.spec import BundleSpec

# The command is encrypted, but an empty URL is stored empty.
_IS_COMMAND = Q(kind=Bundle.Kind.MCP, url="")


def transport_of(bundle: Bundle | BundleSpec) -> str:
    return "stdio" if bundle.command else "http"


def bundles_on(transport: str) -> QuerySet[Bundle]:
    return Bundle.objects.filter(_IS_COMMAND if transport == "stdio" else ~_IS_COMMAND)
