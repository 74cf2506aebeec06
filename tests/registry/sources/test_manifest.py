"""Syncing a bundle from a manifest."""

import json
import threading

import pytest

from tests.servers.manifest import manifest_tool
from tests.servers.web import Reply
from tests.support.waiting import WAIT_SECONDS, eventually

LOGIN_PAGE = b"<!DOCTYPE html><html><form><input type=password></form></html>"


def messages(job):
    return " ".join(problem["message"] for problem in job["problems"])


def test_a_change_is_published_and_the_same_is_not(portal, manifest):
    manifest.offer("a", "b")
    first = portal.add_bundle("shop", url=manifest.url)
    manifest.offer("b", "a")
    manifest.document["revision"] = "2"
    same = portal.sync("shop").json()
    assert (same["status"], same["snapshotId"]) == ("unchanged", first["snapshotId"])
    manifest.offer("a")
    changed = portal.sync("shop").json()
    assert (changed["status"], changed["toolCount"]) == ("published", 1)
    assert list(portal.agent().tools()) == ["shop__a"]
    newest, oldest = portal.ok("GET", "bundles/shop/snapshots")
    assert (newest["state"], oldest["state"]) == ("published", "superseded")
    assert [(c["name"], c["kind"], c["breaking"]) for c in newest["changes"]] == [
        ("b", "removed", True)
    ]


def test_a_rollback_outlasts_the_next_sync(portal, manifest):
    first = portal.add_bundle("shop", url=manifest.url)
    manifest.offer("other")
    portal.sync("shop")
    portal.ok("POST", f"bundles/shop/snapshots/{first['snapshotId']}/publish")
    assert portal.sync("shop").json()["status"] == "unchanged"
    assert list(portal.agent().tools()) == ["shop__echo"]
    reject = portal.api("POST", f"bundles/shop/snapshots/{first['snapshotId']}/reject")
    assert reject.status_code == 409


def test_every_problem_is_listed_and_the_catalog_stays(portal, manifest, web):
    manifest.offer("s.good")
    portal.add_bundle("shop", url=manifest.url, toolNamePrefix="s.")
    manifest.document["bundleId"] = "other"
    manifest.offer(
        "s.twice",
        "s.twice",
        "unprefixed",
        manifest_tool("s.schema", inputSchema=...),
        manifest_tool("s.annotations", annotations=[]),
        manifest_tool("s.meta", _meta=...),
        manifest_tool("s.nowhere", endpoint=...),
        manifest_tool("s.foreign", endpoint=f"{web.origin}/steal"),
        7,
        manifest_tool("s.off", _meta={"enabled": "false"}),
    )
    response = portal.sync("shop")
    assert (response.status_code, response.json()["status"]) == (422, "failed")
    causes = [
        (None, 'bundleId is "other"'),
        ("s.twice", "repeated"),
        ("unprefixed", "lacks the prefix 's.'"),
        ("s.schema", "inputSchema is missing"),
        ("s.annotations", "annotations is not an object"),
        ("s.meta", "_meta is missing"),
        ("s.nowhere", "no endpoint"),
        ("s.foreign", "origin"),
        (None, "Tool 9: it is not an object"),
        ("s.off", "_meta.enabled must be true or false"),
    ]
    for problem, (tool, cause) in zip(response.json()["problems"], causes, strict=True):
        assert (problem["severity"], problem["tool"]) == ("error", tool)
        assert cause in problem["message"]
    assert list(portal.agent().tools()) == ["s__good"]
    assert portal.ok("GET", "bundles/shop")["health"] == "degraded"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.once
def test_a_manifest_is_read_whatever_its_mark_and_type(portal, manifest, encoding):
    manifest.offer(manifest_tool("echo", description="날씨"))
    body = json.dumps(manifest.document, ensure_ascii=False).encode(encoding)
    manifest.routes["/manifest"] = Reply(body, headers={"Content-Type": "text/html"})
    portal.add_bundle("shop", url=manifest.url)
    assert portal.agent().tools()["shop__echo"]["description"] == "날씨"


@pytest.mark.parametrize(
    ("reply", "status", "cause"),
    [
        (Reply(LOGIN_PAGE), 422, "an HTML login page in place of the manifest"),
        (Reply(LOGIN_PAGE, 401), 502, "HTTP 401 (check the credentials): an HTML login"),
        (Reply(b'{"tools": [}'), 422, "line 1, column 12"),
        (Reply(b""), 422, "empty"),
        (Reply([]), 422, "not a JSON object"),
        (Reply({"bundleId": "shop"}), 422, "tools is missing"),
        (Reply({"bundleId": "shop", "tools": [{}] * 20_001}), 422, "20,000 tools"),
        (Reply(b"busy", 503), 502, "HTTP 503: busy"),
    ],
)
@pytest.mark.once
def test_what_comes_in_its_place_is_named(portal, manifest, reply, status, cause):
    manifest.routes["/manifest"] = reply
    portal.create_bundle("shop", url=manifest.url)
    response = portal.sync("shop")
    assert response.status_code == status
    assert cause in messages(response.json())


