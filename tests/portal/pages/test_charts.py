from tests.servers.scripted import text
from tests.support.bench import text_in


def test_the_home_page_charts_calls_and_ranks_tools(portal, upstream):
    upstream.offer("busy", "<b>bad")
    upstream.on_call(lambda call: text("") | {"isError": call.params["name"] != "busy"})
    portal.add_bundle("charted", **upstream.bundle)
    agent = portal.agent()
    busy, bad = sorted(agent.tools(), key=lambda name: "bad" in name)
    for name in (busy, busy, busy, bad):
        agent.call(name)
    portal.calls("charted", 4)
    with portal.signed_in() as browser:
        for period in ("hour", "day", "month", "nonsense"):
            page = browser.get("/", params={"period": period}).text
            assert ("<svg" in page, "<b>bad" in page) == (True, False)
            busiest, failing = text_in(page).split("Busiest tools")[1].split("Most failing tools")
            assert busiest.index("busy") < busiest.index("<b>bad")
            assert ("<b>bad" in failing, "busy" in failing) == (True, False)


def test_an_admin_learns_why_a_caller_cannot_see_a_tool(portal, upstream):
    portal.add_bundle("shop", publish="review", **upstream.bundle)
    portal.add_route("till", {"bundleId": "shop", "deny": ["echo"]})
    key = portal.ok("POST", "keys", {"name": "agent", "scopes": ["route:till"]})
    upstream.offer("echo", "new")
    portal.sync("shop")

    def why(tool):
        with portal.signed_in() as browser:
            asked = {"caller": f"key:{key['id']}", "tool": tool}
            return text_in(browser.get("/why", params=asked).text)

    assert why("shop__echo").count("its deny list has 'echo'. cannot see it") == 2
    assert "waits for review" in why("shop__new")
    assert "No bundle has a tool of that name" in why("nothing\x00")
    assert portal.api("GET", "/why", key=None).status_code == 302
