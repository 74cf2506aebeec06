"""Registering the sample servers, without undoing what the user has done to them since."""

import json
import secrets

from django.conf import settings
from django.db import transaction

from portal.demo import business, docker, external, notes
from portal.demo.hosting import start_server
from portal.demo.policies import sample_policies
from portal.demo.rules import sample_rules
from registry.access.callers import Caller
from registry.catalog.catalogs import Target, build_catalog
from registry.directory.live import live
from registry.events.audit_trail import Author
from registry.lib import addresses
from registry.models import AppKey, Bundle, Policy, PortalState, Route, RouteBundle
from testbench.models import PlannerRule

# Each sample route, and the ID of its bundle.
ROUTES = {"external": "external-tools", "business": "business-tools"}
SCOPES = ("route:external", "route:business", "bundle:docker", "bundle:notes-rag")
KEY_DAYS = 30

_AUTHOR = Author("by the demo")
# The first of these that still works is the one that the welcome shows.
_SAMPLE_CALLS = [
    (Target("route", "external"), "external.weather_lookup", {"city": "Seoul"}),
    (Target("route", "business"), "business.order_status", {"orderId": "O-1001"}),
    (Target("bundle", "notes-rag"), "search_notes", {"query": "gateway"}),
]


@transaction.atomic
def start() -> list[Bundle]:
    """Start the sample servers and register them. Returns the bundles that point at them."""
    state = PortalState.lock()
    api_keys = state.demo.setdefault("apiKeys", {name: secrets.token_urlsafe() for name in ROUTES})
    # What the demo last wrote. A bundle with another URL has been edited.
    urls = state.demo.setdefault("urls", {})
    registered = []
    for sample in _start_servers(api_keys):
        bundle = Bundle.objects.filter(bundle_id=sample.bundle_id).first()
        if bundle is None and sample.bundle_id not in urls:
            bundle = _create(sample)
        elif bundle is None or bundle.url != urls.get(sample.bundle_id):
            # The user has deleted or edited it.
            continue
        elif bundle.url != sample.url:
            bundle.url = sample.url
            bundle.save()
        urls[sample.bundle_id] = sample.url
        registered.append(bundle)
    if not state.demo.get("hasRules"):
        PlannerRule.objects.bulk_create(sample_rules(), ignore_conflicts=True)
        state.demo["hasRules"] = True
    if not state.demo.get("hasPolicies"):
        _create_policies()
        state.demo["hasPolicies"] = True
    state.save(update_fields=["demo"])
    return registered


def _start_servers(api_keys: dict[str, str]) -> list[Bundle]:
    external_url = start_server(external.server(api_keys["external"]), 9092)
    business_url = start_server(business.server(api_keys["business"]), 9090)
    docker_url = start_server(docker.server().streamable_http_app(), 9093)
    notes_url = start_server(notes.server().streamable_http_app(), 9094)
    return [
        Bundle(
            bundle_id="external-tools",
            display_name="External tools",
            url=f"{external_url}/tool-manifest",
            tool_name_prefix="external.",
            api_key=api_keys["external"],
        ),
        Bundle(
            bundle_id="business-tools",
            display_name="Business tools",
            url=f"{business_url}/tool-manifest",
            tool_name_prefix="business.",
            api_key=api_keys["business"],
            endpoints=business.ENDPOINTS,
        ),
        Bundle(
            bundle_id="docker",
            display_name="Docker",
            kind=Bundle.Kind.MCP,
            url=f"{docker_url}/mcp",
        ),
        Bundle(
            bundle_id="notes-rag",
            display_name="Notes",
            kind=Bundle.Kind.MCP,
            url=f"{notes_url}/mcp",
        ),
    ]


def _create(bundle: Bundle) -> Bundle:
    bundle.save()
    _AUTHOR.added(bundle)
    for route_key, bundle_id in ROUTES.items():
        if bundle_id == bundle.bundle_id and not Route.objects.filter(route_key=route_key).exists():
            route = Route.objects.create(route_key=route_key, public_registry=True)
            RouteBundle.objects.create(route=route, bundle=bundle)
            _AUTHOR.added(route)
    return bundle


def _create_policies() -> None:
    for policy in sample_policies():
        if not Policy.objects.filter(name=policy.name).exists():
            policy.full_clean()
            policy.save()
            _AUTHOR.added(policy)


def welcome_lines(bundles: list[Bundle]) -> list[str]:
    """Make a demo key, and say how to use it. A key is shown only once, so each start makes one."""
    key = AppKey(name="demo", scopes=list(SCOPES))
    key.expire_in(KEY_DAYS)
    secret = key.issue_by(_AUTHOR)
    return [
        f"Demo key, good for {KEY_DAYS} days: {secret}",
        *_sample_call_lines(Caller("demo", key.name, SCOPES), secret),
        *(
            f"The sample server that the tutorial changes is at {addresses.origin(bundle.url)}"
            for bundle in bundles
            if bundle.bundle_id == ROUTES["business"]
        ),
    ]


def _sample_call_lines(caller: Caller, secret: str) -> list[str]:
    for target, name, arguments in _SAMPLE_CALLS:
        catalog = build_catalog(live.refresh(), caller, target)
        tools = catalog.tools.matches(name) if catalog else []
        if tools:
            params = {"name": tools[0].name, "arguments": arguments}
            body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
            headers = f"-H 'Authorization: Bearer {secret}' -H 'Content-Type: application/json'"
            url = f"{settings.PUBLIC_URL}{target.path}"
            return ["Call a tool through the gateway:", f"curl -sS {url} {headers} -d '{body}'"]
    return []
