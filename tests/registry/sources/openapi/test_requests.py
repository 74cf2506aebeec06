"""The exact requests of awkward operations, and what is refused since it would arrive wrong."""

from base64 import b64encode
from email import message_from_bytes, policy
from urllib.parse import unquote

import pytest

from tests.registry.sources.openapi.one_operation import (
    FILE,
    FORM,
    JSON,
    MULTIPART,
    STRING,
    OneOperation,
    body,
    list_of,
    object_of,
    parameter,
)

DEEP = {"style": "deepObject", "explode": True}
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
PNG = b"\x89PNG\r\n\x00\xff"
PNG_TEXT = b64encode(PNG).decode()


def parts_of(request):
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
    return {part.get_param("name", header="content-disposition"): part for part in parts}


@pytest.mark.parametrize(
    ("stated", "value", "target"),
    [
        (parameter("id", "path", {}, style="matrix", explode=True), [3, 4], "/it/;id=3;id=4"),
        (parameter("id", "path", {}, style="matrix"), "", "/it/;id"),
        (parameter("id", "path", {}), ["a,b", "c/d"], "/it/a%2Cb,c%2Fd"),
        (parameter("id", "path", {"type": "integer"}), 5.0, "/it/5"),
        (parameter("id", "query", {}, **DEEP), ["owner"], "/it?id%5B0%5D=owner"),
        (parameter("id", "query", {}, **DEEP), "plain", "/it?id=plain"),
        (parameter("id", "query", {}, explode=False), ["a,b", "c"], "/it?id=a%2Cb,c"),
        (parameter("id", "query", {}, style="tabDelimited"), ["a", "b"], "/it?id=a%09b"),
        (parameter("id", "query", {}, allowReserved=True), "a/b:c&d%2F%", "/it?id=a/b:c%26d%2F%25"),
        (parameter("id", "query", STRING, style="matrix"), "misplaced", "/it?id=misplaced"),
    ],
)
def test_a_parameters_exact_text(web, stated, value, target):
    path = "/it/{id}" if stated["in"] == "path" else "/it"
    assert OneOperation(web, path, parameters=[stated]).sent({"id": value}).target == target


@pytest.mark.parametrize(
    ("stated", "value", "cause"),
    [
        (parameter("id", "query", {}, style="pipeDelimited"), ["a|b"], "separates its parts"),
        (parameter("id", "header", {}), ["a,b"], "separates its parts"),
        (parameter("id", "path", {}, style="label", explode=True), [1.5], "separates its parts"),
        (parameter("id", "path", {}, style="label"), ".", "cannot be '..'"),
        (parameter("id", "query", {}, **DEEP), {"a][b": 1}, "square brackets"),
        (parameter("id", "query", {}), [1, None], "cannot hold null"),
        (parameter("id", "query", {}), {"tenant": "other"}, "would both be sent as tenant"),
        (parameter("id", "cookie", {}), {"session": "mine"}, "would both be sent as session"),
    ],
)
def test_a_value_that_would_arrive_as_another_is_refused(web, stated, value, cause):
    path = "/it/{id}" if stated["in"] == "path" else "/it"
    settings = {"base_url": f"{web.origin}?tenant=own", "headers": {"Cookie": "session=own"}}
    api = OneOperation(web, path, parameters=[stated], settings=settings)
    assert cause in api.refusal({"id": value})


def test_a_forms_nested_members_keep_their_places(web):
    schema = object_of(home={}, work={}, items={}, plain={})
    encoding = dict.fromkeys(["home", "work", "items"], DEEP)
    api = OneOperation(web, requestBody=body(FORM, schema, encoding=encoding))
    cities = {"home": {"city": "Oslo"}, "work": {"city": "Rome"}}
    assert unquote(api.sent(cities).body) == "home[city]=Oslo&work[city]=Rome"
    items = {"items": [{"tags": ["a", "b"]}, {"on": True}]}
    assert (
        unquote(api.sent(items).body) == "items[0][tags][0]=a&items[0][tags][1]=b&items[1][on]=true"
    )
    assert unquote(api.sent({"plain": {"city": "Oslo"}}).body) == 'plain={"city":"Oslo"}'

    exploded = {name: {"explode": True} for name in ("home", "work")}
    api = OneOperation(web, requestBody=body(FORM, schema, encoding=exploded))
    assert "home and work would both be sent as city" in api.refusal(cities)


def test_a_multipart_body_has_its_files_types_styles_and_headers(web, tmp_path):
    schema = {"allOf": [object_of(picture=FILE, link={"type": "object"}), object_of(note=STRING)]}
    encoding = {
        "picture": {"contentType": "image/jpeg, image/png", "headers": {"X-Rank": {"schema": {}}}},
        "link": DEEP,
    }
    api = OneOperation(web, requestBody=body(MULTIPART, schema, encoding=encoding))
    arguments = {"picture": PNG_TEXT, "picture_filename": 'a"\r\n.png', "picture_X-Rank": 3}
    parts = parts_of(api.sent(arguments | {"link": {"on": True}, "note": "é"}))
    assert {name: part.get_payload(decode=True) for name, part in parts.items()} == {
        "picture": PNG,
        "link[on]": b"true",
        "note": "é".encode(),
    }
    picture = parts["picture"]
    assert (picture.get_content_type(), picture["X-Rank"]) == ("image/png", "3")
    assert picture.get_filename() == "a%22%0D%0A.png"

    path = tmp_path / "secret.png"
    path.write_bytes(PNG)
    assert "in base64" in api.refusal({"picture": str(path)})
    assert "printable ASCII" in api.refusal(arguments | {"picture_X-Rank": "a\r\nb: c"})


