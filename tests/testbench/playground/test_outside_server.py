"""A route's outside server, as the Playground and the console reach it."""

import pytest

from tests.support.bench import admin_bench
from tests.support.waiting import read_until

pytestmark = pytest.mark.once


def test_a_key_file_that_has_gone_is_named_as_the_cause(new_portal, new_upstream, tmp_path):
    (vault := tmp_path / "vault").mkdir()
    (key_file := vault / "key").write_text("key-of-the-outside-server")
    upstream = new_upstream("legacy")
    portal = new_portal(PORTAL_SECRET_FOLDERS=str(vault)).start()
    portal.add_bundle("shop", **upstream.bundle)
    portal.add_route("r", "shop", endpointUrl=upstream.url, endpointKey=f"${{file:{key_file}}}")
    key_file.unlink()

    def chat():
        return portal.api("POST", "/api/agent/chat", {"message": "Hi", "routeKey": "r"})

    answer = read_until(chat, lambda response: response.status_code != 200)
    with admin_bench(portal) as bench:
        shown = bench.console("tools/list", route="r")
        page = bench.get("console", route="r").text
    assert (answer.status_code, str(key_file) in answer.json()["detail"]) == (502, True)
    assert str(key_file) in shown
    assert '<option value="gateway">' in page
