"""The checker, from the bench's page."""

import pytest

from tests.servers.web import Reply
from tests.support.bench import text_in


@pytest.fixture
def shop(portal, upstream):
    upstream.offer("echo", "other", resources=[{"uri": "memo://today", "name": "today"}])
    portal.add_bundle("shop", **upstream.bundle)
    return upstream


@pytest.mark.once
def test_the_checks_page_grades_any_bundle_or_connection(portal, bench, shop):
    tab, _ = bench.connect(url=shop.url)
    for place in ({"server": "shop"}, {"tab": tab}):
        shown = text_in(bench.ended(bench.post("checks/start", {"tool": "echo"}, **place)))
        assert all(part in shown for part in ("echo gave 1 block", "[MUST http-origin]", "Total: "))
    assert len(shop.called()) == 2
    portal.add_bundle(
        "own",
        kind="custom",
        prompts=[{"name": "p", "messages": [{"role": "user", "content": "Hi"}]}],
    )
    assert text_in(bench.ended(bench.post("checks/start", server="own"))).startswith("Passed")


@pytest.mark.once
def test_the_checks_page_advises_no_flag_of_the_command(portal, bench, web):
    web.routes["/mcp"] = Reply(b"No", 401)
    tab, _ = bench.connect(url=f"{web.origin}/mcp")
    shown = text_in(bench.ended(bench.post("checks/start", tab=tab)))
    assert "[credentials]" in shown
    assert "--" not in shown
