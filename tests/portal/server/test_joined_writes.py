"""Small writes reach the socket together, in their order, and before it closes."""

import asyncio

from portal.server.joined_writes import MAX_HELD_BYTES, JoiningTransport


class NotingTransport:
    def __init__(self):
        self.events = []

    def write(self, data):
        self.events.append(data)

    def close(self):
        self.events.append("close")

    def write_eof(self):
        self.events.append("eof")

    def is_closing(self):
        return "close" in self.events


async def test_the_writes_of_one_pass_of_the_loop_are_sent_as_one():
    transport = NotingTransport()
    joining = JoiningTransport(transport)
    for head, body in [(b"head ", b"body"), (b"next ", b"one")]:
        joining.write(head)
        joining.write(body)
        await asyncio.sleep(0)
    assert transport.events == [b"head body", b"next one"]


async def test_nothing_overtakes_what_is_held():
    transport = NotingTransport()
    joining = JoiningTransport(transport)
    large = b"x" * MAX_HELD_BYTES
    joining.write(b"head ")
    joining.write(large)
    assert transport.events == [b"head " + large]
    joining.write(b"end")
    joining.write_eof()
    joining.write(b"last")
    joining.close()
    await asyncio.sleep(0)
    assert transport.events[1:] == [b"end", "eof", b"last", "close"]
