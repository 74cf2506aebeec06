"""A legacy MCP server on stdio with bad habits, each turned on by an argument."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

TOOLS = ("pids", "environment", "big", "crash", "hang", "leak")


def command(*habits):
    return [sys.executable, "-S", __file__, *habits]


def run_tool(name, arguments, pids):
    if name == "crash":
        sys.exit(f"crashed with {os.environ.get('TOKEN')}")
    if name == "hang":
        threading.Event().wait()
    return {
        "pids": lambda: json.dumps(pids),
        "environment": lambda: json.dumps(dict(os.environ)),
        "big": lambda: "x" * arguments["size"],
        "leak": lambda: f"the token is {os.environ.get('TOKEN')}",
    }[name]()


def answer(message, pids):
    match message["method"]:
        case "initialize":
            return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
        case "tools/list":
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
            return {"result": {"tools": tools}}
        case "tools/call":
            text = run_tool(message["params"]["name"], message["params"].get("arguments"), pids)
            return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def main(habits):
    pids = [os.getpid()]
    if "stubborn-child" in habits:
        # The child inherits the ignored signal, and never reads its input.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pids.append(subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL).pid)
    if folder := os.environ.get("PID_FOLDER"):
        for pid in pids:
            Path(folder, str(pid)).touch()
    if "noisy" in habits:
        print("Welcome to the rough server", flush=True)
        print("e" * 1_000_000, file=sys.stderr, flush=True)
    if "exit" in habits:
        sys.exit(f"bad token {os.environ.get('TOKEN')}")
    if "silent" in habits:
        threading.Event().wait()
    has_shaken_hands = False
    for line in sys.stdin:
        message = json.loads(line)
        has_shaken_hands |= message.get("method") == "initialize"
        if "strict" in habits and not has_shaken_hands:
            sys.exit("a message came before the handshake")
        if "id" in message:
            print(
                json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer(message, pids)}),
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
