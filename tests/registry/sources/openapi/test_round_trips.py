"""Generated arguments, sent in every style and body type, and decoded by real server libraries."""

import json
import subprocess
from base64 import b64encode
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openapi_core import OpenAPI
from openapi_core.testing import MockRequest
from werkzeug.datastructures import MultiDict

from tests.registry.sources.openapi.direct import ApiAtUrl
from tests.registry.sources.openapi.one_operation import (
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
from tests.servers import fast_api

seeded = settings(
    derandomize=True, max_examples=12, deadline=None, suppress_health_check=list(HealthCheck)
)

AWKWARD = "aZ9 ,.;=&|+%/?#[]\"'\\é안😀"
BYTES = "application/octet-stream"
INTEGER = {"type": "integer"}
POINT = object_of(name=STRING, size=INTEGER, on={"type": "boolean"})
SHAPES = {"scalar": STRING, "list": list_of(STRING), "object": POINT}
# openapi-core decodes a value before it splits it, so an item is kept free of its separators.
SEPARATORS = {
    "simple": ",=",
    "label": ",=.",
    "matrix": ",=;",
    "form": ",",
    "spaceDelimited": " %",
    "pipeDelimited": "|",
    "deepObject": "",
}


def texts(without=""):
    alphabet = [each for each in AWKWARD if each not in without]
    return st.text(alphabet, min_size=1, max_size=8).filter(lambda text: text.strip(". ") == text)


def points(without=""):
    return st.fixed_dictionaries(
        {"name": texts(without), "size": st.integers(), "on": st.booleans()}
    )


def values(shape, style, without=""):
    if shape == "scalar":
        return texts(without)
    without += SEPARATORS[style]
    return points(without) if shape == "object" else st.lists(texts(without), min_size=1)


def decoded(api, request, path_variable=None):
    """What openapi-core makes of a request."""
    query = parse_qsl(request.target.partition("?")[2], keep_blank_values=True)
    if "spaceDelimited" in json.dumps(api.document):
        # It looks for this one separator as it is before decoding.
        query = [(name, value.replace(" ", "%20")) for name, value in query]
    cookies = [each.split("=", 1) for each in request.headers.get("Cookie", "").split("; ") if each]
    [path] = api.document["paths"]
    arrived = MockRequest(
        "http://api",
        "post",
        path,
        path_pattern=path,
        args=MultiDict(query),
        view_args={path_variable: unquote(request.path.removeprefix("/it/"))},
        headers=dict(request.headers),
        cookies=MultiDict((name, unquote(value)) for name, value in cookies),
        data=request.body,
        content_type=request.headers.get("Content-Type", ""),
    )
    result = api.decoder.unmarshal_request(arrived)
    result.raise_for_errors()
    return result


def with_decoder(api):
    api.decoder = OpenAPI.from_dict(api.document)
    return api


# The table in OpenAPI's "Style Examples". Exploded objects in a query are among FastAPI's below.
STYLES = [
    *(
        (place, style, explode, shape)
        for place, style in [
            ("path", "simple"),
            ("path", "label"),
            ("path", "matrix"),
            ("header", "simple"),
            ("query", "form"),
            ("cookie", "form"),
        ]
        for explode in (False, True)
        for shape in SHAPES
        if (style, explode, shape) != ("form", True, "object")
    ),
    *(
        ("query", style, False, shape)
        for style in ("spaceDelimited", "pipeDelimited")
        for shape in ("list", "object")
    ),
    ("query", "deepObject", True, "object"),
]


@pytest.mark.parametrize(("place", "style", "explode", "shape"), STYLES)
def test_a_parameter_arrives_as_it_was_given(web, place, style, explode, shape):
    stated = parameter("it", place, SHAPES[shape], style=style, explode=explode)
    path = "/it/{it}" if place == "path" else "/it"
    api = with_decoder(OneOperation(web, path, parameters=[stated]))
    # openapi-core looks for a path's value under its name in a URI template.
    variable = {"label": ".it", "matrix": ";it"}.get(style, "it")
    variable += "*" if explode and style != "simple" else ""

    @seeded
    @given(values(shape, style, without="é안😀" if place == "header" else ""))
    def check(value):
        parameters = decoded(api, api.sent({"it": value}), variable).parameters
        assert getattr(parameters, place) == {"it": value}

    check()


@pytest.mark.parametrize("place", ["path", "query", "header", "cookie"])
def test_a_parameter_with_json_content_arrives_as_it_was_given(web, place):
    stated = {"name": "it", "in": place, "required": True, "content": {JSON: {"schema": POINT}}}
    path = "/it/{it}" if place == "path" else "/it"
    api = with_decoder(OneOperation(web, path, parameters=[stated]))

    @seeded
    @given(points())
    def check(value):
        assert getattr(decoded(api, api.sent({"it": value}), "it").parameters, place) == {
            "it": value
        }

    check()


MEMBERS = object_of(text=STRING, count=INTEGER, tags=list_of(STRING), point=POINT)


@pytest.mark.parametrize(
    ("media_type", "encoding", "without"),
    [
        (JSON, {}, ""),
        (FORM, {"point": {"contentType": JSON}}, ""),
        (FORM, {"point": {"style": "deepObject", "explode": True}}, ""),
        (FORM, {name: {"style": "form", "explode": False} for name in ("tags", "point")}, ","),
        (FORM, {name: {"style": "pipeDelimited"} for name in ("tags", "point")}, "|"),
        (MULTIPART, {}, ""),
    ],
)
def test_a_bodys_members_arrive_as_they_were_given(web, media_type, encoding, without):
    api = with_decoder(OneOperation(web, requestBody=body(media_type, MEMBERS, encoding=encoding)))
    members = {"text": texts(), "tags": st.lists(texts(without), min_size=1)}
    members["point"] = points(without)
    if media_type != MULTIPART:
        # openapi-core casts no part of a multipart body. FastAPI does, below.
        members["count"] = st.integers()

    @seeded
    @given(st.fixed_dictionaries(members))
    def check(value):
        assert decoded(api, api.sent(value)).body == value

    check()


def test_text_and_binary_bodies_arrive_as_they_were_given(web):
    text_api = with_decoder(OneOperation(web, requestBody=body("text/plain", STRING)))
    file_api = with_decoder(OneOperation(web, requestBody={"content": {BYTES: {}}}))

    @seeded
    @given(texts(), st.binary(min_size=1))
    def check(text, content):
        assert decoded(text_api, text_api.sent({"body": text})).body == text
        assert decoded(file_api, file_api.sent({"body": encoded(content)})).body == content

    check()


def encoded(content):
    return b64encode(content).decode()


def test_fastapi_gets_files_forms_and_an_exploded_object():
    with fast_api.running() as origin:
        api = ApiAtUrl(f"{origin}/openapi.json")

        @seeded
        @given(st.binary(), st.lists(st.binary(), min_size=1, max_size=3), texts('"\\'), points())
        def check(content, others, filename, point):
            files = {"file": encoded(content), "others": list(map(encoded, others))}
            arguments = files | {"file_filename": filename, "count": point["size"]}
            assert api.call("upload", **arguments)["structuredContent"] == arguments
            assert api.call("locate", point=point)["structuredContent"] == point

        check()


def test_qs_gets_deep_objects_of_any_depth(web, node):
    """OpenAPI and openapi-core know one level. qs is the parser of Express."""
    deep = {"style": "deepObject", "explode": True}
    api = OneOperation(
        web,
        parameters=[parameter("query", "query", {}, **deep)],
        requestBody=body(FORM, object_of(form={}), encoding={"form": deep}),
    )
    names = st.text("abé &=+", min_size=1, max_size=3)
    nested = st.recursive(
        texts(),
        lambda inner: st.lists(inner, min_size=1) | st.dictionaries(names, inner, min_size=1),
        max_leaves=8,
    )
    given_values, texts_sent = [], []

    @settings(seeded, max_examples=60)
    @given(nested)
    def send(value):
        request = api.sent({"query": value, "form": value})
        given_values.append({"query": value, "form": value})
        texts_sent.append(f"{request.target.partition('?')[2]}&{request.body.decode()}")

    send()
    script = """const texts = JSON.parse(require("fs").readFileSync(0));
        const values = texts.map((text) => require("qs").parse(text, { depth: 20 }));
        console.log(JSON.stringify(values));"""
    output = subprocess.check_output(
        [node.bin / "node", "-e", script], input=json.dumps(texts_sent), text=True, cwd=node.modules
    )
    assert json.loads(output) == given_values
