"""What release 1 made of a document keeps its names, and is read again after an upgrade."""

import pytest

from registry.changes import diff
from registry.models import Bundle, Snapshot
from registry.sources.base import Contents
from registry.sources.document_versions import DocumentVersion
from tests.registry.sources.openapi.direct import Api
from tests.registry.sync.direct import sync
from tests.servers.web import Reply


def named(name, **members):
    return {"operationId": name, **members}


def body(media_type, schema):
    return {"requestBody": {"content": {media_type: {"schema": schema}}}}


def paths_by_name(api):
    return {name: url.removeprefix(api.web.origin) for name, url in api.contents.endpoints.items()}


@pytest.mark.parametrize(
    "members",
    [
        body("multipart/form-data", {"properties": {"note": {"type": "string"}}}),
        body("application/octet-stream", {"type": "string", "format": "binary"}),
        {"parameters": [{"name": "sid", "in": "cookie", "required": True}]},
    ],
)
def test_an_operation_that_release_1_left_out_takes_no_name_from_another(web, members):
    paths = {
        "/new": {"post": named("save", **members)},
        "/newer": {"post": named("post_second", **members)},
        "/first": {"post": named("save")},
        "/second": {"post": named("save")},
    }
    assert paths_by_name(Api(web, {"openapi": "3.0.3", "paths": paths})) == {
        "save": "/first",
        "post_second": "/second",
        "post_new": "/new",
        "post_newer": "/newer",
    }


def test_an_operation_that_is_still_left_out_keeps_no_name_from_another(web):
    paths = {
        "/broken": {"post": named("save", **body("application/json", {"items": {"$ref": "#/A"}}))},
        "/away": {"post": named("save", servers=[{"url": "http://localhost:9"}])},
        "/traced": {"trace": named("save")},
        "/first": {"post": named("save")},
        "/a.b": {"get": {}},
        "/a/b": {"get": {}},
        "/a/{b}": {"get": {}},
    }
    document = {"openapi": "3.0.3", "paths": paths, "A": {"not": {"$ref": "other.json"}}}
    assert paths_by_name(Api(web, document, api_key="made-up-key")) == {
        "save": "/first",
        "get_a.b": "/a.b",
        "get_a_b": "/a/b",
        "get_a_b_2": "/a/{b}",
    }


def test_picking_operations_changes_no_name(web):
    paths = {"/first": {"post": named("save")}, "/second": {"post": named("save")}}
    api = Api(web, {"openapi": "3.0.3", "paths": paths}, operations={"paths": ["/second"]})
    assert paths_by_name(api) == {"post_second": "/second"}


def test_what_cannot_be_a_tool_is_never_dropped_in_silence(web):
    item = {"get": {}, "trace": {}, "query": {}, "PUT": {}, "additionalOperations": {"COPY": {}}}
    item["post"] = {"$ref": "operations/create.yaml"}
    paths = {"/it": item, "bare": {"get": {}}, "x-note": {}}
    api = Api(web, {"openapi": "3.2.0", "paths": paths, "webhooks": {"paid": {}}})
    assert list(api.tools) == ["get_it"]
    starts = ["OpenAPI 3.2.0 is read as 3.1", "The webhooks are left out", "The path bare is"]
    starts += [f"{method} /it is left out" for method in ("TRACE", "QUERY", "PUT", "POST", "COPY")]
    assert [each[: len(start)] for each, start in zip(api.warnings, starts, strict=True)] == starts


def test_another_readers_version_is_unknown():
    stored = DocumentVersion.of(b"{}", '"v1" x', 2)
    assert DocumentVersion.from_text(stored.as_text(), 2) == stored
    assert DocumentVersion.from_text(stored.as_text(), 3) == DocumentVersion()


def paged(size_schema):
    parameter = {"name": "page[size]", "in": "query", "required": True, "schema": size_schema}
    return {"openapi": "3.0.3", "paths": {"/it": {"get": named("it", parameters=[parameter])}}}


def stored_by_release_1(origin):
    """What release 1 made of `paged()` with an integer."""
    schema = {"properties": {"page[size]": {"type": "integer"}}, "required": ["page[size]"]}
    tool = {"name": "it", "description": "GET /it", "annotations": {"readOnlyHint": True}}
    parameter = {"argument": "page[size]", "name": "page[size]", "in": "query"}
    recipe = {"method": "GET", "parameters": [parameter | {"style": "form", "explode": True}]}
    return Contents(
        tools=[tool | {"inputSchema": {"type": "object", **schema}}],
        capabilities={"tools": {}},
        endpoints={"it": f"{origin}/it"},
        bodies={"tool it": {"request": recipe}},
    )


def test_a_call_of_release_1_works_before_and_after_the_document_is_read_again(web):
    api = Api(web, paged({"type": "integer"}))
    after = api.send("it", **{"page[size]": 2})
    api.contents = stored_by_release_1(web.origin)
    api.tools = {"it": api.contents.tools[0]}
    assert api.send("it", **{"page[size]": 2}).target == after.target == "/it?page%5Bsize%5D=2"


def test_a_respelled_argument_breaks_callers_only_if_it_also_narrows(web):
    narrower = Api(web, paged({"type": "integer", "maximum": 9})).contents
    changes = diff.compare(stored_by_release_1(web.origin), narrower)
    assert [change.path[-1] for change in changes if change.breaking] == ["page[size]"]


@pytest.mark.parametrize(("publish", "status"), [("auto", "published"), ("review", "held")])
@pytest.mark.once
def test_a_stored_bundle_is_read_again_though_its_etag_is_the_same(database, web, publish, status):
    web.routes["/document"] = lambda request: (
        Reply(status=304)
        if request.headers["If-None-Match"] == '"v1"'
        else Reply(paged({"type": "integer"}), headers={"ETag": '"v1"'})
    )
    url = f"{web.origin}/document"
    bundle = Bundle.objects.create(bundle_id="api", kind="openapi", url=url, publish=publish)
    sync(bundle)
    old = Snapshot(contents=stored_by_release_1(web.origin))
    bundle.snapshots.update(definitions=old.definitions, endpoints=old.endpoints, digest=old.digest)
    bundle.set_state(etag='"v1"')

    assert sync(bundle).status == status
    changes = {change["path"]: change["breaking"] for change in bundle.snapshots.first().changes}
    assert {"request.parameters", "inputSchema.required"} <= changes.keys()
    assert not any(changes.values())
    sync(bundle)
    assert web.requests[-1].headers["If-None-Match"] == '"v1"'
