"""Tasks on two replicas: any of them answers, and one takes over when the other ends."""

import signal

import pytest

from tests.production.cluster import pinned
from tests.servers.tasks import QUESTION
from tests.support.tasks import TaskAgent
from tests.support.waiting import eventually, read_until

pytestmark = pytest.mark.production


def client_at(portal, number, era, key="admin"):
    """One whose session, if its era has them, is on that replica too."""
    client = TaskAgent(portal, era, key=key)
    pinned(portal, client.agent, number)
    if era == "legacy":
        del client.agent.headers["Mcp-Session-Id"]
        client.agent.initialize()
    return client


def add_everywhere(portal, server):
    portal.add_bundle("up", **server.bundle)
    eventually(lambda: portal.metric("toolwharf_tools") == [3, 3])


def test_a_task_is_read_answered_and_cancelled_through_any_replica(portal, task_server, era):
    add_everywhere(portal, task_server)
    first, second = (client_at(portal, number, era) for number in (0, 1))
    asking, cancelled = first.start(), first.start()
    next(iter(task_server.tasks.values())).ask()
    # A legacy request then passes both: the one with its session, and the one with its task.
    for number in (0, 1):
        assert pinned(portal, second.agent, number).result("tasks/get", {"taskId": asking})
    assert second.answer(asking) == QUESTION["params"]
    assert second.said(asking) == "green"
    second.agent.result("tasks/cancel", {"taskId": cancelled})
    assert first.get(cancelled)["status"] == "cancelled"
    eventually(lambda: portal.metric("toolwharf_running_tasks") == [0, 0])
    records = read_until(
        lambda: [call["outcome"] for call in portal.calls("up", 2)],
        lambda outcomes: "working" not in outcomes,
    )
    assert records == ["ok", "cancelled"]


def test_notices_come_through_any_replica(portal, stateless_server):
    add_everywhere(portal, stateless_server)
    task_id = client_at(portal, 0, "modern").start()
    wanted = {"notifications": {"taskIds": [task_id]}}
    with client_at(portal, 1, "modern").agent.streaming("subscriptions/listen", wanted) as stream:
        assert next(stream)["params"]["notifications"] == wanted["notifications"]
        stateless_server.started().finish()
        assert any(notice["params"]["status"] == "completed" for notice in stream)


def test_another_replica_takes_over_a_stateless_servers_task(portal, stateless_server):
    add_everywhere(portal, stateless_server)
    task_id = client_at(portal, 0, "modern").start()
    portal.calls("up")
    portal.replicas[0].send_signal(signal.SIGKILL)
    portal.replicas[0].wait()
    try:
        survivor = client_at(portal, 1, "modern")
        assert survivor.get(task_id)["status"] == "working"
    finally:
        portal.start_replicas(0)
    stateless_server.started().finish()
    assert client_at(portal, 0, "modern").said(task_id) == "done"
    read_until(lambda: [call["outcome"] for call in portal.calls("up")], ["ok"].__eq__)
    assert len(stateless_server.called()) == 1
