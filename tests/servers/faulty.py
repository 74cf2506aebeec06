"""An MCP server that keeps every rule of both eras but the one that it is told to break."""

import fcntl
import json
import os
import signal
import sys
import threading
from pathlib import Path

MODERN, LEGACY = "2026-07-28", ("2025-06-18", "2025-11-25")
PREFIX = "io.modelcontextprotocol/"
IDENTITY = {"name": "faulty", "version": "1.2"}
OBJECT = {"type": "object"}


def command(*faults):
    return [sys.executable, "-S", __file__, *faults]


def error(code, **members):
    return {"error": {"code": code, "message": "No", **members}}


class Faulty:
    def __init__(self, *faults):
        self.faults, self.calls, self.sessions = faults, [], set()

    def pick(self, right, **wrong):
        return next((wrong[name] for name in wrong if name.replace("_", "-") in self.faults), right)

    def tools(self):
        add = {
            "name": self.pick("add", dotted_name="math.add"),
            "description": self.pick("Adds.", no_description="", huge_tool="x" * 20_000),
            "inputSchema": self.pick(
                OBJECT,
                invalid_input=OBJECT | {"required": "a"},
                array_input={"type": "array"},
                loose_ref=OBJECT | {"properties": {"a": {"$ref": "#/$defs/A"}}},
            ),
            "outputSchema": self.pick(
                OBJECT | {"required": ["sum"]}, invalid_output={"type": "thing"}
            ),
        }
        other = {"name": self.pick("wipe", repeated_name="add"), "description": "Wipes."}
        return [add, other | {"inputSchema": OBJECT}]

    def list_tools(self, cursor):
        first, second = self.tools()
        if cursor is None:
            return {"result": {"tools": [first], "nextCursor": "2"}}
        if cursor != "2":
            return self.pick(error(-32602), any_cursor={"result": {"tools": []}})
        last = {"result": {"tools": [second]} | self.pick({}, stuck_cursor={"nextCursor": "2"})}
        return self.pick(last, page_fails=error(-32603))

    def call_tool(self, params):
        self.calls.append(params["name"])
        if "crash-on-call" in self.faults:
            sys.exit("the adder overflowed")
        block = self.pick(
            {"type": "text", "text": '{"sum": 3}'}, block_without_text={"type": "text"}
        )
        result = {
            "content": self.pick([block], no_text=[]),
            "isError": self.pick(False, fails=True),
        }
        structured = self.pick({"sum": 3}, misfit={"total": 3}, unstructured=None)
        return {"result": result | ({"structuredContent": structured} if structured else {})}

    def greeting(self):
        capabilities = {"tools": {}, "resources": {}, "prompts": {}}
        capabilities |= self.pick({}, no_logging={"logging": {}})
        return {"capabilities": self.pick(capabilities, undeclared={"tools": {}})}

    def outcome(self, method, params, is_modern):
        offered = params.get("protocolVersion")
        agreed = offered if offered in LEGACY else self.pick(LEGACY[-1], any_revision=offered)
        contents = {"uri": "a://b"} | self.pick({"text": "c"}, bad_blob={"blob": "no base64!"})
        message = {
            "role": self.pick("user", system_role="system"),
            "content": {"type": "text", "text": "d"},
        }
        match method, is_modern:
            case "initialize", False:
                named = self.pick({"serverInfo": IDENTITY}, nameless={})
                agreed = self.pick(agreed, future="2099-01-01")
                return {"result": {"protocolVersion": agreed, **named, **self.greeting()}}
            case "server/discover", True:
                named = self.pick({"_meta": {f"{PREFIX}serverInfo": IDENTITY}}, anonymous={})
                return {"result": {"supportedVersions": [MODERN], **named, **self.greeting()}}
            case "ping", False:
                return self.pick({"result": {}}, no_ping=error(-32601))
            case "tools/list", _:
                return self.list_tools(params.get("cursor"))
            case "tools/call", _:
                return self.call_tool(params)
        missing = self.pick(error(-32602 if is_modern else -32002), missing_resource=error(-32603))
        return {
            "resources/list": {"result": {"resources": [{"uri": "a://b", "name": "b"}]}},
            "prompts/list": self.pick(
                {"result": {"prompts": [{"name": "p"}]}}, no_prompts=error(-32601)
            ),
            "resources/read": self.pick({"result": {"contents": [contents]}}, unreadable=missing)
            if params.get("uri") == "a://b"
            else missing,
            "prompts/get": {"result": {"messages": [message]}}
            if params.get("name") == "p"
            else self.pick(error(-32602), missing_prompt=error(-32603)),
            "toolwharf/no-such-method": self.pick(
                error(-32601), wrong_code=error(-32603), knows_all={"result": {}}, ignores=None
            ),
        }.get(method, error(-32601))

    def answer(self, message):
        """The frames that it sends for a message."""
        if "id" not in message or "method" not in message:
            is_answered = "answers-notifications" in self.faults and "method" in message
            return [{"jsonrpc": "2.0", "id": None, **error(-32601)}] * is_answered
        params = message.get("params", {})
        revision = params.get("_meta", {}).get(f"{PREFIX}protocolVersion")
        if ("legacy-only" if revision else "modern-only") in self.faults:
            outcome = error(-32601)
        elif revision not in (None, MODERN) and "any-envelope" not in self.faults:
            outcome = error(-32022, data={"supported": [MODERN], "requested": revision})
        elif (outcome := self.outcome(message["method"], params, bool(revision))) is None:
            return []
        if revision and "result" in outcome:
            outcome["result"] |= self.pick({"resultType": "complete"}, unstamped={})
            outcome["result"] |= {"ttlMs": 0, "cacheScope": "private"}
        own_id = self.pick(message["id"], text_ids=str(message["id"]), constant_id=1)
        reply = self.pick({"jsonrpc": "2.0"}, no_jsonrpc={}) | {"id": own_id, **outcome}
        if "zero-is-no-id" in self.faults and message["id"] == 0:
            return []
        asked = {"jsonrpc": "2.0", "id": "q", "method": "roots/list"}
        is_call = message["method"] == "tools/call"
        return self.pick([reply], twice=[reply, reply], asks=[asked] * is_call + [reply])

    def serve_http(self, request):
        from tests.servers.web import Reply

        session = request.headers.get("Mcp-Session-Id")
        if status := self.refusal(request, session):
            return Reply(b"", status)
        if request.method == "DELETE":
            self.sessions.discard(session)
            return Reply()
        try:
            message = request.json
        except ValueError:
            return Reply(b"", self.pick(400, chokes=500))
        is_modern = f"{PREFIX}protocolVersion" in message.get("params", {}).get("_meta", {})
        if is_modern and request.headers.get("Mcp-Method") != message["method"]:
            if "any-method-header" not in self.faults:
                return Reply({"jsonrpc": "2.0", "id": message["id"], **error(-32020)}, 400)
        elif not is_modern and not session and message.get("method") != "initialize":
            return Reply(b"", self.pick(400, sessionless=500))
        return self.http_reply(message, is_modern, Reply)

    def refusal(self, request, session):
        if request.headers.get("Origin"):
            return self.pick(403, any_origin=None)
        if request.method == "GET":
            return self.pick(405, get_is_missing=404)
        if session and session not in self.sessions:
            return self.pick(404, forgets_badly=400)
        is_unknown = (
            session and request.headers.get("MCP-Protocol-Version", LEGACY[0]) not in LEGACY
        )
        return self.pick(400, any_version_header=None) if is_unknown else None

    def http_reply(self, message, is_modern, reply_type):
        if not (frames := self.answer(message)):
            return reply_type(b"", self.pick(202, accepts_with_200=200))
        headers = self.pick({}, plain_text={"Content-Type": "text/plain"})
        if message["method"] == "initialize" and "result" in frames[-1]:
            session = self.pick("s", spaced_session="s s") + os.urandom(4).hex()
            self.sessions.add(session)
            headers["Mcp-Session-Id"] = session
        statuses = {-32022: 400, -32601: self.pick(404, always_200=200)} if is_modern else {}
        return reply_type(
            frames[-1], statuses.get(frames[-1].get("error", {}).get("code"), 200), headers
        )


def main(faults):
    server = Faulty(*faults)
    if folder := os.environ.get("PID_FOLDER"):
        Path(folder, str(os.getpid())).touch()
    if "locks" in faults or "waits-for-lock" in faults:
        lock = os.open(os.environ["LOCK"], os.O_CREAT)
        fcntl.flock(lock, fcntl.LOCK_EX | server.pick(0, locks=fcntl.LOCK_NB))
    if "slow-start" in faults:
        threading.Event().wait(1)
    if "exits" in faults:
        print(f"no token in {os.environ.get('TOKEN')}", file=sys.stderr)
        sys.exit(3)
    if "hangs" in faults:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        threading.Event().wait()
    while flood := server.pick("", floods='{"jsonrpc":"2.0","method":"a"}\n', one_line="x" * 9999):
        sys.stdout.write(flood)
    if "banner" in faults:
        print("Server started \x1b[31m")
    for line in sys.stdin:
        for frame in server.answer(json.loads(line)):
            print(json.dumps(frame), flush="buffers" not in faults)


if __name__ == "__main__":
    main(sys.argv[1:])
