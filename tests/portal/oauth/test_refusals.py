"""Each refused sign-in or registration is in the log with its cause."""

from contextlib import contextmanager

import pytest
from yarl import URL

from registry.events import refusals
from registry.events.live_log import LogStream
from tests.portal.oauth.clients import CALLBACK, auth_log, consent


@contextmanager
def logging(portal, *causes):
    """Expect one refusal, in the live log and in what the process prints."""
    portal.ok("DELETE", "/api/logs")
    printed = len(portal.output)
    yield
    [line] = auth_log(portal)
    assert all(cause in line for cause in causes), line
    assert portal.output[printed:].count(line) == 1


@pytest.mark.once
def test_the_endpoints_of_clients_log_their_refusals(portal, raw):
    with logging(portal, raw.id, "token endpoint", "code_verifier does not match", "127.0.0.1"):
        raw.exchange(code_verifier="w" * 50)
    with logging(portal, "no such authorization code"):
        raw.exchange(code="made up")
    with logging(portal, "control character"):
        raw.exchange(code="\0")
    with logging(portal, "Mismatching redirect URI"):
        raw.exchange(redirect_uri=f"{CALLBACK}2")
    with logging(portal, "invalid_target"):
        raw.exchange(resource=f"{portal.url}/mcp/back")
    with logging(portal, "no such refresh token"):
        raw.refresh({"refresh_token": "made up"})
    with logging(portal, "'nobody'", "must register again"):
        raw.exchange(client_id="nobody")
    with logging(portal, "unsupported_grant_type"):
        raw.post(grant_type="urn:ietf:params:oauth:grant-type:device_code")
    with logging(portal, "x-www-form-urlencoded"):
        portal.api("POST", "/oauth/token", {"grant_type": "refresh_token"}, key=None)
    with logging(portal, "Method Not Allowed"):
        portal.api("GET", "/oauth/token", key=None)
    for client_id, cause in [(raw.id, "secret is missing or wrong"), ("\0", "missing or unknown")]:
        with logging(portal, repr(client_id), "revocation endpoint", cause):
            basic = (client_id, "not-the-secret")
            portal.api("POST", "/oauth/revoke", key=None, data={"token": "x"}, auth=basic)
    assert "not-the-secret" not in portal.output
    with logging(portal, "registration", "PORTAL_REDIRECT_SCHEMES"):
        portal.api("POST", "/oauth/register", {"redirect_uris": ["other://back"]}, key=None)
    with logging(portal, raw.id, "Invalid registration access token"):
        portal.api("GET", f"/oauth/register/{raw.id}", key="wrong")


@pytest.mark.once
def test_the_consent_page_logs_its_refusals(portal, raw):
    def ask(**changes):
        return raw.person.get(raw.url(**changes), follow_redirects=False)

    with logging(portal, "'<nobody>'", "No client is registered", raw.person.name):
        ask(client_id="<nobody>")
    with logging(portal, "https://elsewhere.example/", "has not registered it"):
        ask(redirect_uri="https://elsewhere.example/")
    with logging(portal, "/mcp/none", "no MCP URL open to the user"):
        ask(resource=f"{portal.url}/mcp/none")
    with logging(portal, "control character"):
        ask(client_id="a\nb")
    with logging(portal, "does not belong to a known client"):
        consent(raw.person, raw.url(), client_id="nobody")
    with logging(portal, "Code challenge required"):
        faulty = ask(code_challenge="").headers["location"]
    with logging(portal, "has denied"):
        _, denied = consent(raw.person, raw.url(), allow="")
    for back in (faulty, denied):
        assert URL(back).query.getall("iss") == [portal.url]


@pytest.mark.once
def test_a_refused_password_or_token_is_logged(portal, people, raw):
    tokens = raw.exchange()
    portal.ok("DELETE", "/api/logs")
    raw.status(tokens, "/mcp/back")
    assert "issued for another MCP URL" in auth_log(portal)[-1]
    with logging(portal, "password is wrong", raw.person.name):
        people.visitor().sign_in(raw.person.name, "a wrong one")
    with logging(portal, "password is wrong"):
        people.visitor().sign_in("a-password-in-the-wrong-field")
    assert "a-password-in-the-wrong-field" not in portal.output
    people.disable(raw.person)
    with logging(portal, "this account is disabled"):
        assert "disabled" not in people.visitor().sign_in(raw.person.name).text


@pytest.mark.once
def test_a_refused_link_or_form_is_logged_and_a_flood_of_wrong_keys_is_not(portal):
    with logging(portal, "one-time link"):
        portal.api("GET", "/login/used-up", key=None)
    with logging(portal, "invitation"):
        portal.api("GET", "/join/used-up", key=None)
    with logging(portal, "CSRF cookie not set"), portal.browser() as stranger:
        stranger.post("/login", data={"username": "admin"})
    portal.ok("DELETE", "/api/logs")
    for _ in range(20):
        portal.api("GET", "bundles", key="twk_wrong")
    assert len(auth_log(portal)) == refusals.MAX_EQUAL_LINES + 1


def test_a_flood_of_refusals_leaves_room_for_the_others(monkeypatch):
    log = LogStream()
    monkeypatch.setattr(refusals, "log", log)

    def lines_for(flood):
        before = len(log.after())
        for message, address in flood:
            refusals.log_refusal("here", message, address)
        return [entry.message for entry in log.after()[before:]]

    repeated = lines_for([("The same.", "a")] * 500)
    assert len(repeated) == refusals.MAX_EQUAL_LINES + 1
    assert "too many refusals at here" in repeated[-1]
    assert len(lines_for((f"Cause {n}.", "b") for n in range(500))) == refusals.MAX_LINES_OF_ADDRESS
    assert len(lines_for([("Another.", "a")])) == 1
    lines_for(("Spread.", f"host {n}") for n in range(500))
    assert len(log.after()) == refusals.MAX_LINES + 1
    refusals.log_refusal("elsewhere", "Still heard.")
    assert log.after()[-1].message == "Still heard."
