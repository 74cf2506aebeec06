"""A stdio server whose tools each have one planted fault. Its arguments name the tools to list."""

import json
import os
import sys
import time
import traceback

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
JS_TRACE = "TypeError: x is undefined\n    at look (/app/index.js:12:7)"
TOOLS = {}


def command(*names):
    return [sys.executable, "-S", __file__, *names]


class Error(Exception):
    """A JSON-RPC error, by its code and its message."""


def tool(optional=(), output=None, hints=None, **properties):
    def register(function):
        required = [name for name in properties if name not in optional]
        definition = {
            "name": function.__name__,
            "inputSchema": {"type": "object", "properties": properties, "required": required},
            "annotations": {"readOnlyHint": True} if hints is None else hints,
        }
        TOOLS[function.__name__] = (
            definition | ({"outputSchema": output} if output else {}),
            function,
        )

    return register


def said(text, **members):
    return {"content": [{"type": "text", "text": text}], **members}


def is_a(kind, *values):
    return all(type(value) is kind for value in values)


@tool(page=INTEGER)
def exits_above_a_limit(page=None, **others):
    if is_a(int, page) and page > 1000:
        os._exit(3)


@tool(name=TEXT, note=TEXT, optional=["note"])
def exits_on_nul(name=None, note=None, **others):
    if is_a(str, note) and "\0" in note:
        os._exit(4)


@tool(step={"type": "integer", "minimum": -50})
def hangs_below_zero(step=None, **others):
    if is_a(int, step) and step < 0:
        time.sleep(600)


@tool(a=INTEGER, b=INTEGER)
def divides_by_zero(a=None, b=None, **others):
    if is_a(int, a, b) and a > 0 and b == 0:
        raise Error(-32603, "division by zero")


@tool(ids={"type": "array", "items": INTEGER})
def fails_on_repeats(ids=None, **others):
    if is_a(list, ids) and len(set(map(str, ids))) < len(ids):
        raise Error(-32603, "UNIQUE constraint failed")


@tool(text=TEXT)
def leaks_on_accents(text=None, **others):
    try:
        return said(text.encode("ascii").decode()) if is_a(str, text) else None
    except UnicodeError:
        return said(traceback.format_exc(), isError=True)


@tool(filter={"type": "object", "properties": {"size": INTEGER}, "required": ["size"]})
def leaks_on_null(filter=None, **others):
    if is_a(dict, filter) and filter.get("size", 0) is None:
        return said(json.dumps({"stack": JS_TRACE}), isError=True)
    return None


@tool(unit={"enum": ["m", "km", "mi"]}, output={"type": "object", "properties": {"n": INTEGER}})
def breaks_its_schema(unit=None, **others):
    return said("", structuredContent={"n": "1" if unit == "mi" else 1})


@tool(query=TEXT, output={"type": "object"})
def forgets_its_structure(query=None, **others):
    return said("Nothing.") if query == "" else said("", structuredContent={})


@tool(title={"type": "string", "maxLength": 300})
def fails_at_its_maximum(title=None, **others):
    if is_a(str, title) and len(title) > 255:
        raise Error(-32603, "value too long for varchar(255)")


@tool(city=TEXT, days=INTEGER)
def refuses_in_order(city=None, days=None, **others):
    if not (is_a(str, city) and is_a(int, days)):
        raise Error(-32602, "Invalid params")
    return said(f"No weather at {city}: 12:30:45", isError=True) if days < 1 else None


@tool(node={"$ref": "#"})
def takes_a_tree(**others):
    pass


@tool(hints={})
def writes(**others):
    os._exit(5)


@tool(hints={"readOnlyHint": True, "openWorldHint": True})
def fetches(**others):
    os._exit(6)


def answer(method, params):
    if method == "initialize":
        identity = {"name": "planted", "version": "1"}
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": identity,
        }
    if method == "tools/list":
        return {"tools": [TOOLS[name][0] for name in sys.argv[1:] or TOOLS]}
    if method == "tools/call":
        return TOOLS[params["name"]][1](**params["arguments"]) or said("Fine.")
    raise Error(-32601, "No such method")


def main():
    if path := os.environ.get("PIDS"):
        with open(path, "a") as file:
            print(os.getpid(), file=file)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            try:
                reply = {"result": answer(request["method"], request.get("params"))}
            except Error as error:
                reply = {"error": dict(zip(("code", "message"), error.args, strict=True))}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
