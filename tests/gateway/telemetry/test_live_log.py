"""The live log, over HTTP and over its websocket."""

import json
import re

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from registry.events.live_log import LogStream
from tests.support.waiting import WAIT_SECONDS, eventually, read_until


def messages(portal, key="admin", query=""):
    return "\n".join(
        f"{e['level']} {e['category']} {e['message']}"
        for e in portal.ok("GET", f"/api/logs{query}", key=key)
    )


def socket(portal, query="", **headers):
    return connect(
        f"{portal.url.replace('http', 'ws')}/ws/logs{query}",
        additional_headers=headers,
        proxy=None,
        max_queue=None,
    )


def receive_until(connection, words):
    entries = []
    while not entries or words not in entries[-1]["message"]:
        entries.append(json.loads(connection.recv(WAIT_SECONDS)))
    return entries


def test_it_tells_of_keys_clients_calls_syncs_and_health(portal, upstream, era):
    assert portal.ok("DELETE", "/api/logs") == {"success": True}
    portal.add_bundle("up", **upstream.bundle)
    portal.create_bundle("absent", command="no-such-program")
    portal.api("POST", "/mcp", key="twk_wrong")
    portal.agent(era=era, key=portal.new_key("bundle:up")).call("up__echo", password="hunter2")
    # The last of the worker's entries, which in production come from another process.
    eventually(lambda: "'absent' is down" in messages(portal))
    log = messages(portal)
    for expected in [
        "WARN auth Authentication failed at /mcp",
        "INFO auth Key 'agent' authenticated",
        "INFO connection Client .* connected to /mcp",
        r'INFO call tools/call up__echo started by agent with {"password":"\[REDACTED\]"}',
        r"INFO call tools/call up__echo succeeded after \d+ ms",
        r"INFO sync Sync \d+ of bundle 'up' ended: published",
        "ERROR health Bundle 'absent' is down. The command 'no-such-program' was not found",
    ]:
        assert re.search(expected, log), log
    assert "INFO" not in messages(portal, query="?level=warn")
    assert portal.api("GET", "/api/logs?level=loud").status_code == 400


def test_a_caller_sees_only_its_own_entries_and_its_bundles(portal, upstream, manifest):
    portal.add_bundle("hidden", **upstream.bundle)
    portal.add_bundle("shop", url=manifest.url)
    key = portal.new_key("bundle:shop")
    portal.agent().call("shop__echo", by="the admin")
    portal.agent(key=key).call("shop__echo", by="the key")
    manifest.stop()
    portal.sync("shop")
    log = read_until(lambda: messages(portal, key), lambda log: "'shop' is down" in log)
    assert "the key" in log
    assert not re.search("the admin|hidden|127.0.0.1|root", log)
    with socket(portal, Authorization=f"Bearer {key}") as connection:
        assert not re.search("the admin|hidden", str(receive_until(connection, "the key")))
    assert portal.api("DELETE", "/api/logs", key=key).status_code == 403
    assert portal.api("GET", "/api/logs", key=None).status_code == 401


def test_the_socket_sends_the_backlog_then_each_new_entry(portal, upstream):
    portal.add_bundle("up", **upstream.bundle)
    portal.agent().call("up__echo", when="before")
    with (
        portal.signed_in() as browser,
        socket(portal, Cookie=f"sessionid={browser.cookies['sessionid']}") as connection,
    ):
        entries = receive_until(connection, '"when":"before"')
        portal.agent().call("up__echo", when="after")
        entries += receive_until(connection, '"when":"after"')
    ids = [entry["id"] for entry in entries]
    assert (ids, list(entries[0])) == (
        sorted(set(ids)),
        ["id", "timestamp", "level", "category", "message"],
    )
    with socket(
        portal, f"?after={ids[-2]}", Authorization=f"Bearer {portal.admin_key}"
    ) as connection:
        assert json.loads(connection.recv(WAIT_SECONDS)) == entries[-1]


def test_the_socket_refuses_strangers_and_drops_a_revoked_key(portal):
    key = portal.ok("POST", "keys", {"name": "brief"})
    own = {"Authorization": f"Bearer {key['key']}"}
    for headers in (
        {},
        {"Authorization": "Bearer twk_wrong"},
        own | {"Origin": "http://evil.example"},
    ):
        with pytest.raises(InvalidStatus, match="403"), socket(portal, **headers):
            pass
    with socket(portal, **own) as connection:
        portal.ok("DELETE", f"keys/{key['id']}")
        with pytest.raises(ConnectionClosed, match="4401"):
            receive_until(connection, "never")


def test_an_event_is_logged_once_a_minute_for_each_of_thousands_of_callers():
    stream = LogStream()
    assert all(map(stream.once_a_minute, range(10_000)))
    assert not any(map(stream.once_a_minute, range(10_000)))
