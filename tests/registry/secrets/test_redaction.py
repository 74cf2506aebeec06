"""Redacting secrets in replies, records and logs."""

import json
import random
from urllib.parse import quote

import pytest

from gateway.records.bodies import stored_body
from registry.secrets.redaction import Redactor, without_patterns

SECRET = 'p@ss "word"/1'


@pytest.mark.parametrize("form", [SECRET, json.dumps(SECRET)[1:-1], quote(SECRET, safe="")])
def test_a_known_value_goes_in_any_spelling(form):
    redactor = Redactor([SECRET])
    assert redactor.text(f"got {form}.") == "got [REDACTED]."
    assert redactor.reply({"a": [f"<{form}>"]}) == {"a": ["<[REDACTED]>"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Authorization: Bearer abc.123-xyz", "Authorization: Bearer [REDACTED]"),
        ("GET /x?api_key=abc&page=2", "GET /x?api_key=[REDACTED]&page=2"),
        ('{"password": "two words", "n": 1}', '{"password": "[REDACTED]", "n": 1}'),
        ("postgres://me:hunter2@db/x", "postgres://me:[REDACTED]@db/x"),
        (f"key twk_{'a' * 43} failed", "key [REDACTED] failed"),
        (f"sk-{'A1' * 12}", "[REDACTED]"),
    ],
)
def test_patterns_apply_to_what_is_stored_but_not_to_replies(text, expected):
    assert Redactor().text(text) == expected
    assert Redactor(["unrelated-value"]).reply(text) == text


@pytest.mark.parametrize(
    "text", ["Basic authentication is off.", "max_tokens: 100", "task-management-dashboard-view"]
)
def test_ordinary_text_stays(text):
    assert Redactor().text(text) == text


def test_the_shortcut_for_ordinary_text_skips_nothing_that_a_pattern_would_match():
    names = "Bearer Basic password passphrase secret api_key Authorization cookie credentials token"
    starts = "twk_ sk- ghp_ ghr_ github_pat_ glpat- xoxb- eyJabcdefgh.abcdefgh. a://me:"
    secrets = [f"{name}{joint}" for name in names.split() for joint in (" ", "=", '":"')]
    secrets += [*starts.split(), "-----BEGIN PRIVATE KEY-----", f"AKIA{'A' * 16} "]
    spellings = {"i": "iI\u0130\u0131", "s": "sS\u017f", "k": "kK\u212a"}
    chance, redacted = random.Random(1), 0
    for start in secrets * 20:
        spelled = (chance.choice(spellings.get(c, c + c.upper())) for c in start)
        text = f"é {chance.choice([start, ''.join(spelled)])}{'1a' * 9}@host"
        assert Redactor().text(text) == without_patterns(text)
        redacted += "[REDACTED]" in Redactor().text(text)
    assert redacted > 400


@pytest.mark.parametrize("secret", [SECRET, "plain-value", "pä\\ß\n\ud800x", "123456"])
def test_a_stored_body_loses_a_secret_however_deeply_it_is_escaped(secret):
    once = json.dumps(secret)
    for value in (secret, once, json.dumps(once), {secret: 1}, {"Token": 1}, 123456):
        body, redactor = {"a": [value]}, Redactor([secret, "123456"])
        text, is_whole = stored_body(body, redactor)
        assert (json.loads(text), is_whole) == (redactor.record(body), False)


def test_a_short_value_stays_in_replies():
    assert Redactor(["1234567"]).reply("pin 1234567") == "pin 1234567"
    assert Redactor(["1234567"]).text("pin 1234567") == "pin [REDACTED]"


def test_a_member_named_like_a_secret_loses_its_value():
    record = Redactor().record({"user": {"apiKey": "abc", "Password": 1234}, "pageToken": "p2"})
    assert record == {"user": {"apiKey": "[REDACTED]", "Password": "[REDACTED]"}, "pageToken": "p2"}


def test_a_secret_is_found_in_json_that_is_itself_within_json():
    twice = json.dumps(json.dumps({"a": 'pä"ssword'}))
    assert "ssword" not in Redactor(['pä"ssword']).reply(twice)
