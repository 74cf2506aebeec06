"""Redacting secrets in replies, records and logs."""

import json
import random
from urllib.parse import quote

import pytest

from gateway.records.bodies import stored_body
from registry.lib.large_json.reading import read_packed
from registry.secrets.patterns import without_patterns
from registry.secrets.redaction import Redactor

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


@pytest.mark.parametrize(
    "text",
    [
        "Explain basic OAuth2 flows",
        "Basic HTML/CSS, basic internationalization and basic step-by-step guides",
        "Is Bearer token-based auth the same as Bearer OAuth2.0?",
        "The bearer self-identifies.",
        "Password: how do I reset it?",
        "Here is my secret: nobody reads manuals.",
        "Fortune cookie: tomorrow brings rain",
        "Authorization: what does it mean?",
        "if token == other or password = None:",
        "curl -d token={{token}} -d password=${PASSWORD} -d api_key=<your-key>",
        "postgres://me:{{password}}@db and http://host:8080?to=ann@example.com",
        "Compare sk-learn-compatible-estimators",
        "What does -----BEGIN PRIVATE KEY----- mean?",
    ],
)
def test_prose_about_secrets_stays(text):
    assert stored_body({"question": text}, Redactor())[1], Redactor().text(text)


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("sent Basic dXNlcjpwYXNz to it", "dXNlcjpwYXNz"),
        ("Authorization: Basic not-base64", "not-base64"),
        ("authorization: bearer my-own-words", "my-own-words"),
        ("Authorization: Token 9944b09199c6", "9944b09199c6"),
        ("Bearer my-secret-token was refused", "my-secret-token"),
        ("password: swordfish is what I use", "swordfish"),
        ("token: swordfish", "swordfish"),
        ("client_secret: swordfish was refused", "swordfish"),
        ("--password=please", "please"),
        ("-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0B", "MIIEvQ"),
    ],
)
def test_what_could_be_either_is_redacted(text, secret):
    assert secret not in Redactor().text(text)


def test_a_switch_and_a_cursor_are_no_secrets():
    arguments = {"includeCredentials": True, "nextToken": "p2", "continuation_token": "p3"}
    assert Redactor().record(arguments) == arguments


@pytest.mark.parametrize(
    ("secret", "number"),
    [("48151623", 48151623), ("48151623", 48151623.0), ("481516.230", 481516.23), ("9" * 25, 1e25)],
)
def test_a_secret_that_comes_back_as_a_number_goes_everywhere(secret, number):
    redactor = Redactor([secret])
    value, expected = {"a": [number, 7, True]}, {"a": ["[REDACTED]", 7, True]}
    assert redactor.reply(value) == redactor.for_pages(value) == expected
    assert json.loads(stored_body(value, redactor)[0]) == expected


async def test_a_large_reply_loses_a_number_too():
    packed = await read_packed(json.dumps([*range(100_000), 48151623]).encode())
    redacted = await Redactor(["48151623"]).large_reply(packed)
    assert redacted.plain()[-2:] == [99_999, "[REDACTED]"]


def test_a_definition_keeps_its_limits():
    schema = {"maximum": 10_000_000, "default": 10_000_000}
    redacted = Redactor(["10000000"]).reply(schema, identifiers=frozenset({"name"}))
    assert redacted == {"maximum": 10_000_000, "default": "[REDACTED]"}
