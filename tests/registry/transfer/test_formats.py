"""Turning other programs' files into entries."""

import json

import pytest

from registry.transfer import files
from registry.transfer.formats import entries_of

URL = "http://127.0.0.1:9/mcp"


def entries(document):
    return entries_of(files.read(json.dumps(document).encode()))


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ({"url": "http://docs/mcp"}, {"bundleId": "docs"}),
        ({"command": "uvx", "args": ["-q", "time"]}, {"bundleId": "time"}),
        ({"command": "uvx", "name": "mine"}, {"bundleId": "mine"}),
        ({"command": "run 'a b'"}, {"command": ["run", "a b"]}),
        ({"command": "/my folder/run"}, {"command": ["/my folder/run"]}),
        ({"command": "cmd", "args": ["/c", "npx", "a"]}, {"command": ["npx", "a"]}),
        ({"url": URL, "disabled": True}, {"enabled": False}),
        ({"serverUrl": URL, "type": "streamable_http"}, {"transport": "streamable-http"}),
    ],
)
def test_one_server_of_a_clients_configuration_is_understood(server, expected):
    [entry] = entries(server)
    assert not entry.error
    assert entry.members.items() >= expected.items()


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({}, "neither a command nor a url"),
        ({"url": URL, "type": "websocket"}, "not a transport"),
        ({"url": URL, "headers": ["a"]}, "headers must be an object"),
        ({"command": "run", "args": "a"}, "args must be a list"),
        ({"command": "run 'a"}, "cannot be split"),
    ],
)
def test_a_bad_server_is_named_and_spoils_no_other(server, cause):
    bad, good = entries({"mcpServers": {"bad": server, "good": {"url": URL}}})
    assert cause in bad.error
    assert not good.error


def test_names_that_give_one_id_stay_apart_in_any_order():
    def ids(*names):
        found = entries({"mcpServers": {name: {"url": f"{URL}/{name}"} for name in names}})
        return {entry.members["url"]: entry.members["bundleId"] for entry in found}

    assert len(set(ids("a-b", "a b", "날씨", "환율").values())) == 4
    assert ids("a-b", "a b", "날씨", "환율") == ids("환율", "날씨", "a b", "a-b")


def test_a_server_json_prefers_its_remote():
    remote = {"type": "sse", "url": URL, "headers": [{"name": "X-Key", "isRequired": True}]}
    package = {"registryType": "npm", "identifier": "weather"}
    [entry] = entries({"name": "io.acme/weather", "remotes": [remote], "packages": [package]})
    expected = {"transport": "sse", "url": URL, "headers": {"X-Key": "${input:X-Key}"}}
    assert entry.members.items() >= expected.items()


def test_a_server_json_with_an_image_passes_its_variables_in():
    package = {
        "registryType": "oci",
        "identifier": "acme/weather",
        "version": "2",
        "environmentVariables": [{"name": "KEY", "isRequired": True}],
    }
    [entry] = entries({"name": "io.acme/weather", "packages": [package]})
    assert " ".join(entry.members["command"]) == "docker run -i --rm -e KEY acme/weather:2"
