"""`operations`: picking part of an OpenAPI document."""

import json
from fnmatch import fnmatchcase

import pytest

from registry.sources.openapi.selection import glob_for, selection_faults
from registry.sources.openapi.source import discover_document
from registry.sources.spec import BundleSpec
from tests.registry.sources.openapi.shop import operation, shop, tool_names
from tests.support.waiting import eventually


def discover(document, lists):
    spec = BundleSpec("shop", "openapi", url="http://127.0.0.1/", operations=lists)
    discovery = discover_document(json.dumps(document).encode(), spec)
    names = " ".join(tool["name"] for tool in discovery.contents.tools)
    return names, [problem.message for problem in discovery.problems]


@pytest.mark.parametrize(
    ("lists", "names"),
    [
        ({}, "list_pets add_pet remove_pet list_orders ping"),
        ({"tags": ["adm*", "orders"]}, "remove_pet list_orders"),
        ({"paths": ["/p*"], "methods": ["get"]}, "list_pets ping"),
        ({"tags": ["pets"], "paths": ["*/{id}"], "methods": ["DELETE", "GET"]}, "remove_pet"),
        ({"include": ["get /ping"]}, "ping"),
        ({"exclude": ["GET /pets", "POST /pets"]}, "remove_pet list_orders ping"),
        (
            {"tags": ["pets"], "include": ["GET /ping"], "exclude": ["POST /pets"]},
            "list_pets remove_pet ping",
        ),
    ],
)
def test_every_list_that_is_given_must_fit(lists, names):
    assert discover(shop(), lists) == (names, [])


def test_an_entry_that_matches_nothing_is_a_warning():
    lists = {"tags": ["Pets"], "paths": ["/v1/*"], "methods": ["PUT"], "exclude": ["GET /gone"]}
    assert discover(shop(), lists)[1] == [
        "operations.tags has 'Pets', which matches no operation.",
        "operations.paths has '/v1/*', which matches no operation.",
        "operations.methods has 'PUT', which matches no operation.",
        "operations.exclude has 'GET /gone', which matches no operation.",
        "The setting operations picks none of the document's 5 operations.",
    ]


def test_what_is_not_picked_causes_no_warning_and_renames_nothing():
    broken = operation("broken") | {"requestBody": {"$ref": "other.yaml#/Body"}}
    document = shop(twin=operation("ping"), broken=broken)
    document["paths"]["/elsewhere"] = {"$ref": "other.yaml#/Path"}
    names, warnings = discover(document, {})
    assert names.endswith("ping get_twin")
    assert len(warnings) == 2
    assert discover(document, {"paths": ["/twin"]}) == ("get_twin", [])


@pytest.mark.parametrize("tag", ["a [b]", "*?", " a ", "two\nlines"])
def test_a_ticked_tag_becomes_a_valid_glob_for_it(tag):
    assert fnmatchcase(tag, glob_for(tag).strip())
    assert not fnmatchcase("a b", glob_for(tag))
    assert not list(selection_faults({"tags": [glob_for(tag)]}))


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"tag": ["a"]}, "Did you mean tags?"),
        ({"tags": "pets"}, "a list of strings"),
        ({"tags": []}, "Leave it out"),
        ({"tags": ["a\0"]}, "text on one line"),
        ({"tags": ["a"] * 1001}, "limit of 1,000"),
        ({"paths": ["pets"]}, "Start it with /"),
        ({"methods": ["FETCH"]}, "not one of GET"),
        ({"include": ["list_pets"]}, "a method and a path"),
    ],
)
def test_a_wrong_list_names_its_cause(lists, cause):
    [fault] = selection_faults(lists)
    assert cause in fault


@pytest.mark.once
def test_a_change_syncs_again_and_is_kept_exported_and_audited(portal, web):
    web.routes["/openapi.json"] = shop()
    source = {"kind": "openapi", "url": f"{web.origin}/openapi.json"}
    portal.add_bundle("shop", **source, operations={"tags": ["orders"]}, apiKeyAsDeclared=False)
    assert tool_names(portal) == {"list_orders"}

    picked = {"paths": ["/p*"], "methods": ["GET"]}
    portal.ok("PATCH", "bundles/shop", {"operations": picked})
    eventually(lambda: tool_names(portal) == {"list_pets", "ping"})
    [event] = portal.sql("SELECT detail FROM registry_auditevent ORDER BY id DESC LIMIT 1")
    assert '"paths":["/p*"]' in event["detail"]

    read = portal.ok("PUT", "bundles/shop", source)
    assert (read["operations"], read["apiKeyAsDeclared"]) == (picked, False)
    assert portal.ok("PUT", "bundles/shop", read)["operations"] == picked
    exported = portal.output_of("export")
    assert "- /p*" in exported
    assert "apiKeyAsDeclared: false" in exported

    refused = portal.api("PATCH", "bundles/shop", {"operations": {"methods": ["FETCH"]}})
    assert list(refused.json()["errors"]) == ["operations"]
    refused = portal.api("PATCH", "bundles/shop", {"kind": "mcp", "operations": picked})
    assert "does not apply" in refused.text
    read = portal.ok("PATCH", "bundles/shop", {"kind": "manifest", "enabled": False})
    assert (read["operations"], read["apiKeyAsDeclared"]) == ({}, True)


@pytest.mark.once
def test_a_chosen_authorization_header_outlasts_a_read_that_is_sent_back(portal, web):
    source = {"kind": "openapi", "url": web.origin, "enabled": False}
    read = portal.ok("POST", "bundles", {"bundleId": "shop", **source})
    assert portal.ok("PUT", "bundles/shop", read)["apiKeyAsDeclared"] is True
    read = portal.ok("PATCH", "bundles/shop", {"apiKeyHeader": "Authorization"})
    assert portal.ok("PUT", "bundles/shop", read)["apiKeyAsDeclared"] is False
