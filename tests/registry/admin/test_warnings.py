"""Warnings of settings that can have no effect, and the route form's preview."""

import html
import re

import pytest

from registry.directory.live import live
from registry.models import Bundle, Route, RouteBundle, SyncJob
from registry.sync.running import run_job

pytestmark = pytest.mark.once


@pytest.fixture
def shop(admin, manifest):
    manifest.offer("find", "wipe")
    bundle = Bundle.objects.create(bundle_id="shop", url=manifest.url)
    run_job(SyncJob.objects.get().pk)
    live.refresh()
    return bundle


def check(admin, model, form):
    """The warnings by input, and the tools that are shown."""
    page = html.unescape(admin.post(f"/admin/registry/{model}/check/", form).text)
    warnings = re.findall(r'data-warns="(?:selections-0-)?(.*?)">(.*?)</p>', page)
    return dict(warnings), re.findall("<code>(.*?)</code>", page)


def selecting(bundle, **typed):
    return {f"selections-0-{name}": value for name, value in {"bundle": bundle.pk, **typed}.items()}


def test_the_preview_follows_the_form(admin, shop):
    assert check(admin, "route", selecting(shop)) == ({}, ["shop__find", "shop__wipe"])
    assert check(admin, "route", selecting(shop, deny="w*") | {"names": "original"}) == (
        {},
        ["find"],
    )
    renamed = selecting(shop, overrides_0=["find", ""], overrides_1=["look", "half typed"])
    assert check(admin, "route", renamed) == ({}, ["look", "shop__wipe"])
    assert check(admin, "route", selecting(shop, DELETE="on")) == ({}, [])
    assert check(admin, "route", {"selections-0-bundle": "9" * 30}) == ({}, [])
    offered = admin.get("/admin/registry/route/tool-names/", {"bundle": shop.pk}).json()
    assert offered == {"names": ["find", "wipe"]}


def test_each_rule_that_has_no_effect_is_named(admin, shop):
    for typed, name, warning in [
        ({"allow": "find\nfnid"}, "allow", "“fnid” matches no tool of shop."),
        ({"deny": "shop__w*"}, "deny", "Use the server's original one, such as “wipe”"),
        ({"deny": "look", "overrides_0": "find", "overrides_1": "look"}, "deny", "exposed name"),
        ({"allow": "wipe", "deny": "w*"}, "allow", "that “wipe” allows is denied"),
        ({"overrides_0": "shop__find", "overrides_1": "x"}, "overrides_0", "exposed name"),
        ({"overrides_0": "f*", "overrides_1": "x"}, "overrides_0", "is a glob"),
        ({"overrides_0": "find"}, "overrides_0", "Give it a new name"),
        ({"deny": "find", "overrides_0": "find"}, "overrides_0", "its deny list has 'find'"),
    ]:
        warnings, _ = check(admin, "route", selecting(shop, **typed))
        assert list(warnings) == [name], typed
        assert warning in warnings[name]

    route = Route.objects.create(route_key="r")
    closed = RouteBundle.objects.create(route=route, bundle=shop, allow=[])
    warnings, tools = check(admin, "route", selecting(shop, id=closed.pk, route=route.pk))
    assert ("No tool of shop is allowed" in warnings["allow"], tools) == (True, [])
    off = Bundle.objects.create(bundle_id="off", url="http://h/m", enabled=False)
    warnings, _ = check(admin, "route", selecting(off) | {"endpoint_key": "k"})
    assert list(warnings) == ["endpoint_key", "bundle"]


def test_saving_warns_too(admin, shop):
    form = {"route_key": "r", "mode": "full", "names": "prefixed", "scoring": "hybrid"}
    form |= selecting(shop, deny="nothing")
    form |= {"selections-TOTAL_FORMS": 1, "selections-INITIAL_FORMS": 0}
    page = admin.post("/admin/registry/route/add/", form, follow=True).text
    assert "“nothing” matches no tool of shop." in page
    assert RouteBundle.objects.get().deny == ["nothing"]


def test_a_bundles_settings_that_have_no_effect_are_named(admin):
    for typed, names in [
        ({"api_key": "k", "api_key_header": "X-Key", "headers_0": "Authorization"}, []),
        ({"api_key_header": "X-Key"}, ["api_key_header"]),
        ({"api_key_header": "X-Key", "auth": "per-user-key"}, []),
        ({"api_key": "k", "headers_0": "authorization"}, ["headers_0"]),
        ({"api_key": "k", "auth": "shared"}, ["api_key"]),
        ({"api_key": "k", "auth": "shared", "api_key_header": "X-Key"}, []),
        ({"command": "server", "isolation": "shared", "max_processes": 4}, ["max_processes"]),
    ]:
        warnings, _ = check(admin, "bundle", {"kind": "mcp", "transport": "auto"} | typed)
        assert list(warnings) == names, typed


def test_a_key_that_goes_as_declared_is_not_said_to_replace_a_header(admin):
    typed = {"kind": "openapi", "api_key": "k", "headers_0": "Authorization"}
    assert "replaced by the API key" in check(admin, "bundle", typed)[0]["headers_0"]
    assert check(admin, "bundle", typed | {"api_key_as_declared": "on"})[0] == {}
