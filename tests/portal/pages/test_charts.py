"""The overview's charts."""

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
