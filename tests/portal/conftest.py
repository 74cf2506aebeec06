"""Teams and a bundle, for the tests of pages and sign-in."""

import pytest

from tests.servers.scripted import tool


@pytest.fixture
def shop(portal, people, upstream):
    """The team blue has the route shop, which hides one tool. The team red has nothing."""
    upstream.offer(tool("echo"), tool("wipe"))
    portal.add_bundle("up", **upstream.bundle)
    portal.add_route("shop", {"bundleId": "up", "deny": ["wipe"]})
    portal.add_route("back", "up")
    people.team("blue", routes=["shop"])
    people.team("red")
    return upstream