@pytest.mark.once
def test_a_server_that_is_down_or_silent_shows_as_down(portal, manifest):
    portal.add_bundle("shop", url=manifest.url)
    manifest.routes["/manifest"] = manifest.hang
    portal.ok("PATCH", "bundles/shop", {"timeoutSeconds": 1})
    assert "no answer within 1 s" in messages(portal.sync("shop").json())
    manifest.stop()
    assert "Connection refused" in messages(portal.sync("shop").json())
    bundle = portal.ok("GET", "bundles/shop")
    assert (bundle["health"], bundle["toolCount"]) == ("down", 1)


def test_it_sends_the_etag_and_keeps_its_warnings(portal, manifest):
    def conditional(request):
        if request.headers["If-None-Match"] == '"v1"':
            return Reply(status=304)
        return Reply(manifest.document, headers={"ETag": '"v1"'})

    manifest.routes["/manifest"] = conditional
    first = portal.add_bundle("shop", url=manifest.url, endpoints={"absent": "/x"})
    assert [(p["severity"], p["tool"]) for p in first["problems"]] == [("warning", "absent")]
    second = portal.sync("shop").json()
    assert (second["status"], second["problems"]) == ("unchanged", first["problems"])
    assert manifest.requests[-1].headers["If-None-Match"] == '"v1"'
    portal.ok("PATCH", "bundles/shop", {"toolNamePrefix": "new."})
    assert portal.sync("shop").status_code == 422


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"_meta": {"timeoutMillis": "5000"}}, "timeoutMillis is not a number"),
        (
            {"outputSchema": {"properties": {"a": {"type": "int"}}}},
            "outputSchema is not valid (properties.a.type",
        ),
        (
            {"outputSchema": {"properties": {"a": {"$ref": "#/$defs/gone"}}}},
            "#/$defs/gone points outside the schema",
        ),
        ({"description": "Send the-api-key."}, "held a secret"),
    ],
)
@pytest.mark.once
def test_what_will_not_work_as_meant_is_a_warning(portal, manifest, members, cause):
    manifest.offer(manifest_tool("echo", **members))
    assert cause in messages(portal.add_bundle("shop", url=manifest.url, apiKey="the-api-key"))


def test_a_disabled_tool_is_not_served(portal, manifest):
    manifest.offer("on", manifest_tool("off", _meta={"enabled": False}, endpoint=...))
    assert portal.add_bundle("shop", url=manifest.url)["toolCount"] == 1


def test_syncs_run_on_a_schedule(portal, manifest):
    portal.add_bundle("shop", url=manifest.url, syncIntervalSeconds=1)
    manifest.offer("later")
    eventually(lambda: "shop__later" in portal.agent().tools())


def test_syncs_asked_for_during_another_share_one_successor(portal, manifest):
    portal.add_bundle("shop", url=manifest.url)
    release = threading.Event()
    manifest.routes["/manifest"] = lambda request: release.wait(WAIT_SECONDS) and manifest.document
    running = portal.api("POST", "bundles/shop/sync?wait=0")
    eventually(lambda: len(manifest.requests) == 2)
    waiting = {portal.ok("POST", "bundles/shop/sync?wait=0.1")["id"] for _ in range(3)}
    assert (running.status_code, len(waiting), len(manifest.requests)) == (202, 1, 2)
    release.set()
    eventually(lambda: portal.ok("GET", f"jobs/{min(waiting)}")["status"] == "unchanged")
    assert len(manifest.requests) == 3


def test_a_job_whose_bundle_was_edited_publishes_nothing_of_the_old(portal, manifest):
    release = threading.Event()
    old = {"bundleId": "shop", "tools": [manifest_tool("old")]}
    manifest.routes["/old"] = lambda request: release.wait(WAIT_SECONDS) and old
    portal.ok("POST", "bundles", {"bundleId": "shop", "url": f"{manifest.origin}/old"})
    eventually(lambda: manifest.requests)
    portal.ok("PATCH", "bundles/shop", {"url": manifest.url})
    release.set()
    assert portal.sync("shop").status_code == 200
    assert len(portal.ok("GET", "bundles/shop/snapshots")) == 1
    assert list(portal.agent().tools()) == ["shop__echo"]


@pytest.mark.once
def test_wait_must_be_a_number(portal, manifest):
    portal.add_bundle("shop", url=manifest.url)
    assert "wait" in portal.api("POST", "bundles/shop/sync?wait=soon").json()["errors"]
