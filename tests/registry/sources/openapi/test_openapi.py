"""Bundles from OpenAPI documents."""

import json
from urllib.parse import unquote

import pytest

from tests.registry.sources.openapi.direct import Api
from tests.registry.sources.openapi.shop import shop
from tests.servers import fast_api
from tests.servers.web import Reply

OLDER = """\
openapi: 3.0.3
servers: [{url: /v1}]
paths:
  /files/{name}:
    parameters: [{$ref: '#/components/parameters/Name'}]
    get:
      operationId: read
      parameters:
        - {name: size, in: query, schema: {type: integer, nullable: true}}
    post:
      requestBody: {required: true, content: {application/xml: {schema: {type: object}}}}
    put:
      requestBody: {$ref: 'other.yaml#/Body'}
components:
  parameters:
    Name: {name: name, in: path, required: true, schema: {type: string}}
"""


@pytest.mark.once
def test_the_portals_own_document_becomes_a_working_bundle(portal):
    source = {"kind": "openapi", "url": f"{portal.url}/api/schema", "apiKey": portal.admin_key}
    job = portal.add_bundle("self", **source)
    assert job["problems"] == []
    agent = portal.agent()
    agent.say("self__routes_create", routeKey="made", bundles=[{"bundleId": "self"}])
    assert json.loads(agent.say("self__routes_retrieve", routeKey="made"))["bundles"]
    assert "204" in agent.say("self__routes_destroy", routeKey="made")
    assert "404" in agent.error_text("self__routes_retrieve", routeKey="made")


@pytest.mark.once
def test_a_document_from_fastapi_becomes_a_working_bundle(portal):
    with fast_api.running() as origin:
        portal.add_bundle("api", kind="openapi", url=f"{origin}/openapi.json")
        agent = portal.agent()
        tools = agent.tools()
        assert tools["api__find"]["annotations"] == {"readOnlyHint": True}
        assert tools["api__remove"]["annotations"]["destructiveHint"] is True
        children = tools["api__save"]["inputSchema"]["$defs"]["Folder"]["properties"]["children"]
        assert children["items"] == {"$ref": "#/$defs/Folder"}

        folder = {"name": "a", "children": [{"name": "b", "children": []}]}
        saved = agent.say("api__save", number=7, **folder)
        assert json.loads(saved) == {"number": 7, "folder": folder}
        found = agent.say("api__find", tag=["a&b", "é"], **{"x-team": "blue"})
        assert json.loads(found) == {"tags": ["a&b", "é"], "team": "blue"}
        assert agent.say("api__remove", number=7) == "Done (HTTP 204)."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.once
def test_a_path_value_stays_one_segment_and_the_unmappable_is_a_warning(portal, web, encoding):
    web.routes["/api.yaml"] = Reply(OLDER.encode(encoding), headers={"Content-Type": "text/yaml"})
    web.routes["/v1/files/..%2Fa%20b%3Fc%23%252F"] = Reply({"ok": True})
    job = portal.add_bundle("api", kind="openapi", url=f"{web.origin}/api.yaml")
    assert [(each["severity"], each["message"].split(": ")[1]) for each in job["problems"]] == [
        (
            "warning",
            "its body is structured data in application/xml, which the portal cannot write.",
        ),
        ("warning", "its $ref other.yaml#/Body is not within the document."),
    ]
    agent = portal.agent()
    size = agent.tools()["api__read"]["inputSchema"]["properties"]["size"]
    assert size == {"type": ["integer", "null"]}
    agent.say("api__read", name="../a b?c#%2F", size=3)
    assert web.requests[-1].target.endswith("?size=3")
    assert "cannot be '..'" in agent.error_text("api__read", name="..")


@pytest.mark.once
def test_a_document_of_another_kind_is_named(portal, web):
    web.routes["/api.json"] = {"swaggerVersion": "1.2"}
    job = portal.create_bundle("api", kind="openapi", url=f"{web.origin}/api.json")
    assert (job["status"], "but Swagger 1.2" in job["problems"][0]["message"]) == ("failed", True)


@pytest.mark.once
def test_awkward_operations_are_still_mapped(portal, web, manifest):
    def posting(name, schema, media_type="application/json"):
        body = {"required": True, "content": {media_type: {"schema": schema}}}
        return {"post": {"operationId": name, "requestBody": body}}

    base = {"properties": {"id": {"$ref": "#/Id"}, "name": {}}}
    required, form = (
        {"required": ["id", "name"]},
        "application/x-www-form-urlencoded; charset=utf-8",
    )
    paths = {
        "/a b?action=add": posting("add", base | required, form),
        "/new": posting("new", {"allOf": [{"$ref": "#/Base"}, required]}),
        "/away": {"get": {"servers": [{"url": manifest.origin}]}},
    }
    document = {"openapi": "3.1.0", "paths": paths, "Base": base, "Id": {"readOnly": True}}
    web.routes |= {"/api.json": document, "/a%20b": {}, "/new": {}}
    job = portal.add_bundle("api", kind="openapi", url=f"{web.origin}/api.json", apiKey="k" * 9)
    [problem] = job["problems"]
    assert "where the credentials are not sent" in problem["message"]
    portal.agent().say("api__add", name="x y")
    [sent] = web.received("/a%20b")
    assert (sent.target, sent.body) == ("/a%20b?action=add", b"name=x+y")
    portal.agent().say("api__new", body={"name": "x"})
    assert web.received("/new")[0].json == {"name": "x"}


@pytest.mark.once
def test_parameters_are_sent_in_their_styles_and_a_header_stays_one_line(portal, web):
    def parameter(name, place, kind, **members):
        return {"name": name, "in": place, "schema": {"type": kind}, **members}

    parameters = [
        parameter("id", "path", "string", style="matrix", required=True),
        parameter("filter", "query", "object", style="deepObject"),
        parameter("page", "query", "object"),
        parameter("tags", "query", "array", style="pipeDelimited", explode=False),
        parameter("note", "header", "string"),
    ]
    paths = {"/items/{id}": {"get": {"operationId": "find", "parameters": parameters}}}
    web.routes |= {"/api.json": {"openapi": "3.1.0", "paths": paths}, "/items/;id=7": {}}
    portal.add_bundle("api", kind="openapi", url=f"{web.origin}/api.json")
    agent = portal.agent()
    agent.say("api__find", id="7", filter={"size": 2}, page={"from": 1}, tags=["a", "b"])
    assert unquote(web.requests[-1].target) == "/items/;id=7?filter[size]=2&from=1&tags=a|b"
    assert "printable ASCII" in agent.error_text("api__find", id="7", note="a\r\nX-Other: b")
    assert len(web.received("/items/;id=7")) == 1


def test_a_servers_variable_takes_its_default(web):
    server = {"url": "/{version}", "variables": {"version": {"default": 2}}}
    assert Api(web, shop() | {"servers": [server]}).send("ping").path == "/2/ping"


@pytest.mark.parametrize("server", ["/{version}", "{{baseUrl}}/v1"])
def test_a_servers_variable_with_no_default_needs_a_base_url(web, server):
    api = Api(web, shop(server))
    assert api.tools == {}
    assert "which has no default; set baseUrl" in api.warnings[0]
    assert Api(web, shop(server), base_url=f"{web.origin}/v1").send("ping").path == "/v1/ping"
