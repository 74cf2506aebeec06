"""An MCP client of either era that hides nothing of the wire."""

import json
from contextlib import contextmanager
from itertools import count

from mcp.shared.inbound import encode_header_value

REVISIONS = {"legacy": "2025-11-25", "modern": "2026-07-28"}
PREFIX = "io.modelcontextprotocol/"


def frames(response):
    """The messages of a reply, as they arrive."""
    if not response.headers.get("content-type", "").startswith("text/event-stream"):
        body = response.read()
        yield from [json.loads(body)] if body else []
        return
    for line in response.iter_lines():
        if line.startswith("data: "):
            yield json.loads(line[6:])


def text_of(result):
    return "".join(block.get("text", "") for block in result["content"])


class Agent:
    def __init__(self, http, url, key, era, capabilities=None):
        """The era may also be a legacy revision."""
        self.http, self.url, self.capabilities = http, url, capabilities or {}
        self.revision = REVISIONS.get(era, era)
        self.is_modern = era == "modern"
        self.ids = count(1)
        self.headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            **({"Authorization": f"Bearer {key}"} if key else {}),
        }
        if not self.is_modern:
            self.initialize()

    def initialize(self):
        hello = {
            "protocolVersion": self.revision,
            "capabilities": self.capabilities,
            "clientInfo": {"name": "test-agent", "version": "1"},
        }
        response = self.post(self.message("initialize", hello))
        assert response.status_code == 200, response.text
        self.greeting = response.json()["result"]
        self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        self.headers["MCP-Protocol-Version"] = self.greeting["protocolVersion"]
        self.notify("notifications/initialized")

    def message(self, method, params=None, id=None):
        params = dict(params or {})
        if self.is_modern:
            params["_meta"] = {
                f"{PREFIX}protocolVersion": self.revision,
                f"{PREFIX}clientCapabilities": self.capabilities,
                **params.get("_meta", {}),
            }
        return {"jsonrpc": "2.0", "id": id or next(self.ids), "method": method, "params": params}

    @contextmanager
    def open(self, message, headers=None):
        routing = {}
        if self.is_modern:
            routing = {"MCP-Protocol-Version": self.revision, "Mcp-Method": message["method"]}
            params = message["params"]
            name = params.get("name", params.get("uri", params.get("taskId")))
            routing |= {"Mcp-Name": encode_header_value(name)} if isinstance(name, str) else {}
        headers = self.headers | routing | (headers or {})
        with self.http.stream(
            "POST", self.url, content=json.dumps(message), headers=headers
        ) as reply:
            yield reply

    def post(self, message, headers=None):
        with self.open(message, headers) as response:
            response.read()
            return response

    def notify(self, method, params=None):
        response = self.post({"jsonrpc": "2.0", "method": method, "params": params or {}})
        assert response.status_code == 202, response.text

    def exchange(self, method, params=None):
        return list(frames(self.post(self.message(method, params))))

    def result(self, method, params=None):
        reply = self.exchange(method, params)[-1]
        assert "result" in reply, reply
        return reply["result"]

    def error(self, method, params=None):
        reply = self.exchange(method, params)[-1]
        assert "error" in reply, reply
        return reply["error"]

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}

    def call(self, name, /, **arguments):
        return self.result("tools/call", {"name": name, "arguments": arguments})

    def say(self, name, /, **arguments):
        """The text of a call that succeeds."""
        result = self.call(name, **arguments)
        assert not result.get("isError"), result
        return text_of(result)

    def error_text(self, name, /, **arguments):
        """The text of a call that fails."""
        result = self.call(name, **arguments)
        assert result.get("isError"), result
        return text_of(result)

    def answer(self, question, result):
        response = self.post({"jsonrpc": "2.0", "id": question["id"], "result": result})
        assert response.status_code == 202, response.text

    @contextmanager
    def streaming(self, method, params=None, id=None):
        with self.open(self.message(method, params, id)) as response:
            yield frames(response)

    @contextmanager
    def listening(self, *uris):
        """Notifications of changed lists, and of these resources, in the era's own way."""
        if self.is_modern:
            wanted = {f"{name}ListChanged": True for name in ("tools", "prompts", "resources")}
            wanted |= {"resourceSubscriptions": list(uris)} if uris else {}
            with self.streaming("subscriptions/listen", {"notifications": wanted}) as stream:
                assert next(stream)["params"]["notifications"] == wanted
                yield stream
            return
        with self.http.stream("GET", self.url, headers=self.headers) as response:
            assert response.status_code == 200
            for uri in uris:
                self.result("resources/subscribe", {"uri": uri})
            yield frames(response)

    def close(self):
        return self.http.delete(self.url, headers=self.headers)
