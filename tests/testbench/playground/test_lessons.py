"""What a refusal changes: every later request, one answer, or nothing."""

import pytest

from testbench.playground.agent.lessons import Attempts, Refusal
from testbench.playground.agent.request_bodies import DEFAULT_OPTIONS, options_fault
from testbench.playground.agent.specs import ModelSpec, ProviderSpec

TOOLS = [{"function": {"name": name}} for name in ("first", "second")]


def outcome(body, said="Hi", **controls):
    """What is learned, and what is left out of this answer only."""
    model = ModelSpec(ProviderSpec("p", "http://127.0.0.1:9"), "a")
    messages = [{"role": "user", "content": said}]
    attempts = Attempts(
        model, {**DEFAULT_OPTIONS, "messages": messages, "tools": TOOLS, **controls}
    )
    is_changed = attempts.adjust(Refusal.from_body(body))
    assert (model.quirks, model.refused_tools) == (set(), {})
    attempts.accept()
    found = list(model.learned), [*model.refused_now, *model.refused_tools]
    assert is_changed == any(found)
    return found


@pytest.mark.parametrize(
    ("body", "quirk"),
    [
        ("Unsupported parameter: 'temperature' is not supported with this model.", "temperature"),
        (
            "Unsupported value: 'temperature' does not support 0.6 with this model. "
            "Only the default (1) value is supported.",
            "temperature",
        ),
        ("`temperature` is deprecated for this model.", "temperature"),
        ("Unrecognized request argument supplied: stream_options", "stream_options"),
        ([{"error": {"message": 'Unknown name "parallel_tool_calls"'}}], "parallel_tool_calls"),
    ],
)
def test_a_refusal_that_states_a_quirk_teaches_it(body, quirk):
    assert outcome(body) == ([quirk], [])


@pytest.mark.parametrize(
    ("body", "left_out"),
    [
        ("temperature: range: 0..0.5", "temperature"),
        ("`temperature` and `top_p` cannot both be specified for this model.", "temperature"),
        ("temperature is not supported when thinking is on.", "temperature"),
        ({"message": "Try again later.", "param": "temperature"}, "temperature"),
        ("Invalid schema for function 'second': 'temperature' is not supported", "second"),
        ('Unknown name "temperature" at tools[0].function_declarations[1].parameters', "second"),
        ({"message": "String too long.", "param": "tools[0].function.description"}, "first"),
    ],
)
def test_a_refusal_that_says_less_changes_one_answer(body, left_out):
    assert outcome(body) == ([], [left_out])


@pytest.mark.parametrize(
    "body",
    [
        {"message": "Unknown parameter: 'temperature'", "param": "messages[0].temperature"},
        {"detail": [{"loc": ["body", "model"], "msg": "Not found", "input": {"temperature": 1}}]},
        "Unsupported value: 'reasoning_effort' does not support 'none' with this model.",
        "tools[7] is invalid",
        None,
    ],
)
def test_a_refusal_about_something_else_changes_nothing(body):
    assert outcome(body) == ([], [])


def test_what_one_user_sends_teaches_nothing():
    words = "Unsupported parameter: 'temperature'"
    assert outcome(f"Flagged: {words}", said=words) == ([], ["temperature"])
    assert outcome(words, temperature=2) == ([], ["temperature"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stream": False}, "always streams"),
        ({"extra_body": {"model": "dearer"}}, "model cannot be set"),
        ({"top p": 1}, "not a valid name for an option"),
        ({"search": {"api_key": "made-up-value"}}, "secret"),
        ({"stop": "x" * 10_000}, "limit"),
        (["seed"], "names with values"),
    ],
)
def test_options_that_cannot_be_used_are_refused_with_the_cause(options, cause):
    assert cause in options_fault(options)


def test_vendors_own_options_are_accepted():
    options = {"max_tokens": 9, "enable_thinking": True, "extra_body": {"google": {"a": None}}}
    assert options_fault(options) is None