def test_a_binary_body_takes_one_of_its_types(web):
    api = OneOperation(web, requestBody={"content": {"image/png": {}, "image/gif": {}}})
    request = api.sent({"body": PNG_TEXT})
    assert (request.body, request.headers["Content-Type"]) == (PNG, "image/png")
    chosen = api.sent({"body": PNG_TEXT, "content_type": "image/gif"})
    assert chosen.headers["Content-Type"] == "image/gif"
    assert "is not one of" in api.refusal({"body": PNG_TEXT, "content_type": "text/html"})
    # As GitHub describes a release's asset.
    assert OneOperation(web, requestBody=body("*/*", STRING)).sent({"body": PNG_TEXT}).body == PNG


def test_text_is_sent_in_its_charset(web):
    api = OneOperation(web, requestBody=body("text/csv; charset=iso-8859-1", STRING))
    assert api.sent({"body": "é"}).body == b"\xe9"
    assert "cannot be written in latin-1" in api.refusal({"body": "안"})


@pytest.mark.parametrize("types", [(JSON_PATCH, MERGE_PATCH), (MERGE_PATCH, JSON_PATCH)])
@pytest.mark.parametrize("merged", [{"type": "object"}, object_of(name=STRING)])
def test_a_patch_goes_as_the_type_that_fits_it(web, types, merged):
    schemas = {JSON_PATCH: {"type": "object"}, MERGE_PATCH: merged}
    content = {each: {"schema": schemas[each]} for each in types}
    api = OneOperation(web, method="patch", requestBody={"content": content, "required": True})
    steps = [{"op": "remove", "path": "/name"}]
    for value, media_type in [(steps, JSON_PATCH), ({"name": "a"}, MERGE_PATCH)]:
        request = api.sent({"body": value})
        assert (request.json, request.headers["Content-Type"]) == (value, media_type)
    if "name" in api.schema["properties"]:
        assert api.sent({"name": "a"}).json == {"name": "a"}
        assert "not both" in api.refusal({"name": "a", "body": steps})


def test_a_value_that_fits_two_branches_is_sent(web):
    either = {"oneOf": [object_of(a=STRING), object_of(b=STRING)]}
    api = OneOperation(web, requestBody=body(JSON, either))
    assert api.sent({"body": {"a": "x"}}).json == {"a": "x"}
    assert "not valid under any" in api.refusal({"body": "x"})


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        ({"requestBody": body("application/xml", object_of(a=STRING))}, "in application/xml"),
        ({"requestBody": body("text/xml", object_of(a=STRING))}, "in text/xml"),
        ({"requestBody": body("multipart/mixed", object_of(a=FILE))}, "in multipart/mixed"),
        ({"requestBody": body("text/plain; charset=none", STRING)}, "charset"),
        (
            {
                "requestBody": body(
                    FORM, object_of(a=object_of()), encoding={"a": {"contentType": "text/xml"}}
                )
            },
            "member a is structured data in text/xml",
        ),
        (
            {"parameters": [parameter("a", "header", list_of(STRING), required=True, **DEEP)]},
            "the style deepObject",
        ),
    ],
)
def test_what_cannot_be_sent_as_described_is_left_out(web, operation, cause):
    api = OneOperation(web, **operation)
    [warning] = api.warnings
    assert (api.tools, cause in warning) == ({}, True)


def test_what_is_not_sent_is_named(web):
    unsendable = parameter("odd", "header", list_of(STRING), **DEEP)
    api = OneOperation(web, parameters=[unsendable], requestBody=body(JSON, list_of(STRING)))
    assert api.warnings == [
        "An optional parameter of POST /it is left out: "
        "odd has the style deepObject, which cannot be used in a header."
    ]
    assert len(api.call("it", body=[])["content"]) == 1
    assert api.call("it", body=[], typo=1)["content"][-1]["text"].endswith("not sent: typo.")


def test_an_empty_list_that_a_form_cannot_hold_is_named(web):
    schema = object_of(home={"type": "object"}, tags=list_of(STRING), ids=list_of(STRING))
    encoding = {"home": DEEP, "ids": {"explode": False}}
    api = OneOperation(web, requestBody=body(FORM, schema, encoding=encoding))
    result = api.call("it", home={"city": "Oslo", "rooms": []}, tags=[], ids=[])
    assert unquote(web.requests[-1].body) == "home[city]=Oslo&ids="
    assert result["content"][-1]["text"].endswith("not sent: home[rooms], tags.")


def test_a_parameter_in_the_apis_own_spelling_is_not_taken_for_a_forms_member(web):
    parameters = [parameter("ids[]", "query", list_of(STRING))]
    api = OneOperation(web, parameters=parameters, requestBody=body(FORM, object_of(note=STRING)))
    assert len(api.call("it", note="a", **{"ids[]": []})["content"]) == 1


@pytest.mark.parametrize("method", ["post", "put", "patch"])
def test_a_write_with_no_body_names_no_content_type(web, method):
    request = OneOperation(web, method=method).sent({})
    assert (request.headers.get("Content-Type"), request.headers["Content-Length"]) == (None, "0")
