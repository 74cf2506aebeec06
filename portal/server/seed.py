"""Creating a first bundle and route from environment variables, as a container needs."""

from collections.abc import Mapping

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Model

from registry.events.audit_trail import Author
from registry.lib.environment import StartError, read_secret
from registry.models import Bundle, Route, RouteBundle

BUNDLE_ID = "external-tools"

_VARIABLE_OF_FIELD = {
    "url": "TOOL_MANIFEST_URL",
    "api_key": "TOOL_SERVER_API_KEY",
    "base_url": "TOOL_SERVICE_DOMAIN",
    "route_key": "PORTAL_ROUTE_KEY",
    "endpoint_url": "MCP_ENDPOINT_URL",
}


@transaction.atomic
def seed_from_environment(env: Mapping[str, str]) -> list[Bundle]:
    """Create the bundle that TOOL_MANIFEST_URL names, and put it in a route.

    Returns the bundles that were created. One that exists is left alone, so later edits stay.
    """
    url = read_secret(env, "TOOL_MANIFEST_URL")
    if not url or Bundle.objects.filter(bundle_id=BUNDLE_ID).exists():
        return []
    base_url = env.get("TOOL_SERVICE_DOMAIN", "").strip()
    if base_url and "://" not in base_url:
        scheme = url.partition(":")[0]
        base_url = f"{scheme}://{base_url}"
    api_key = read_secret(env, "TOOL_SERVER_API_KEY")
    bundle = Bundle(bundle_id=BUNDLE_ID, url=url, base_url=base_url, api_key=api_key)
    _validate_and_save(bundle)
    route_key = env.get("PORTAL_ROUTE_KEY", "").strip() or "external"
    route = Route.objects.filter(route_key=route_key).first()
    if route is None:
        endpoint_url = read_secret(env, "MCP_ENDPOINT_URL")
        route = Route(route_key=route_key, endpoint_url=endpoint_url, revision=_first_revision(env))
        _validate_and_save(route)
    RouteBundle.objects.create(route=route, bundle=bundle)
    return [bundle]


def _validate_and_save(row: Model) -> None:
    try:
        row.full_clean()
    except ValidationError as error:
        faults = [
            f"{_VARIABLE_OF_FIELD[field]}: {messages[0]}"
            for field, messages in error.message_dict.items()
        ]
        raise StartError(" ".join(faults)) from None
    row.save()
    Author("from the environment").added(row)


def _first_revision(env: Mapping[str, str]) -> int:
    text = env.get("PORTAL_REGISTRY_REVISION", "").strip() or "1"
    if not (text.isascii() and text.isdigit() and len(text) <= 15):
        raise StartError(f"PORTAL_REGISTRY_REVISION must be a whole number, not {text!r}.")
    return int(text)
