"""Connected clients are reviewed when something changes or expires, and at no other time."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from cryptography.fernet import Fernet, MultiFernet

from gateway.callpath.factory import build_call_path
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint import app, connected_clients
from gateway.endpoint.authentication import Authenticator
from gateway.endpoint.legacy import sessions
from registry import protocol
from registry.access.callers import Caller
from registry.catalog import catalogs
from registry.directory.published import hash_key
from registry.events.live_log import log
from tests.servers.scripted import text
from tests.support.directories import Directories, bundle_of
from tests.support.waiting import WAIT_SECONDS, eventually

HELLO = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "x"}}


class Company:
    """An endpoint in this process, with ten routes of one bundle each."""

    def __init__(self, monkeypatch):
        self.directories = Directories()
        for n in range(10):
            self.directories.put_bundle(bundle := bundle_of(f"b{n}", "x"))
            self.directories.put_route(f"r{n}", bundle.whole)
        path = build_call_path(Upstreams(None), None, None)
        cipher = MultiFernet([Fernet(Fernet.generate_key())])
        self.endpoint = app.McpEndpoint(self.directories, path, cipher)
        self.http = httpx2.AsyncClient(transport=httpx2.ASGITransport(self.endpoint))
        self.building_threads, self.reviewed, self.told = [], [], []
        build, review = catalogs.build_listing, Authenticator.catalog_or_none

        def counted_build(*arguments):
            self.building_threads.append(threading.current_thread())
            return build(*arguments)

        def counted_review(authenticator, auth):
            self.reviewed.append(auth)
            return review(authenticator, auth)

        monkeypatch.setattr(catalogs, "build_listing", counted_build)
        monkeypatch.setattr(Authenticator, "catalog_or_none", counted_review)
        monkeypatch.setattr(sessions.Session, "announce", lambda *said: self.told.append(said[1]))

    def add_keys(self, count, expires_at=None):
        callers = [Caller(f"key:{n}", f"k{n}", (f"route:r{n % 10}",)) for n in range(count)]
        self.directories.change(keys={hash_key(each.name): (each, expires_at) for each in callers})

    async def connect(self, key):
        headers = {"Authorization": f"Bearer {key}"}
        reply = await self.http.post("http://portal/mcp?meta=false", json=HELLO, headers=headers)
        assert reply.status_code == 200

    def follow_change(self):
        self.endpoint.review(self.directories.current)

    async def until(self, condition):
        await asyncio.to_thread(eventually, condition)

    async def until_sessions(self, count):
        await self.until(lambda: len(self.endpoint.clients.all) == count)


@pytest.fixture
async def company(monkeypatch):
    company = Company(monkeypatch)
    yield company
    await company.endpoint.close()


async def test_idle_sessions_cost_nothing_and_a_change_only_what_it_touches(company, monkeypatch):
    company.add_keys(600)
    for n in range(600):
        await company.connect(f"k{n}")
    tidyings = []
    monkeypatch.setattr(app, "TIDY_SECONDS", 0.01)
    monkeypatch.setattr(log, "flush", lambda: tidyings.append(1))
    company.endpoint.start()
    await company.until(lambda: len(tidyings) > 3)
    assert (len(company.building_threads), company.reviewed) == (10, [])

    company.directories.put_bundle(bundle_of("b3", "x", title="Renamed"))
    company.follow_change()
    await company.until(lambda: len(company.reviewed) == 60)
    company.directories.put_bundle(bundle_of("b4", "x", "new"))
    company.follow_change()
    await company.until(lambda: len(company.told) >= 60)
    assert company.told == ["notifications/tools/list_changed"] * 60
    assert (len(company.building_threads), len(company.reviewed)) == (12, 120)
    assert threading.current_thread() not in company.building_threads


async def test_a_revocation_reviews_only_its_own_callers_sessions(company):
    company.add_keys(20)
    for n in range(20):
        await company.connect(f"k{n}")
    keys = dict(company.directories.current.keys)
    del keys[hash_key("k7")]
    company.directories.change(keys=keys, changed_callers=frozenset(["key:7"]))
    company.follow_change()
    await company.until_sessions(19)
    assert [auth.key_hash for auth in company.reviewed] == [hash_key("k7")]


async def test_a_review_that_raises_is_reported_and_misses_no_revocation(
    company, monkeypatch, caplog
):
    company.add_keys(2)
    await company.connect("k0")
    await company.connect("k1")
    review = Authenticator.catalog_or_none

    def raise_once(authenticator, auth):
        monkeypatch.setattr(Authenticator, "catalog_or_none", review)
        raise RuntimeError("a passing fault")

    monkeypatch.setattr(Authenticator, "catalog_or_none", raise_once)
    monkeypatch.setattr(connected_clients, "RETRY_SECONDS", 0)
    company.add_keys(1)
    company.directories.change(changed_callers=frozenset(["key:1"]))
    company.follow_change()
    await company.until_sessions(1)
    assert "a passing fault" in caplog.text


async def test_a_session_ends_when_its_key_expires(company):
    company.add_keys(1)
    await company.connect("k0")
    company.add_keys(1, expires_at=time.time() + 0.3)
    company.directories.change(changed_callers=frozenset(["key:0"]))
    company.follow_change()
    await company.until_sessions(0)


async def test_a_session_ends_when_it_has_been_idle_for_long(company, monkeypatch):
    monkeypatch.setattr(sessions, "ABSENT_SECONDS", 0.01)
    monkeypatch.setattr(sessions, "IDLE_SECONDS", 0.05)
    company.add_keys(1)
    await company.connect("k0")
    await company.until_sessions(0)


async def test_the_log_says_when_a_session_is_closed_to_make_room(company, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_PER_CALLER", 2)
    company.add_keys(1)
    for _ in range(3):
        await company.connect("k0")
    assert len(company.endpoint.clients.all) == 2
    said = "Key 'k0' has reached the limit of 2 sessions, so its least recently used ones are"
    assert any(entry.message.startswith(said) for entry in log.after())


async def test_a_large_question_waits_whole_for_the_next_stream(company):
    company.add_keys(1)
    await company.connect("k0")
    [session] = company.endpoint.clients.all
    large = {"uri": "memo:a", "data": "x" * 2**20}
    question = protocol.request("task:t:q", "sampling/createMessage", large)
    session.send(question)
    session.send(protocol.notification("notifications/resources/updated", large))
    stream = session.open_stream()
    stream.close()
    events = b"".join([*await stream.take(), *await stream.take()]).splitlines()
    asked, update = (json.loads(line[6:]) for line in events if line.startswith(b"data: "))
    assert asked["params"].keys() == large.keys()
    assert update["params"] == {"uri": "memo:a"}


@pytest.fixture
def hanging(portal, upstream):
    """A key, for a bundle whose calls do not end."""
    upstream.on_call(lambda call: text(upstream.closed.wait(WAIT_SECONDS * 2)))
    portal.add_bundle("up", **upstream.bundle)
    return portal.ok("POST", "keys", {"name": "brief", "scopes": ["bundle:up"]})


CANCELLED = "The caller has lost the right to use this. The call was cancelled."


@pytest.mark.parametrize("accept", ["application/json", "application/json, text/event-stream"])
def test_a_call_gets_an_error_when_its_key_is_revoked(portal, upstream, hanging, era, accept):
    agent = portal.agent(era=era, key=hanging["key"])
    agent.headers["Accept"] = accept
    with ThreadPoolExecutor() as pool:
        error = pool.submit(agent.error, "tools/call", {"name": "up__echo"})
        eventually(upstream.called)
        portal.ok("DELETE", f"keys/{hanging['id']}")
        assert error.result()["message"] == CANCELLED


@pytest.mark.once
def test_the_upstream_stops_a_call_whose_key_is_revoked(portal, upstream, hanging):
    hang_ups = []
    upstream.on_call(lambda call: text(hang_ups.append(call.http.wait_for_hang_up())))
    agent = portal.agent(key=hanging["key"])
    with ThreadPoolExecutor() as pool:
        pool.submit(agent.error, "tools/call", {"name": "up__echo"})
        eventually(upstream.called)
        portal.ok("DELETE", f"keys/{hanging['id']}")
        assert eventually(lambda: hang_ups) == [True]


@pytest.mark.once
def test_a_call_over_sse_gets_an_error_when_its_key_is_rotated(portal, upstream, hanging):
    headers = {"Authorization": f"Bearer {hanging['key']}"}
    call = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "up__echo"}}
    with portal.http.stream("GET", f"{portal.url}/sse", headers=headers) as stream:
        events = (line[6:] for line in stream.iter_lines() if line.startswith("data: "))
        portal.ok("POST", next(events), call, key=hanging["key"])
        eventually(upstream.called)
        portal.ok("POST", f"keys/{hanging['id']}/rotate", {})
        assert [CANCELLED in event for event in events] == [True]
