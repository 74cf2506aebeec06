"""Forwarding a request to another replica, for which a plain web server stands here."""

import asyncio

import pytest
from cryptography.fernet import Fernet, MultiFernet

from gateway.endpoint.http import HttpExchange, HttpProblem
from gateway.replicas.forwarding import Replicas
from registry.lib import descriptors, limits
from tests.servers.web import Reply


async def forward(web, method):
    """Returns the ASGI messages that the client is sent."""
    sent, received = asyncio.Queue(), asyncio.Queue()
    received.put_nowait({"type": "http.request"})
    scope = {"method": method, "path": "/mcp", "query_string": b"", "headers": []}
    replicas = Replicas(MultiFernet([Fernet(Fernet.generate_key())]))
    replicas.join(web.origin)
    try:
        exchange = HttpExchange(scope, received.get, sent.put)
        await replicas.forward(replicas.own_name, exchange, is_endless=False)
    finally:
        await replicas.close()
    return [sent.get_nowait() for _ in range(sent.qsize())]


async def test_a_large_reply_is_passed_on_as_it_comes(web):
    body = b"x" * 8 * limits.MIB
    web.routes["/mcp"] = Reply(body)
    head, *writes = await forward(web, "POST")
    assert (b"content-length", b"%d" % len(body)) in head["headers"]
    assert b"".join(write["body"] for write in writes) == body
    assert max(len(write["body"]) for write in writes) < len(body) / 2
    assert not writes[-1]["more_body"]


async def test_near_the_limit_on_descriptors_only_streams_are_refused(web, monkeypatch):
    monkeypatch.setattr(descriptors, "limit", lambda: descriptors.MIN_RESERVE)
    web.routes["/mcp"] = Reply({})
    with pytest.raises(HttpProblem) as refused:
        await forward(web, "GET")
    assert refused.value.status == 503
    assert (await forward(web, "POST"))[0]["status"] == 200
