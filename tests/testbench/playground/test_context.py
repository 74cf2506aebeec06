"""What the Playground sends to a model, and how it shows the reply."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portal.demo.rules import sample_rules
from testbench.forms.shapes import shape_of
from testbench.playground.agent.context import function_name, messages_for
from testbench.playground.agent.turns import Answer, Reply, ToolCall, Turn, new_call_id
from testbench.templatetags.bench import markdown
from tests.servers.models import NAME, unpaired

CALLS = st.builds(
    lambda name, arguments, told: ToolCall(new_call_id(), name, arguments, for_model=told),
    st.sampled_from(["a", "not legal!", ""]),
    st.sampled_from(["{}", "{broken", "[]"]),
    st.sampled_from(["", "a result"]),
)
REPLIES = st.builds(Reply, st.sampled_from(["", "words"]), st.lists(CALLS, max_size=4))
ANSWERS = st.builds(Answer, st.sampled_from("ab"), st.lists(REPLIES, max_size=4))
TURNS = st.builds(Turn, st.just("earlier"), answers=st.lists(ANSWERS, max_size=2))


@given(st.lists(TURNS, max_size=4), ANSWERS, st.integers(1, 30))
def test_trimming_never_orphans_a_call_and_keeps_the_question(past, answer, length):
    system, *messages = messages_for(past, Turn("now"), answer, "Be brief.", length)
    assert unpaired(messages) is None
    assert (system["role"], messages[0]["role"]) == ("system", "user")
    assert {"role": "user", "content": "now"} in messages
    newest = [reply for reply in answer.replies if reply.text or reply.calls][-1:]
    assert len(messages) <= max(length, 1 + sum(1 + len(reply.calls) for reply in newest))
    for call in (call for reply in newest for call in reply.calls):
        assert call.id in json.dumps(messages)


def test_it_keeps_the_newest_turns_that_fit_and_each_models_own_column():
    past = [Turn(f"q{n}", answers=[Answer(m, [Reply(f"{m}{n}")]) for m in "ab"]) for n in range(3)]
    for model, said in (("b", "b"), ("c", "a")):
        messages = messages_for(past, Turn("now"), Answer(model), "", 6)
        assert [each["content"] for each in messages] == ["q1", f"{said}1", "q2", f"{said}2", "now"]


@pytest.mark.parametrize(
    ("model", "said"), [("failed", "whole"), ("new", "whole"), ("cut", "half")]
)
def test_a_model_with_no_answer_goes_on_from_one_that_did_not_fail(model, said):
    answers = [
        Answer("failed", [Reply()], error="HTTP 401"),
        Answer("cut", [Reply("half")], error="It broke off."),
        Answer("good", [Reply("whole")]),
    ]
    messages = messages_for([Turn("q", answers=answers)], Turn("now"), Answer(model), "", 9)
    assert [each["content"] for each in messages] == ["q", said, "now"]


def test_names_that_vendors_reject_become_legal_and_stay_apart():
    names = {function_name(name) for name in ("a.b", "a_b", "a b", "x" * 70, "x" * 71, "\ud800")}
    assert (len(names), all(map(NAME.fullmatch, names))) == (6, True)


def test_markdown_is_sanitised_and_loads_no_image():
    page = markdown(
        "**a** ![b](http://127.0.0.1/i.png) <img onerror=y> [c](javascript:y) <script>y</script>"
    )
    assert "<strong>a</strong>" in page
    assert not [each for each in ("<img", "<script", 'href="javascript') if each in page]


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("서울 날씨 알려줘", [{"city": "서울"}]),
        ("오늘 부산의 날씨는?", [{"city": "부산"}]),
        ("What is the weather in New York today?", [{"city": "New York"}]),
        ("오늘 날씨 어때", [{}]),
        ("달러 환율 알려줘", [{"base": "USD"}]),
        ("exchange rate of euros to dollars", [{"base": "EUR", "target": "USD"}]),
        ("a weathered border", []),
    ],
)
def test_the_sample_rules_take_arguments_from_the_message(message, arguments):
    rules = [row.rule for row in sample_rules() if row.rule.applies_to(message)]
    assert [rule.arguments_from(message, shape_of({})) for rule in rules] == arguments
