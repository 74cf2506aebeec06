"""An MCP server over Streamable HTTP, written by hand so that it can say anything."""

import json
import queue
import secrets
from contextlib import suppress
from dataclasses import dataclass

from tests.servers.web import DROP, Reply, WebServer
from tests.support.waiting import eventually

MODERN = "2026-07-28"
PREFIX = "io.modelcontextprotocol/"
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
EVENT_STREAM = {"Content-Type": "text/event-stream"}


def tool(name, **members):
    return {"name": name, "inputSchema": {"type": "object"}, **members}


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def contents(uri, text):
    return {"contents": [{"uri": uri, "text": text}]}


def event(message):
    return f"data: {json.dumps({'jsonrpc': '2.0', **message})}\n\n".encode()


class Failure(Exception):
    def __init__(self, code, message, **members):
        self.error = {"code": code, "message": message, **members}


@dataclass
class Call:
    id: object
    method: str
    params: dict
    session: dict | None
    http: object

    @property
    def arguments(self):
        return self.params.get("arguments", {})

    @property
    def meta(self):
        return self.params.get("_meta", {})


class ScriptedMcp(WebServer):
    """A handler returns a result or a Reply, or yields messages and then returns a result."""

    def __init__(self, *eras, port=0):
        super().__init__(port)
        self.url = f"{self.origin}/mcp"
        self.eras = eras or ("legacy", "modern")
        self.lists = {member: [] for member in LISTS.values()} | {"tools": [tool("echo")]}
        self.page_size = 10_000
        self.greeting = {"capabilities": {"tools": {}}}
        self.sessions, self.calls, self.notices = {}, [], []
        self.answers = queue.Queue()
        self.handlers = dict.fromkeys(LISTS, self.list_page)
        self.handlers["tools/call"] = lambda call: text(call.params["name"])
        self.handlers["resources/read"] = lambda call: contents(call.params["uri"], self.url)
        self.routes["/mcp"] = self.serve
        self.listeners = []

    @property
    def bundle(self):
        return {"kind": "mcp", "url": self.url}

    def offer(self, *tools, **lists):
        self.lists |= {"tools": [tool(t) if isinstance(t, str) else t for t in tools], **lists}
        for member in lists:
            self.greeting["capabilities"].setdefault(
                "prompts" if member == "prompts" else "resources", {}
            )

    def announce_changes(self):
        """Turns on notifications outside any call, for both eras."""

        def stream(tag):
            listener = queue.Queue()
            self.listeners.append(listener)
            return drain(listener, tag)

        def drain(listener, tag):
            while not self.closed.is_set():
                with suppress(queue.Empty):
                    method, params = listener.get(timeout=0.1)
                    yield {"method": method, "params": params | tag}

        def listen(call):
            tag = {"_meta": {f"{PREFIX}subscriptionId": call.id}}
            rest = stream(tag)
            acknowledged = {"notifications": call.params["notifications"], **tag}
            yield {"method": "notifications/subscriptions/acknowledged", "params": acknowledged}
            yield from rest

        self.greeting["capabilities"] |= {
            "tools": {"listChanged": True},
            "resources": {"subscribe": True},
        }
        self.handlers |= dict.fromkeys(
            ("resources/subscribe", "resources/unsubscribe"), lambda call: {}
        )
        self.handlers["subscriptions/listen"] = listen
        self.handlers["GET"] = lambda request: Reply(map(event, stream({})), headers=EVENT_STREAM)

    def announce(self, method, **params):
        for listener in eventually(lambda: self.listeners):
            listener.put((f"notifications/{method}", params))

    def on_call(self, handler):
        self.handlers["tools/call"] = handler

    def called(self, method="tools/call"):
        return [call for call in self.calls if call.method == method]

    def list_page(self, call):
        member, start = LISTS[call.method], int(call.params.get("cursor", 0))
        entries, end = self.lists[member], start + self.page_size
        return {member: entries[start:end]} | (
            {"nextCursor": str(end)} if end < len(entries) else {}
        )

    def serve(self, request):
        session_id = request.headers.get("Mcp-Session-Id")
        if session_id and session_id not in self.sessions:
            return Reply(b"", 404)
        if request.method == "DELETE":
            del self.sessions[session_id]
            return Reply()
        if request.method == "GET":
            return self.handlers.get("GET", lambda request: Reply(b"", 405))(request)
        try:
            message = request.json
        except ValueError:
            return Reply(b"", 400)
        if "id" not in message or "method" not in message:
            (self.notices.append if "method" in message else self.answers.put)(message)
            return Reply(b"", 202)
        params = message.get("params", {})
        call = Call(
            message["id"], message["method"], params, self.sessions.get(session_id), request
        )
        self.calls.append(call)
        return self.answer(call)

    def answer(self, call):
        is_modern = f"{PREFIX}protocolVersion" in call.meta
        if ("modern" if is_modern else "legacy") not in self.eras:
            return Reply(self.response(call, error={"code": -32600, "message": "Wrong era"}), 400)
        if call.method == "initialize":
            session_id = secrets.token_hex(8)
            self.sessions[session_id] = {"hello": call.params}
            greeting = {
                "protocolVersion": "2025-11-25",
                "serverInfo": {"name": "s", "version": "1"},
            }
            reply = self.response(call, result=greeting | self.greeting)
            return Reply(reply, headers={"Mcp-Session-Id": session_id})
        if not is_modern and call.session is None:
            return Reply(self.response(call, error={"code": -32600, "message": "Shake hands"}), 400)
        if call.method == "server/discover":
            return self.response(call, result={"supportedVersions": [MODERN], **self.greeting})
        try:
            if call.method not in self.handlers:
                raise Failure(-32601, "Method not found")
            outcome = self.handlers[call.method](call)
        except Failure as failure:
            return self.response(call, error=failure.error)
        if hasattr(outcome, "__next__"):
            return Reply(self.stream(call, outcome), headers=EVENT_STREAM)
        is_raw = outcome is DROP or isinstance(outcome, Reply)
        return outcome if is_raw else self.response(call, result=outcome)

    def stream(self, call, messages):
        try:
            while True:
                yield event(next(messages))
        except StopIteration as end:
            if end.value is not None:
                yield event(self.response(call, result=end.value))

    def response(self, call, **outcome):
        if "result" in outcome and f"{PREFIX}protocolVersion" in call.meta:
            outcome["result"] = {"resultType": "complete", **outcome["result"]}
        return {"jsonrpc": "2.0", "id": call.id, **outcome}
