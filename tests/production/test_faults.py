"""Faults under load. With --full-faults, outages last 30 s, and a run of 100,000 calls follows."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.benchmarks.mcp_load import process_tree
from tests.production.cluster import pinned, sdk_command
from tests.production.load import Load
from tests.servers.scripted import tool
from tests.support.processes import is_listening
from tests.support.waiting import WAIT_SECONDS, eventually

pytestmark = [pytest.mark.production, pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def outage_seconds(request):
    return 30 if request.config.option.full_faults else 0


@pytest.fixture
def load(portal, counting):
    return Load(portal, portal.new_key("bundle:up", rateLimitPerMinute=1_000_000))


def test_sigterm_fails_no_call_and_loses_no_record(portal, load):
    agent = pinned(portal, portal.agent(), 0)
    with load, ThreadPoolExecutor() as pool:
        slow = pool.submit(agent.say, "up__echo", message="slow", seconds=4)
        eventually(lambda: '"slow"' in "".join(e["message"] for e in portal.ok("GET", "/api/logs")))
        for number in (0, 1):
            portal.replicas[number].terminate()
            assert portal.replicas[number].wait(WAIT_SECONDS) == 0
            portal.start_replicas(number)
            eventually(lambda number=number: portal.metric("toolwharf_calls_total")[number] > 20)
        assert slow.result() == "slow"
    print(f"{len(load.answered)} calls, {load.handshakes} handshakes")
    assert load.failures == []
    eventually(lambda: not load.unrecorded())


def test_a_draining_replica_still_gets_the_answer_to_its_question(portal):
    portal.add_bundle("sdk", command=sdk_command(), era="legacy")
    eventually(lambda: portal.metric("toolwharf_tools") == [4, 4])
    agent = pinned(portal, portal.agent(capabilities={"elicitation": {"form": {}}}), 0)
    params = {"name": "sdk__ask", "arguments": {"topic": "t"}}
    asked = agent.result("tools/call", params)
    portal.replicas[0].terminate()
    eventually(lambda: not is_listening(portal.ports[0]))
    answers = {
        key: {"action": "accept", "content": {"word": "w"}} for key in asked["inputRequests"]
    }
    retry = params | {"requestState": asked["requestState"], "inputResponses": answers}
    assert (
        pinned(portal, agent, 1)
        .result("tools/call", retry)["content"][0]["text"]
        .startswith("t: w")
    )
    assert portal.replicas[0].wait(WAIT_SECONDS) == 0
    portal.start_replicas(0)


def test_after_sigkill_clients_recover_and_a_second_of_records_is_lost_at_most(
    portal, people, load
):
    assert people.admin.bench.states() == {}
    with load:
        for number in (0, 1):
            load.wait_for_calls(50)
            portal.replicas[number].kill()
            killed_at = time.monotonic()
            portal.replicas[number].wait()
            load.wait_for_calls()
            failed = len(load.failures)
            assert people.admin.bench.states() == {}
            load.wait_for_calls()
            assert len(load.failures) == failed <= load.clients * (number + 1)
            portal.start_replicas(number)
            eventually(lambda number=number: portal.metric("toolwharf_calls_total")[number] > 20)
            lost = {m: at for m, at in load.unrecorded().items() if at < killed_at}
            age = killed_at - min(lost.values(), default=killed_at)
            print(f"lost {len(lost)} records, the oldest {age:.2f} s old")
            assert age <= 1
            for message in load.unrecorded():
                del load.answered[message]
    print(f"{len(load.answered)} calls, {len(load.failures)} failed")


def has_recovered(portal, upstream):
    """A job runs, and its change and its log entries reach every replica."""
    eventually(lambda: portal.metric("toolwharf_database_up") == [1, 1])
    eventually(lambda: portal.api("GET", "bundles").is_success)
    portal.add_bundle("after", **upstream.bundle)
    eventually(lambda: portal.metric("toolwharf_tools") == [3, 3])
    headers = {"X-Api-Key": portal.admin_key}
    for number in (0, 1):
        url = portal.at(number, "/api/logs")
        eventually(
            lambda url=url: (
                portal.sync("after")
                and "bundle 'after'" in portal.http.get(url, headers=headers).text
            )
        )
    portal.ok("PATCH", "bundles/after", {"syncIntervalSeconds": 1})
    return eventually(
        lambda: portal.sql(
            "SELECT 1 FROM registry_syncjob WHERE trigger = 'schedule' AND status = 'unchanged'"
        )
    )


def test_calls_go_on_without_redis(portal, load, upstream, outage_seconds):
    portal.ok("DELETE", "/api/logs")
    with load:
        with portal.redis.stopped():
            load.wait_for_calls(100, outage_seconds)
            queued = portal.api("POST", "bundles/up/sync?wait=0")
        load.wait_for_calls()
    print(f"{len(load.answered)} calls")
    assert (load.failures, load.handshakes) == ([], load.clients // 2)
    eventually(lambda: not load.unrecorded())
    assert has_recovered(portal, upstream)
    eventually(lambda: portal.ok("GET", f"jobs/{queued.json()['id']}")["status"] == "unchanged")


def test_calls_go_on_without_postgresql_and_their_records_wait(
    portal, load, upstream, outage_seconds
):
    portal.ok("DELETE", "/api/logs")
    with load:
        with portal.postgresql.stopped():
            eventually(lambda: portal.metric("toolwharf_database_up") == [0, 0])
            load.wait_for_calls(50, outage_seconds)
            assert portal.http.get(f"{portal.url}/ready").json() == {"status": "degraded"}
            assert "up__echo" in portal.agent(era="legacy").say("search_tools", query="echo")
            assert portal.ok(
                "POST", "/api/test/call", {"name": "up__echo", "arguments": {"message": "api"}}
            )["result"]
            assert portal.api("POST", "/mcp", key="unknown").status_code == 401
            assert portal.api("GET", "bundles").status_code == 503
            waiting = portal.metric("toolwharf_records_waiting")
        load.wait_for_calls()
    print(f"{len(load.answered)} calls, {sum(waiting):.0f} records waited")
    assert load.failures == []
    assert min(waiting) > 0
    eventually(lambda: not load.unrecorded(), 4 * WAIT_SECONDS)
    assert has_recovered(portal, upstream)


def test_a_worker_killed_in_mid_sync_leaves_no_stuck_job_and_no_half_snapshot(portal, upstream):
    portal.add_bundle("paged", **upstream.bundle)
    upstream.offer(*(tool(f"tool{number}") for number in range(6)))
    upstream.page_size, half_read, list_page = 2, threading.Event(), upstream.list_page

    def stall_once(call):
        if call.params.get("cursor") and not half_read.is_set():
            half_read.set()
            return upstream.hang(call)
        return list_page(call)

    upstream.handlers["tools/list"] = stall_once
    job = portal.ok("POST", "bundles/paged/sync?wait=0")
    assert half_read.wait(WAIT_SECONDS)
    portal.worker.kill()
    portal.worker.wait()
    assert list(portal.agent().tools()) == ["paged__echo"]
    assert len(portal.ok("GET", "bundles/paged/snapshots")) == 1
    portal.start_worker()
    # As if the dead worker's lease had run its time.
    portal.sql("UPDATE registry_syncjob SET lease_until = lease_until - interval '20 seconds'")
    eventually(lambda: portal.ok("GET", f"jobs/{job['id']}")["status"] == "published")
    eventually(lambda: len(portal.agent().tools()) == 6)


def test_100_000_calls_leave_memory_descriptors_and_children_flat(portal, counting, request):
    if not request.config.option.full_faults:
        pytest.skip("It takes minutes. Pass --full-faults.")
    portal.add_bundle("sdk", command=sdk_command())
    eventually(lambda: portal.metric("toolwharf_tools") == [6, 6])
    samples = []
    with Load(portal, portal.new_key("bundle:up"), clients=16, pause=0) as load:
        for calls in range(20_000, 120_001, 20_000):
            agent = portal.agent(era="legacy")
            agent.say("sdk__add", a=1, b=2)
            agent.close()
            eventually(lambda calls=calls: len(load.answered) >= calls, 300)
            memory = [
                round(size / 2**20) for size in portal.metric("process_resident_memory_bytes")
            ]
            children = [len(process_tree(replica.pid)) - 1 for replica in portal.replicas]
            samples.append((memory, portal.metric("process_open_fds"), children))
            print(f"after {calls:,} calls: MiB, descriptors, children: {samples[-1]}")
    assert load.failures == []
    eventually(lambda: not load.unrecorded())
    for first, last, slack in zip(samples[0], samples[-1], (10, 20, 0), strict=True):
        assert all(after <= before + slack for before, after in zip(first, last, strict=True))
