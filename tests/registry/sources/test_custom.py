"""Bundles whose tools, prompts and resources are typed or uploaded."""

import json
import re
from html import unescape

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from registry.forms.bundle_form import BundleForm
from registry.models import Bundle

PROMPT = {
    "name": "review",
    "description": "Review code.",
    "arguments": [{"name": "code", "required": True}, {"name": "tone"}],
    "messages": [{"role": "user", "content": "{{ tone }}Review {{code}} {{other}} {% if %} \\1"}],
}
FORM = {
    "bundle_id": "own",
    "kind": "custom",
    "transport": "auto",
    "era": "auto",
    "publish": "auto",
    "isolation": "caller",
}


def test_a_prompt_is_filled_by_plain_substitution(portal, era):
    portal.add_bundle("own", kind="custom", prompts=[PROMPT])
    agent = portal.agent(era=era)
    [listed] = agent.result("prompts/list")["prompts"]
    assert listed == {
        "name": "own__review",
        "description": "Review code.",
        "arguments": PROMPT["arguments"],
    }
    result = agent.result(
        "prompts/get", {"name": "own__review", "arguments": {"code": "{{tone}}\\g<0>"}}
    )
    expected = {"type": "text", "text": "Review {{tone}}\\g<0> {{other}} {% if %} \\1"}
    assert result["messages"] == [{"role": "user", "content": expected}]
    error = agent.error("prompts/get", {"name": "own__review"})
    assert (error["code"], "needs the argument code" in error["message"]) == (-32602, True)


def test_resources_are_served_and_edits_are_published(portal):
    def read(uri):
        return portal.agent().result("resources/read", {"uri": uri})["contents"]

    logo = {"uri": "docs://logo", "mimeType": "image/png", "blob": "AAEC"}
    portal.add_bundle(
        "own", kind="custom", resources=[{"uri": "docs://guide", "text": "안내"}, logo]
    )
    assert read("mcp://own/guide") == [{"uri": "mcp://own/docs://guide", "text": "안내"}]
    assert read("mcp://own/docs://logo") == [logo | {"uri": "mcp://own/docs://logo"}]
    assert "blob" not in str(portal.agent().result("resources/list"))
    assert (
        portal.agent(era="legacy").error("resources/read", {"uri": "mcp://own/x"})["code"] == -32002
    )
    portal.ok("PATCH", "bundles/own", {"resources": [{"uri": "docs://guide", "text": ""}]})
    portal.sync("own")
    assert read("mcp://own/guide")[0]["text"] == ""


def test_a_tool_is_called_and_its_secrets_are_guarded(portal, manifest, web):
    tool = {"name": "echo", "endpoint": f"{manifest.origin}/echo?t=query-token"}
    portal.add_bundle("own", kind="custom", tools=[tool], apiKey="the-api-key")
    read = portal.ok("GET", "bundles/own")
    assert "query-token" not in f"{read} {portal.everything_stored()}"
    portal.ok("PUT", "bundles/own", read)
    assert portal.agent().call("own__echo", n=1)["structuredContent"] == {"got": {"n": 1}}
    [request] = manifest.requests
    assert (request.target, request.headers["Authorization"]) == (
        "/echo?t=query-token",
        "Bearer the-api-key",
    )
    moved = portal.api("PATCH", "bundles/own", {"tools": [tool | {"endpoint": web.origin}]})
    assert "apiKey" in moved.json()["errors"]


@pytest.mark.parametrize(
    ("field", "entries", "cause"),
    [
        ("prompts", [PROMPT, PROMPT], "review: it is listed twice"),
        ("prompts", [{"name": "p"}], "messages must be a list"),
        (
            "prompts",
            [PROMPT | {"messages": [{"role": "system", "content": "x"}]}],
            "user or assistant",
        ),
        (
            "prompts",
            [PROMPT | {"messages": [{"role": "user", "content": 7}]}],
            "content of message 1",
        ),
        ("prompts", [PROMPT | {"arguments": ["code"]}], "arguments.0 is not an object"),
        ("resources", [{"uri": "guide", "text": "x"}], "needs a scheme"),
        ("resources", [{"uri": "a:b"}], "either text or blob"),
        ("resources", [{"uri": "a:b", "blob": "?"}], "not base64"),
        ("resources", [{"uri": "a:b", "text": "x" * 7 * 2**20}], "limit of 7 MiB"),
        ("tools", [{"name": "t"}], "endpoint is missing"),
        ("tools", [{"name": "t", "endpoint": "/path"}], "baseUrl"),
        ("tools", ["t"], "item 1"),
    ],
)
@pytest.mark.once
def test_a_bad_entry_is_named_and_nothing_changes(portal, field, entries, cause):
    response = portal.api("POST", "bundles", {"bundleId": "own", "kind": "custom", field: entries})
    assert cause in " ".join(response.json()["errors"][field])
    assert portal.ok("GET", "bundles") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.once
def test_files_are_uploaded_as_people_save_them(database, admin_client, encoding):
    nameless = {key: value for key, value in PROMPT.items() if key != "name"}
    files = {
        "custom_prompts_files": SimpleUploadedFile(
            "review.json", json.dumps(nameless, indent=1).replace("\n", "\r\n").encode(encoding)
        ),
        "custom_resources_files": [
            SimpleUploadedFile("안내 1.md", "# 안내\r\n".encode(encoding)),
            SimpleUploadedFile("logo.png", b"\x89PNG\x00"),
        ],
    }
    admin_client.post("/admin/registry/bundle/add/", FORM | files)
    bundle = Bundle.objects.get()
    assert bundle.custom_prompts == [PROMPT]
    guide, logo = bundle.custom_resources
    assert (guide["uri"], guide["mimeType"], guide["text"]) == (
        "file:///%EC%95%88%EB%82%B4%201.md",
        "text/markdown",
        "# 안내\n",
    )
    assert (logo["mimeType"], logo["blob"]) == ("image/png", "iVBORwA=")


@pytest.mark.once
def test_a_broken_file_is_named_and_the_good_one_is_kept_in_the_form(database, admin_client):
    files = [
        SimpleUploadedFile("good.json", json.dumps(PROMPT).encode()),
        SimpleUploadedFile("bad.json", b"{\n,"),
    ]
    page = unescape(
        admin_client.post(
            "/admin/registry/bundle/add/", FORM | {"custom_prompts_files": files}
        ).text
    )
    assert re.search("bad.json is not valid JSON: .* at line 2, column 1", page)
    assert ("Review {{code}}" in page, Bundle.objects.exists()) == (True, False)


@pytest.mark.parametrize(
    ("field", "entry"),
    [
        ("custom_prompts", PROMPT | {"title": "Kept", "description": "two\nlines"}),
        (
            "custom_prompts",
            {
                "name": "p",
                "arguments": [],
                "messages": [{"role": "user", "content": {"type": "text", "text": '[{"a'}}],
            },
        ),
        ("custom_resources", {"uri": "a:b", "text": "\nwindows\r\n\x00"}),
        ("custom_resources", {"uri": "a:b", "text": " "}),
        (
            "custom_tools",
            {"name": "t", "endpoint": "/t", "inputSchema": {"maximum": 2**70}, "_meta": {}},
        ),
    ],
)
def test_an_entry_survives_the_form_untouched(field, entry):
    field = BundleForm.declared_fields[field]
    assert field.to_python(field.prepare_value([entry])) == [entry]
