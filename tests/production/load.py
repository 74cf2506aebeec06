"""A bounded load of both eras through nginx, in which every call has a message of its own."""

import asyncio
import json
import secrets
import ssl
import threading
import time
from itertools import count

import aiohttp

from registry import protocol
from tests.support.waiting import WAIT_SECONDS, eventually

MAX_CALLS = 400_000


class Load:
    """A legacy client opens a new session after a 404, as the protocol says. None resends else."""

    def __init__(self, portal, key, clients=8, pause=0.05):
        self.portal, self.key, self.clients, self.pause = portal, key, clients, pause
        # Each good call's message and the time of its answer. Each bad one's cause.
        self.answered, self.failures, self.swapped = {}, [], []
        self.calls_of = [0] * clients
        self.handshakes = 0
        self._numbers, self._run, self._is_over = count(), secrets.token_hex(3), False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._drive()))

    def __enter__(self):
        self._thread.start()
        self.wait_for_calls()
        return self

    def __exit__(self, *exc_info):
        self._is_over = True
        self._thread.join()
        assert self.swapped == []

    def wait_for_calls(self, calls=10, seconds=0):
        """Returns when each client has had so many more answers."""
        before, until = list(self.calls_of), time.monotonic() + seconds
        eventually(
            lambda: (
                time.monotonic() > until
                and all(now >= was + calls for now, was in zip(self.calls_of, before, strict=True))
            ),
            2 * WAIT_SECONDS + seconds,
        )

    def unrecorded(self):
        rows = self.portal.sql(
            f"SELECT arguments FROM gateway_call WHERE arguments LIKE '%{self._run}%'"
        )
        recorded = [json.loads(row["arguments"])["message"] for row in rows]
        assert len(recorded) == len(set(recorded))
        return {message: self.answered[message] for message in self.answered.keys() - set(recorded)}

    async def _drive(self):
        connector = aiohttp.TCPConnector(
            ssl=ssl.create_default_context(cafile=self.portal.certificate)
        )
        headers = {"Authorization": f"Bearer {self.key}", "Accept": "application/json"}
        timeout = aiohttp.ClientTimeout(total=WAIT_SECONDS)
        async with aiohttp.ClientSession(
            connector=connector, headers=headers, timeout=timeout
        ) as self._http:
            await asyncio.gather(*map(self._client, range(self.clients)))

    async def _client(self, number):
        session = {} if number % 2 else None
        is_bare = number % 4 == 2
        while not self._is_over and (serial := next(self._numbers)) < MAX_CALLS:
            message = f"{self._run}-{serial}"
            # So that some calls are always in flight when a replica is stopped.
            arguments = {"message": message, "seconds": 0.05 * (number < 2)}
            try:
                status, body = await self._call(session, arguments, is_bare)
            except (aiohttp.ClientError, TimeoutError) as error:
                status, body = 0, repr(error)
            if status != 200 or '"isError":false' not in body:
                self.failures.append(f"{status} {body[:200]}")
            elif json.loads(body)["result"]["content"][0]["text"] != message:
                self.swapped.append(body)
            else:
                self.answered[message] = time.monotonic()
                self.calls_of[number] += 1
            await asyncio.sleep(self.pause)

    async def _call(self, session, arguments, is_bare):
        params = {"name": "up__echo", "arguments": arguments}
        if is_bare:
            # With no session of its own, it uses one that its home replica holds upstream.
            return (await self._post("tools/call", params, {}))[:2]
        if session is None:
            routing = {
                "Mcp-Method": "tools/call",
                "Mcp-Name": "up__echo",
                "MCP-Protocol-Version": protocol.MODERN,
            }
            return (
                await self._post("tools/call", params | {"_meta": protocol.envelope({})}, routing)
            )[:2]
        while True:
            if not session:
                self.handshakes += 1
                status, body, headers = await self._post(
                    "initialize", protocol.initialize_params("2025-11-25", {}), {}
                )
                if status != 200:
                    return status, body
                session["Mcp-Session-Id"] = headers["Mcp-Session-Id"]
            status, body, _ = await self._post("tools/call", params, session)
            if status != 404:
                return status, body
            session.clear()

    async def _post(self, method, params, headers):
        # Every request has the same ID, so that only the gateway can keep the answers apart.
        message, url = protocol.request(1, method, params), f"{self.portal.url}/mcp"
        async with self._http.post(url, json=message, headers=headers) as reply:
            return reply.status, await reply.text(), reply.headers
