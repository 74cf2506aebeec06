"""Telling a fault of a server from a tool's own orderly error."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

from mcp_types import INTERNAL_ERROR

from registry.lib.jsontext import JsonObject
from registry.lib.schemas import SchemaCheck
from registry.protocol import as_object, first_text
from testbench.json_values import leaves

Kind = Literal["crash", "hang", "internal-error", "stack-trace", "output-schema"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# A stack trace is looked for only in the start of a longer text.
MAX_SEARCHED_LENGTH = 100_000
# The Python SDK answers an uncaught exception with the code 0, in the legacy era.
_INTERNAL_CODES = (INTERNAL_ERROR, 0)

_STACK_TRACE = re.compile(
    "|".join(
        [
            # Python.
            r"Traceback \(most recent call last\)",
            r'File "[^"\n]{1,300}", line \d+, in ',
            # JavaScript, Java and .NET, also within a JSON text.
            r"(?:\n|\\n)(?:[ \t]|\\t){1,8}at [^\n]{1,300}?(?:\.\w+:\d+[:)]|:line \d+)",
            # Go, Rust, Ruby and PHP.
            r"goroutine \d+ \[running\]",
            r"panicked at [^\n]{0,300}?\.rs:\d+",
            r"\.rb:\d+:in [`']",
            r"#\d+ [^\n]{1,300}?\.php\(\d+\)",
        ]
    )
)
# How the SDKs word an uncaught exception as a tool's error. A deliberate one has its reason too.
_UNCAUGHT = re.compile(r"Error (?:executing|calling) tool \S+(?<!:)\Z|MCP error -32603\b")
# How a portal words the failure of a bundle's server, such as a REST API.
_FAILED_UPSTREAM = re.compile(r"The (?:bundle '[\w-]+'|server) (?:answered HTTP 5\d\d|failed: )")
# The SDKs check a result against its outputSchema, and send this in its place.
_REFUSED_OUTPUT = "Output validation error"


@dataclass(frozen=True)
class Fault:
    kind: Kind
    detail: str

    def __str__(self) -> str:
        return f"[{self.kind}] {self.detail}"


def faults_in(response: JsonObject, tool: JsonObject, arguments: Any) -> Iterator[Fault]:
    """Judge the JSON-RPC response to a call. The most telling fault comes first."""
    error = as_object(response.get("error"))
    result = as_object(response.get("result"))
    # A tool may echo a stack trace that it was sent.
    if (trace := _stack_trace_in(error or result)) and not _stack_trace_in(arguments):
        yield Fault("stack-trace", f"Its reply has a stack trace:\n{trace}")
    if error or result.get("isError"):
        text = str(error.get("message") if error else first_text(result))
        if _REFUSED_OUTPUT in text:
            yield Fault("output-schema", f"The server refused its own result: {text}")
        elif error.get("code") in _INTERNAL_CODES:
            yield Fault("internal-error", f"It answered with error {error['code']}: {text}")
        elif _FAILED_UPSTREAM.match(text):
            yield Fault("internal-error", text)
        elif _UNCAUGHT.match(text):
            yield Fault("internal-error", f"The tool raised an uncaught exception: {text}")
    elif result.get("resultType") != "input_required":
        yield from _faults_of_result(result, tool.get("outputSchema"))


def _faults_of_result(result: JsonObject, schema: Any) -> Iterator[Fault]:
    if not isinstance(result.get("content", []), list):
        yield Fault("internal-error", "Its result's content is not a list.")
    if not isinstance(schema, dict):
        return
    if "structuredContent" not in result:
        yield Fault("output-schema", "It has an outputSchema, but gave no structuredContent.")
    elif violations := SchemaCheck(schema).violations(result["structuredContent"]):
        yield Fault("output-schema", f"Its result breaks its outputSchema: {violations[0]}.")


def _stack_trace_in(value: Any) -> str:
    texts = (leaf for _, leaf in leaves(value) if isinstance(leaf, str))
    return next((text for text in texts if _STACK_TRACE.search(text, 0, MAX_SEARCHED_LENGTH)), "")
