"""The pool of connections to one MCP server."""

import asyncio
import json

import pytest

from registry.outbound import Outbound
from registry.outbound.guard import AddressPolicy
from registry.outbound.http import Http
from registry.outbound.stdio_policy import StdioPolicy
from registry.protocol.failures import Overloaded
from registry.sources import open_source
from registry.sources.base import Peer
from registry.sources.mcp import exclusive, pool
from registry.sources.mcp.roots import RootFence
from registry.sources.spec import BundleSpec
from tests.servers import rough_stdio
from tests.support.processes import is_alive
from tests.support.waiting import eventually


@pytest.fixture
async def call():
    """Calls a stdio bundle that may have two processes."""
    spec = BundleSpec("rough", "mcp", command=tuple(rough_stdio.command()), max_processes=2)
    rough = open_source(spec, Outbound(Http(AddressPolicy()), StdioPolicy("admins")))

    async def call(owner, tool="pids"):
        result = await rough.request("tools/call", {"name": tool}, Peer(owner))
        return json.loads(result["content"][0]["text"])[0]

    yield call
    await rough.close()


async def until_gone(pid):
    await asyncio.to_thread(eventually, lambda: not is_alive(pid))


async def test_an_idle_connection_closes_and_is_reopened(call, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.05)
    first = await call("a")
    await until_gone(first)
    assert await call("a") != first


async def test_at_the_cap_the_connection_that_has_been_idle_longest_is_closed(call):
    first, second = await call("a"), await call("b")
    assert await call("a") == first
    await call("c")
    await until_gone(second)
    assert await call("a") == first


async def test_at_the_cap_with_all_busy_the_limit_is_named(call):
    busy = [asyncio.create_task(call(owner, "hang")) for owner in "ab"]
    await asyncio.sleep(0)
    with pytest.raises(Overloaded, match="processes are busy, and maxProcesses is 2"):
        await call("c")
    for task in busy:
        task.cancel()


async def test_a_call_that_waits_for_its_user_gives_up_its_turn_meanwhile(monkeypatch):
    monkeypatch.setattr(exclusive, "YIELD_SECONDS", 0)
    lock, answer, order = asyncio.Lock(), asyncio.Future(), []

    async def asking_call():
        async with exclusive.exclusively(lock, Peer(ask=lambda method, params: answer)) as peer:
            order.append(await peer.ask("roots/list", {}))

    first = asyncio.create_task(asking_call())
    await asyncio.sleep(0)
    async with exclusive.exclusively(lock, Peer()):
        answer.set_result("the first resumes")
        await asyncio.wait([first], timeout=0.01)
        order.append("the second ends")
    await first
    assert (order, lock.locked()) == (["the second ends", "the first resumes"], False)


def test_roots_stay_within_the_folders_of_the_command(tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    (shared / "link").symlink_to(tmp_path)
    inside = {"uri": f"{shared.as_uri()}/sub"}
    tricks = ["/..", "/%2e%2e", "/link", "-sibling"]
    outside = [
        {"uri": uri} for uri in ("file:///", str(shared), *(shared.as_uri() + t for t in tricks))
    ]
    answer = {"roots": [*outside, inside]}
    fence = RootFence(["server", str(shared)])
    assert fence.confine({"result": answer}) == {"result": {"roots": [inside]}}
    retry = fence.confine({"params": {"inputResponses": {"q": answer}}})
    assert retry["params"]["inputResponses"] == {"q": {"roots": [inside]}}
    in_cwd = RootFence(["server", "shared", "--flag="], cwd=str(tmp_path))
    assert in_cwd.confine({"result": answer}) == {"result": {"roots": [inside]}}
    assert RootFence(["server", "stdio"]).confine({"result": answer}) == {"result": answer}
