"""A client in a page on another origin signs in through a popup, and calls a tool."""

from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.browser.actions import field, press
from tests.portal.oauth.clients import CHALLENGE, VERIFIER
from tests.servers.web import Reply
from tests.support.bench import PASSWORD
from tests.support.commands import forked
from tests.support.people import People
from tests.support.processes import listening, reserved_port

CLIENT = Path(__file__).with_name("web_client.html")


@pytest.mark.once
@pytest.mark.slow
def test_a_page_signs_in_through_a_popup_and_calls_a_tool(
    open_page, new_portal, web, upstream, tmp_path
):
    port = reserved_port()
    portal = new_portal(
        PORTAL_ALLOWED_ORIGINS=web.origin,
        PORTAL_OIDC_ISSUER=f"http://127.0.0.1:{port}/o",
        PORTAL_OIDC_CLIENT_ID="portal",
        PORTAL_OIDC_CLIENT_SECRET="the portal's secret",
        PORTAL_OIDC_NAME="Company",
    ).start()
    portal.add_bundle("up", **upstream.bundle)
    portal.add_route("shop", "up")
    with People(portal) as people:
        people.team("blue", routes=["shop"], groups={"staff": "tester"})
        member = people.member("blue")
    web.routes["/"] = Reply(CLIENT.read_bytes(), headers={"Content-Type": "text/html"})
    query = urlencode(
        {"mcp": f"{portal.url}/mcp/shop", "verifier": VERIFIER, "challenge": CHALLENGE}
    )

    def with_password(popup):
        field(popup, "Username").fill(member.name)
        field(popup, "Password").fill(PASSWORD)
        press(popup, "Sign in")

    def through_provider(popup):
        press(popup, "Sign in with Company")
        field(popup, "Name").fill("employee")
        field(popup, "Groups").fill("staff")
        press(popup, "Continue")

    arguments = [str(port), str(tmp_path), f"{portal.url}/login/oidc/callback"]
    with listening(forked("tests.servers.oidc", *arguments), port):
        for sign_in in (with_password, through_provider):
            # The first 401 is an error in the console.
            with open_page(portal, allows_errors=True) as page:
                page.goto(f"{web.origin}/?{query}")
                with page.expect_popup() as opened:
                    press(page, "Connect")
                sign_in(opened.value)
                press(opened.value, "Allow")
                expect(page.locator("output")).to_have_text("echo, ended with 200")
    assert len(upstream.called()) == 2
