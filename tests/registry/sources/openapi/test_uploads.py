"""Bundles whose OpenAPI document is uploaded."""

import json

import pytest

from registry.lib import limits, yamltext
from registry.lib.documents import InvalidDocument
from registry.sources.openapi.uploads import Upload
from tests.registry.sources.openapi.shop import operation, shop, tool_names
from tests.servers.web import Reply
from tests.support.waiting import eventually


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("write", [yamltext.dump, lambda value: f"// Ours\n{json.dumps(value)}"])
def test_a_document_is_the_same_however_it_is_saved(write, encoding):
    saved = write(shop()).replace("\n", "\r\n").encode(encoding)
    assert Upload.read(saved) == Upload.of(shop())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b"<!doctype html><title>Swagger UI</title>", "HTML"),
        (b"%PDF-1.7\n\xe2\xe3", "not valid UTF-8"),
        (b'{"openapi": "3.1.0",\n"paths": }', "line 2"),
        (b'{"mcpServers": {}}', "not OpenAPI 3 or Swagger 2"),
        (b"openapi: 3.1.0", "no paths"),
        pytest.param(b"#" * (limits.DOCUMENT_BYTES + 1), "limit of 7 MiB", id="large"),
    ],
)
def test_a_wrong_file_names_its_cause(content, cause):
    with pytest.raises(InvalidDocument, match=cause):
        Upload.read(content)


def test_a_swagger_document_names_its_host():
    document = {"swagger": "2.0", "host": "localhost:81", "schemes": ["http"], "paths": {"/": {}}}
    assert Upload.of(document).description["origin"] == "http://localhost:81"


def test_a_host_with_a_variable_that_has_no_default_is_no_origin():
    assert Upload.of(shop("https://{tenant}.shop.test")).description["origin"] is None


def test_an_upload_is_called_kept_exported_and_reviewed(portal, web, tmp_path):
    web.routes["/ping"] = {"pong": True}
    settings = {"kind": "openapi", "publish": "review"}
    portal.add_bundle("shop", **settings, document=yamltext.dump(shop(web.origin)))
    assert json.loads(portal.agent().say("shop__ping")) == {"pong": True}
    read = portal.ok("GET", "bundles/shop")
    first = read["documentInfo"]
    assert (read["url"], first["title"], first["origin"]) == (None, "Café shop", web.origin)
    assert "document" not in read
    for body in (read, settings):
        assert portal.ok("PUT", "bundles/shop", body)["documentInfo"] == first
    portal.add_route("all", {"bundleId": "shop"})
    [listed] = portal.ok("GET", "registry/all")["bundles"]
    assert (listed["url"], len(listed["tools"])) == (None, 5)

    export = tmp_path / "export.yaml"
    export.write_text(portal.output_of("export"))
    newer = shop(web.origin, stock=operation("stock"))
    second = portal.ok("PATCH", "bundles/shop", {"document": newer})["documentInfo"]
    eventually(lambda: portal.ok("GET", "bundles/shop")["lastSync"]["status"] == "held")
    assert "stock" not in tool_names(portal)
    [event] = portal.sql("SELECT detail FROM registry_auditevent ORDER BY id DESC LIMIT 1")
    assert second["sha256"] in event["detail"]

    portal.ok("DELETE", "bundles/shop")
    assert portal.sql("SELECT 1 FROM registry_bundledocument") == []
    portal.output_of("import", str(export))
    eventually(lambda: "ping" in tool_names(portal))
    assert portal.ok("GET", "bundles/shop")["documentInfo"] == first

    # Only the sync after a change reads it.
    portal.sql("UPDATE registry_bundledocument SET packed = 'unreadable'")
    assert portal.sync("shop").json()["status"] == "unchanged"
    read = portal.ok("PATCH", "bundles/shop", {"url": f"{web.origin}/openapi.json"})
    assert read["documentInfo"] is None
    assert portal.sql("SELECT 1 FROM registry_bundledocument") == []


@pytest.mark.once
def test_credentials_go_only_to_the_base_url(portal, web):
    def errors(**members):
        body = {"bundleId": "shop", "kind": "openapi", "document": shop(web.origin), **members}
        return portal.api("POST", "bundles", body).json()["errors"]

    for credential in (
        {"apiKey": "k-1234567"},
        {"headers": {"X-A": "b"}},
        {"auth": "per-user-key"},
    ):
        assert web.origin in errors(**credential)["baseUrl"][0]
    assert "names no server" in errors(document=shop())["baseUrl"][0]
    assert "not both" in errors(url=web.origin)["url"][0]
    assert "must be an object" in errors(document=7)["document"][0]

    web.routes["/v2/ping"] = {"pong": True}
    source = {"kind": "openapi", "baseUrl": f"{web.origin}/v2", "apiKey": "k-1234567"}
    portal.add_bundle("shop", **source, document=shop(f"{web.origin}/v1"))
    portal.agent().say("shop__ping")
    assert web.received("/v2/ping")[0].headers["Authorization"] == "Bearer k-1234567"
    assert portal.api("PATCH", "bundles/shop", {"baseUrl": None}).status_code == 400


@pytest.mark.once
def test_health_is_whether_the_api_answers_and_no_sync_overrules_it(portal, web):
    web.routes["/"] = Reply(status=503)
    source = {"kind": "openapi", "baseUrl": web.origin, "apiKey": "k-1234567"}
    portal.add_bundle("shop", **source, document=shop())
    eventually(lambda: portal.ok("GET", "bundles/shop")["health"] == "down")
    portal.sync("shop")
    assert portal.ok("GET", "bundles/shop")["health"] == "down"
    web.routes["/"] = Reply(status=401)
    portal.sync("shop")
    eventually(lambda: portal.ok("GET", "bundles/shop")["health"] in ("healthy", "slow"))
    assert not any("Authorization" in request.headers for request in web.requests)
