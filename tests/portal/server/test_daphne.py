"""The portal under daphne. The other tests run on uvicorn, which is what gets deployed."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.servers.mid_call import CALL, CAPABLE, asking, progress
from tests.servers.scripted import text
from tests.support.portals import forked_portal
from tests.support.processes import is_listening
from tests.support.sdk import sdk_client
from tests.support.waiting import WAIT_SECONDS, eventually

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def daphne_portal(tmp_path_factory):
    with forked_portal(tmp_path_factory.mktemp("daphne")) as portal:
        yield portal.start("--server", "daphne")


@pytest.fixture
def upstream(new_upstream):
    return new_upstream("legacy")


@pytest.fixture
def portal(daphne_portal, upstream):
    daphne_portal.add_bundle("up", **upstream.bundle)
    yield daphne_portal
    daphne_portal.empty()
    assert "Traceback" not in daphne_portal.output, daphne_portal.output


def test_pages_files_and_forms_are_served(portal):
    with portal.signed_in() as browser:
        page = browser.get("/admin/registry/bundle/")
        assert page.headers["Server"].lower() == "daphne"
        assert ">up<" in page.text
        assert browser.get("/static/portal/portal.css").status_code == 200
    assert "twk_" in portal.submit("/admin/registry/appkey/add/", {"name": "a", "scopes": "admin"})
    assert portal.api("GET", "/", headers={"Host": "evil.example"}).status_code == 400


def test_bodies_may_be_chunked_and_are_limited(portal):
    chunks = iter([b'{"routeKey":', b' "r"}'])
    headers = {"Content-Type": "application/json"}
    assert portal.ok("POST", "routes", content=chunks, headers=headers)["routeKey"] == "r"
    for path in ("routes", "/mcp"):
        too_big = portal.api("POST", path, content=b" " * (8 * 2**20 + 1), headers=headers)
        assert too_big.status_code == 413


@pytest.mark.parametrize(
    ("era", "path"), [("legacy", "/sse"), ("legacy", "/mcp"), ("modern", "/mcp")]
)
async def test_the_sdks_client_calls_a_tool(portal, era, path):
    async with sdk_client(portal, path, era) as client:
        assert (await client.call_tool("up__echo")).content[0].text == "echo"


def test_progress_is_streamed_and_a_client_that_gives_up_cancels_its_call(portal, upstream, era):
    def work(call):
        yield progress(call, progress=1)
        call.http.wait_for_hang_up()

    upstream.on_call(work)
    agent = portal.agent(era=era)
    with agent.streaming("tools/call", CALL | {"_meta": {"progressToken": 1}}, id="slow") as stream:
        assert next(stream)["params"]["progress"] == 1
        if era == "legacy":
            agent.notify("notifications/cancelled", {"requestId": "slow"})
    assert portal.calls("up")[0]["outcome"] == "cancelled"


def test_a_question_is_answered_while_its_stream_is_open(portal, upstream):
    asking(upstream, "roots/list")
    agent = portal.agent(era="legacy", capabilities=CAPABLE)
    with agent.streaming("tools/call", CALL) as stream:
        agent.answer(next(stream), {"roots": []})
        assert next(stream)["result"]["content"] == text('{"roots": []}')["content"]


def test_a_listening_client_hears_of_a_change(portal, upstream, era):
    with portal.agent(era=era).listening() as stream:
        upstream.offer("other")
        portal.sync("up")
        assert next(stream)["method"] == "notifications/tools/list_changed"


def test_the_log_socket_streams_refuses_strangers_and_drops_a_revoked_key(portal):
    def read_up_to(words):
        while words not in json.loads(socket.recv(WAIT_SECONDS))["message"]:
            pass

    url = f"ws://127.0.0.1:{portal.port}/ws/logs"
    with pytest.raises(InvalidStatus, match="403"), connect(url, proxy=None):
        pass
    key = portal.ok("POST", "keys", {"name": "brief", "scopes": ["bundle:up"]})
    with connect(
        url, additional_headers={"X-Api-Key": key["key"]}, proxy=None, max_queue=None
    ) as socket:
        portal.agent(key=key["key"]).say("up__echo", word="seen live")
        read_up_to("seen live")
        portal.ok("DELETE", f"keys/{key['id']}")
        with pytest.raises(ConnectionClosed, match="4401"):
            read_up_to("never")


@pytest.mark.parametrize("server", ["daphne", "uvicorn"])
@pytest.mark.slow
def test_sigterm_ends_streams_and_lets_a_call_finish(new_portal, upstream, server):
    release = threading.Event()
    upstream.on_call(lambda call: text(release.wait(WAIT_SECONDS)))
    portal = new_portal().start("--server", server)
    portal.add_bundle("up", **upstream.bundle)
    with ThreadPoolExecutor() as pool, portal.agent().listening() as stream:
        call = pool.submit(portal.agent().say, "up__echo")
        eventually(upstream.called)
        portal.server.send_signal(signal.SIGTERM)
        eventually(lambda: not is_listening(portal.port))
        release.set()
        assert call.result() == "True"
        assert all("result" in message for message in stream)
    assert portal.server.wait(WAIT_SECONDS) == 0
    assert portal.calls("up")[0]["outcome"] == "ok"
    assert "Traceback" not in portal.output
