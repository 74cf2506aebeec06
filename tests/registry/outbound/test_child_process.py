"""Stopping a child process."""

import asyncio

from registry.outbound.process import ChildProcess
from registry.outbound.stdio_policy import StdioPolicy


async def test_a_stop_that_is_cancelled_still_closes_the_pipes():
    child = ChildProcess(lambda data: None, lambda: None)
    await child.start(["sleep", "60"], {}, StdioPolicy("admins"))
    stopping = asyncio.create_task(child.stop())
    await asyncio.sleep(0)
    stopping.cancel()
    await asyncio.wait([stopping])
    assert (stopping.cancelled(), child._transport.is_closing()) == (True, True)
