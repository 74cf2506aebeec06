"""Masking JSON, JSON in a text, and messages."""

import asyncio
import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.lib import jsontext
from registry.lib.large_json.reading import read_packed
from registry.masking import stored
from registry.masking.budgets import ThreadBudget, TooCostly
from registry.masking.mask import DETECTOR_NAMES, Mask, pattern_faults
from registry.masking.masker import Masker
from registry.masking.messages import mask_message

EMAIL = "ann@example.com"
CARD = 4111111111111111
SLOW = r"(a|aa)+$"


def masker(**members):
    return Masker(Mask(**({"detect": DETECTOR_NAMES} | members)), ThreadBudget())


planted = st.sampled_from([EMAIL, f"to\n{EMAIL}", CARD, float(CARD), json.dumps({"to": [EMAIL]})])
values = st.recursive(
    planted | st.none() | st.booleans() | st.integers(-999, 999) | st.text('ab"\\\n[]{}:, é'),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["a", "pin", '"', EMAIL]), inner)
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None)
@given(values, st.sampled_from([None, 2]), st.booleans())
def test_json_in_a_text_stays_valid_and_is_masked_as_the_value_is(value, indent, is_ascii):
    text = masker(members=["pin"]).text(json.dumps([value], indent=indent, ensure_ascii=is_ascii))
    assert json.loads(text) == masker(members=["pin"]).value([value])
    assert "ann@" not in text
    assert "41111111" not in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{ "n": 1.50,\t"to": "ann\\u0040example.com" }', '{ "n": 1.50,\t"to": "[EMAIL]" }'),
        (f'See:\n```json\n{{"c": {CARD}}}\n```', 'See:\n```json\n{"c": "[CARD]"}\n```'),
        (
            '{"PIN": {"a": [1]}, "b": 2}\n{"pin": 7}',
            '{"PIN": "[MASKED]", "b": 2}\n{"pin": "[MASKED]"}',
        ),
        ('{"b": 2, "pin": "cut of', '{"b": 2, "pin": "[MASKED]"'),
        ('{"pin": 1234\nand more', '{"pin": [MASKED]\nand more'),
        ('+  "pin": null, "token": true,', '+  "pin": null, "token": true,'),
        (
            '{"phone": 2025550143, "version": "1.2.3.4"}',
            '{"phone": "[PHONE]", "version": "1.2.3.4"}',
        ),
        ('{"password": "two words"}', '{"password": "[SECRET]"}'),
        (f"[4111 1111 1111 1111] a,{CARD},b", "[[CARD]] a,[CARD],b"),
        ("EMP-17 and [EMAIL]", "[MASKED] and [EMAIL]"),
    ],
)
def test_a_text_keeps_its_layout(text, expected):
    assert masker(members=["pin"], patterns=[r"EMP-\d+", "MAIL"]).text(text) == expected


def test_members_whose_names_are_masked_stay_apart():
    assert masker().value({EMAIL: 1, "bo@example.com": 2}) == {"[EMAIL]": 1, "[EMAIL] 2": 2}


def test_a_packed_value_is_masked_as_a_plain_one():
    value = {"rows": [{"to": EMAIL, "n": n} for n in range(900)], EMAIL: f"{EMAIL} " * 3000}
    packed = asyncio.run(read_packed(jsontext.encode(value)))
    assert masker().value(packed).plain() == masker().value(value)


def test_a_message_keeps_the_protocols_members_and_its_images():
    def message(text, data):
        blob = base64.b64encode(b"\xff " + text.encode()).decode()
        content = [
            {"type": "text", "text": text},
            {"type": "image", "data": "1234", "mimeType": "image/png"},
            {"type": "resource", "resource": {"uri": "a:b", "mimeType": "text/csv", "blob": blob}},
        ]
        meta = {"toolwharf/policy": "1234", "to": text}
        return {"content": content, "structuredContent": data, "_meta": meta, "extra": data}

    mask = masker(members=["type", "text"], patterns=["1234", "text"])
    assert mask_message(mask, message(EMAIL, {"type": 1})) == message(
        "[EMAIL]", {"type": "[MASKED]"}
    )


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(", "not a valid regular expression"),
        ("a*", "empty text"),
        ("((a{999}){999}){999}", "too costly"),
        ("a(?R)", "calls itself"),
        ("a" * 1001, "at most 1,000"),
    ],
)
def test_a_bad_pattern_is_refused(pattern, cause):
    [fault] = pattern_faults([pattern, r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"])
    assert cause in fault


def test_a_costly_pattern_is_cut_off_and_then_spares_the_records():
    mask = Mask(patterns=[SLOW])
    with pytest.raises(TooCostly, match="took too long"):
        Masker(mask, ThreadBudget(0.01)).text("a" * 80 + "!")
    assert stored.masked("b", [mask]) == "b"
    assert [stored.masked(text, [mask]) for text in ("a" * 80 + "!", "b")] == ["[WITHHELD]"] * 2
