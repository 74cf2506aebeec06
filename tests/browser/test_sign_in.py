"""Signing in by OIDC, by an invitation and by OAuth, in a browser."""

from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, field, follow, press, rendered
from tests.support.commands import forked
from tests.support.people import People
from tests.support.processes import listening, reserved_port


@pytest.fixture
def with_provider(new_portal, tmp_path):
    port = reserved_port()
    portal = new_portal(
        PORTAL_OIDC_ISSUER=f"http://127.0.0.1:{port}/o",
        PORTAL_OIDC_CLIENT_ID="portal",
        PORTAL_OIDC_CLIENT_SECRET="the portal's secret",
        PORTAL_OIDC_NAME="Company",
    ).start()
    arguments = [str(port), str(tmp_path), f"{portal.url}/login/oidc/callback"]
    with listening(forked("tests.servers.oidc", *arguments), port):
        yield portal


@pytest.mark.once
@pytest.mark.slow
def test_users_sign_in_through_an_oidc_provider(open_page, with_provider):
    portal = with_provider
    portal.ok(
        "POST", "teams", {"name": "blue", "groups": {"staff": "viewer", "leads": "maintainer"}}
    )
    portal.ok("POST", "teams", {"name": "red"})

    @contextmanager
    def signed_in(name, groups, path="/"):
        # A refused sign-in is an error in the console.
        with open_page(portal, allows_errors=True) as page:
            page.goto(path)
            press(page, "Sign in with Company")
            field(page, "Name").fill(name)
            field(page, "Groups").fill(groups)
            press(page, "Continue")
            expect(page.locator("header.top")).to_be_visible()
            yield page

    def members(team):
        return portal.ok("GET", f"teams/{team}")["members"]

    with signed_in("first", "staff leads", "/teams/blue") as page:
        expect(page.get_by_role("heading", level=1)).to_have_text("Team blue")
    assert members("blue") == {"first": "maintainer"}
    assert "User 'first' signed in through Company (OIDC)" in str(portal.ok("GET", "/api/logs"))

    portal.ok("PATCH", "teams/red", {"members": {"first": "tester"}})
    with signed_in("first", "elsewhere"):
        assert (members("blue"), members("red")) == ({}, {"first": "tester"})

    # The provider's user of that name is not the portal's.
    with signed_in("admin", "staff") as page:
        expect(page.get_by_role("link", name="Audit")).to_have_count(0)
    assert "admin" not in members("blue")

    with signed_in("second", "") as page:
        expect(page.get_by_role("alert")).to_contain_text("None of your groups")
    with People(portal) as people, signed_in("second", "", people.admin.invite("red")) as page:
        expect(page.get_by_role("status")).to_have_text("You are in the team red.")
        assert portal.sql("SELECT id FROM registry_invitation") == []
        forged = page.goto("/login/oidc/callback?code=any&state=wrong")
        assert (forged.status, "was not started in" in forged.text()) == (403, True)
    assert "Traceback" not in portal.output


@pytest.mark.once
@pytest.mark.slow
def test_a_maintainer_joins_adds_a_protected_server_and_lets_a_client_in(
    open_page, portal, people, protected, web
):
    people.team("blue")
    web.routes["/back"] = b"done"
    with open_page(portal) as page:
        page.goto(people.admin.invite("blue", "maintainer"))
        field(page, "Username").fill("newcomer")
        for label in ("Password", "Password confirmation"):
            field(page, label).fill("a long password")
        press(page, "Create account and join")
        follow(page, "blue")
        follow(page, "Add bundle")
        press(page, "Fill in the form yourself")
        field(page, "Bundle ID").fill("safe")
        field(page, "URL").fill(f"{protected}/mcp")
        expect(field(page, "OAuth scopes")).to_be_hidden()
        field(page, "Authentication").select_option("per-user")
        press(page, "Save bundle")
        expect(field(page, "Status")).to_contain_text("to connect")
        follow(page, "Connect")
        press(page, "Connect")
        page.locator("[name=name]").fill("my account")
        press(page, "Go")
        expect(page.locator("h1")).to_contain_text("connected")
        trace = page.get_by_role("region", name="OAuth trace")
        trace.get_by_text("Token", exact=True).click()
        expect(trace.get_by_text("authorization_code", exact=True)).to_be_visible()
        page.goto("/teams/blue/bundles/safe")
        expect(field(page, "Status")).to_contain_text("2 tools")

        follow(page, "Test Bench")
        press(page, "+ New")
        field(page, "URL").fill(f"{protected}/mcp")
        press(page, "Connect")
        expect(page.get_by_role("alert")).to_contain_text("If the server uses OAuth")
        page.get_by_label("Sign in with").select_option("per-user")
        press(page, "Connect")
        page.locator("[name=name]:visible").fill("my other account")
        press(page, "Go")
        choose(page, "whoami")
        page.keyboard.press("Control+Enter")
        expect(rendered(page)).to_contain_text("my other account")
        page.get_by_text("OAuth trace", exact=True).click()
        expect(page.locator("[data-status=passed]:visible")).to_have_count(6)

        about = {"redirect_uris": [f"{web.origin}/back"], "client_name": "Helper"}
        query = {
            "client_id": portal.ok("POST", "/oauth/register", about, key=None)["client_id"],
            "response_type": "code",
            "code_challenge": "c" * 43,
            "code_challenge_method": "S256",
            "resource": f"{portal.url}/mcp/bundles/safe",
        }
        page.goto(f"/oauth/authorize?{urlencode(query)}")
        expect(page.locator("main")).to_contain_text("It asks to use the bundle safe as newcomer")
        web.routes["/favicon.ico"] = b""
        press(page, "Allow")
        page.wait_for_url(f"{web.origin}/back?code=*")
