"""The fuzzer's inputs, its shrinking, and what it takes for a fault."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.lib.jsontext import canonical
from testbench.fuzzing.faults import faults_in
from testbench.fuzzing.inputs import inputs_for
from testbench.fuzzing.schemas import InputSchema
from testbench.fuzzing.shrinking import shrink
from tests.servers.scripted import text

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def shrunk(value, fails):
    async def is_failing(candidate):
        return fails(candidate)

    return asyncio.run(shrink(value, is_failing))


@pytest.mark.parametrize(
    ("value", "fails", "smallest"),
    [
        (2**63, lambda n: n >= 2**31, 2**31),
        (-(2**63), lambda n: n < -7, -8),
        (-(2**63), lambda n: abs(n) > 7, 8),
        (1e308, lambda n: n > 1e100, 1e101),
        (1e308, lambda n: n > 99, 100),
        (3.14159, lambda n: n != int(n), 0.5),
        ("x" * 500 + "'" + "y" * 500, lambda s: "'" in s, "'"),
        ("b<cd>e", lambda s: "<" in s and ">" in s, "<>"),
        ("xyzxyz", lambda s: len(s) > 2, "aaa"),
        ([5, [1], {"k": "long"}, 9], lambda items: "k" in str(items), [{"k": ""}]),
        ({"from": 77, "to": 77}, lambda r: r.get("from") == r.get("to", ""), {"from": 0, "to": 0}),
        ({"a": 7, "b": True, "c": None}, lambda members: "b" in members, {"b": False}),
    ],
)
def test_it_shrinks_to_the_smallest(value, fails, smallest):
    assert shrunk(value, fails) == smallest


@settings(derandomize=True, database=None, max_examples=60, deadline=None)
@given(JSON, st.integers(1, 5))
def test_what_is_shrunk_still_fails(value, modulus):
    def fails(candidate):
        return len(canonical(candidate)) % modulus == len(canonical(value)) % modulus

    assert fails(shrunk(value, fails))


def test_limits_are_found_behind_references():
    size = {"anyOf": [{"$ref": "#/$defs/Size"}, {"type": "null"}], "default": None}
    schema = {
        "type": "object",
        "properties": {"size": size, "zone": {"type": "string", "examples": ["UTC"]}},
        "required": ["zone"],
        "$defs": {"Size": {"type": "integer", "minimum": 3, "maximum": 77}},
    }
    inputs = inputs_for(
        InputSchema(schema), [{"zone": ""}, {"zone": "", "size": None}, {"zone": "", "size": 5}], 50
    )

    assert inputs.valid[0] == {"zone": "UTC"}
    assert all({"zone": "UTC", "size": size} in inputs.boundary for size in (3, 76, 77, None))
    assert all({"zone": "UTC", "size": size} in inputs.invalid for size in (2, 78, "text"))
    assert len(set(map(canonical, inputs.all))) == len(inputs.all)


@pytest.mark.parametrize(
    ("said", "kinds"),
    [
        ("java.lang.Error\n\tat com.a.B.run(B.java:10)", ["stack-trace"]),
        ("System.Exception\n   at A.B() in C:\\a.cs:line 5", ["stack-trace"]),
        ("panic: nil map\n\ngoroutine 1 [running]:", ["stack-trace"]),
        ("thread 'main' panicked at src/main.rs:2:5", ["stack-trace"]),
        ("app.rb:3:in `run'", ["stack-trace"]),
        ("#0 /app/a.php(12): run()", ["stack-trace"]),
        ("The bundle 'a' answered HTTP 500: oops", ["internal-error"]),
        ("The bundle 'a' answered HTTP 404: none", []),
        ("MCP error -32603: boom", ["internal-error"]),
        ("Error calling tool 'divide'", ["internal-error"]),
        ("MCP error -32602: Output validation error: n", ["output-schema"]),
        ("MCP error -32602: Input validation error: Required\n  at entities[0]", []),
        ("Error executing tool divide: b must not be 0", []),
        ("The shop opens\n  at 09:30:00", []),
    ],
)
def test_a_tools_error_is_a_fault_only_by_its_signs(said, kinds):
    response = {"result": text(said) | {"isError": True}}
    assert [fault.kind for fault in faults_in(response, {}, {})] == kinds


def test_an_echoed_stack_trace_is_no_fault():
    trace = "Traceback (most recent call last):"
    assert list(faults_in({"result": text(trace)}, {}, {"log": trace})) == []
