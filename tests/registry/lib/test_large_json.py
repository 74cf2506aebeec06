"""Large JSON is read, redacted and written in parts, with the same result as all at once."""

import asyncio
import json
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.records.bodies import BODY_CHARACTERS, stored_body
from registry.lib import jsontext, limits
from registry.lib.large_json import reading, writing
from registry.lib.large_json.packed import PART_BYTES, PackedCollection, PackedText
from registry.secrets.redaction import Redactor

SECRET = 's3cr"et-\u00e9-value'
FRAGMENTS = [*'a"\\[]{},:\n\u00e9\u2028\U0001f600', "\ud83d-", "-\ude00", "\\u", SECRET]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=12
)
ROWS = [{"id": n, "name": f"row {n}", "tags": ["a", "b"]} for n in range(5_000)]


@pytest.fixture
def tiny_parts(monkeypatch):
    """Parts end everywhere, even in a small value."""
    monkeypatch.setattr(reading, "PART_BYTES", 23)
    monkeypatch.setattr(writing, "PART_BYTES", 7)
    monkeypatch.setattr(writing, "MAX_SMALL_VALUES", 3)
    monkeypatch.setattr(writing, "MAX_SMALL_CHARACTERS", 7)


def read(data):
    return asyncio.run(reading.read_packed(data))


def unpacked(packed, **options):
    return asyncio.run(reading.unpack(packed, **options))


def spelled(value, *, as_ascii, indent):
    text = json.dumps(value, ensure_ascii=as_ascii, indent=indent)
    return text.encode(errors="backslashreplace")


@given(values, st.booleans(), st.sampled_from([None, 1]))
def test_parts_may_end_anywhere(tiny_parts, value, as_ascii, indent):
    packed = read(spelled(value, as_ascii=as_ascii, indent=indent))
    assert json.dumps(unpacked(packed)) == json.dumps(value)
    for each in (packed, value):
        assert json.loads(asyncio.run(writing.encode(each))) == value
        line = asyncio.run(writing.encode_line([each] * 12))
        assert line.isascii()
        assert json.loads(line) == [value] * 12
        assert json.loads(json.loads(jsontext.encode(writing.JsonAsText(each)))) == value


@given(values, st.booleans())
def test_a_secret_is_redacted_wherever_a_part_ends(tiny_parts, value, as_ascii):
    redactor = Redactor([SECRET, SECRET[:9]])
    packed = read(spelled(value, as_ascii=as_ascii, indent=None))
    expected = redactor.reply(value)
    assert unpacked(asyncio.run(redactor.large_reply(packed))) == expected
    assert redactor.reply(packed) == expected


@pytest.mark.parametrize("stray", [b"", *(bytes([byte]) for byte in b'"\\[]{},: 1\x00\xff')])
async def test_it_accepts_only_what_the_parser_does(tiny_parts, stray):
    value = {"a name longer than one part": [[], {"a": "\u00e9\n"}, "x" * 30, -1.5, [None] * 6]}
    valid = spelled(value, as_ascii=False, indent=None)
    for place, removed in product(range(len(valid)), (0, 1)):
        data = valid[:place] + stray + valid[place + removed :]
        try:
            expected = jsontext.parse(data)
        except jsontext.InvalidJson:
            with pytest.raises(jsontext.InvalidJson):
                await reading.read_packed(data)
        else:
            assert await reading.unpack(await reading.read_packed(data)) == expected


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("NaN", "NaN is not a JSON value"),
        ("1e999", "out of range"),
        ("9" * 5000, "more than 4,300 digits"),
        ("[" * limits.JSON_DEPTH + "]" * limits.JSON_DEPTH, "nested deeper"),
        ("", "not valid JSON"),
        ("1]", "Extra data"),
    ],
    ids=["constant", "range", "digits", "depth", "trailing comma", "extra"],
)
def test_the_limits_hold_in_a_large_message(ending, cause):
    with pytest.raises(jsontext.InvalidJson, match=cause):
        read(f'["{"x" * 2 * PART_BYTES}", {ending}]'.encode())


def test_the_deepest_nesting_that_is_allowed_is_read():
    data = b"[" * limits.JSON_DEPTH + b"]" * limits.JSON_DEPTH
    assert unpacked(read(data)) == json.loads(data)


def test_a_repeated_name_cannot_hide_a_secret():
    data = f'{{"a": {json.dumps(SECRET)}, "pad": "{"x" * PART_BYTES}", "a": 1}}'.encode()
    redacted = asyncio.run(Redactor([SECRET]).large_reply(read(data)))
    assert b"s3cr" not in b"".join(writing.pieces(redacted))


def test_only_the_named_members_stay_packed():
    result = {"content": [{"type": "text", "text": json.dumps(ROWS)}], "rows": ROWS, "other": ROWS}
    opened = unpacked(read(json.dumps(result).encode()), keep={"content.text", "rows"})
    assert isinstance(opened["content"][0]["text"], PackedText)
    assert isinstance(opened["rows"], PackedCollection)
    assert opened["other"] == ROWS


@pytest.mark.parametrize("shape", ["rows", "text"])
def test_no_step_handles_more_than_a_part(monkeypatch, shape):
    value = {"first": 1, "value": ROWS if shape == "rows" else json.dumps(ROWS)}
    sizes = []
    parse = jsontext.parse
    monkeypatch.setattr(jsontext, "parse", lambda data: sizes.append(len(data)) or parse(data))
    packed = read(json.dumps(value).encode())
    redacted = asyncio.run(Redactor(["row 1234"]).large_reply(packed))
    for each in (redacted, value):
        sizes += map(len, writing.pieces(each))
    assert max(sizes) < 2 * PART_BYTES


@pytest.mark.parametrize(
    "value", [{"rows": ROWS}, {"a": [1], "password": "p", "text": f"{SECRET} " * 20_000}]
)
def test_a_packed_value_is_recorded_like_a_plain_one(value):
    redactor = Redactor([SECRET])
    stored, is_whole = stored_body(read(json.dumps(value).encode()), redactor)
    assert (stored, is_whole) == stored_body(value, redactor)
    assert not is_whole
    assert len(stored) < BODY_CHARACTERS + 100
