"""A whole check: which steps, and in which order."""

import time
from collections.abc import Callable, Iterator

from registry import protocol
from testbench.checker import http, lists, messages, uses
from testbench.checker.eras import legacy_revisions, open_eras
from testbench.checker.grading import Examination, Options, Step, graded
from testbench.raw.channels import StreamableChannel
from testbench.raw.client import Client
from testbench.raw.faults import Fault
from testbench.raw.servers import Dialler, Server
from testbench.reports import Result


async def check(server: Server, options: Options, report: Callable[[Result], None]) -> None:
    """A server of both eras is examined in both. Its tool is called once, in the newer."""
    dialler, started = Dialler(server, {}), time.monotonic()
    try:
        try:
            clients = await open_eras(dialler)
        except Fault as fault:
            noted = {rule: each for c in dialler.clients for rule, each in c.noted.items()}
            faults = [fault, *(each for each in noted.values() if str(each) not in str(fault))]
            report(graded("Handshake", "", faults, options, time.monotonic() - started))
            return
        for client in clients:
            suffix = f" ({client.revision})" * (len(clients) > 1)
            await _examine(Examination(client, options), client is clients[0], suffix, report)
        report(await _revisions(dialler, clients, options))
    finally:
        await dialler.close()


async def _examine(
    exam: Examination, is_first: bool, suffix: str, report: Callable[[Result], None]
) -> None:
    has_failed = False
    for name, work in _steps(exam.client, is_first):
        # A loss that no step has run into yet is for the next step to report.
        if exam.has_gone and has_failed:
            report(Result(f"{name}{suffix}", "skip", "The server no longer answers."))
            continue
        report(result := await exam.step(f"{name}{suffix}", work))
        has_failed = result.status == "fail"
    report(await exam.step(f"Well-formed messages{suffix}", messages.framing))


def _steps(client: Client, is_first: bool) -> Iterator[tuple[str, Step]]:
    yield "Discovery" if client.is_modern else "Handshake", messages.greeting
    yield "Tools", lists.tools
    yield "Resources", lists.resources
    yield "Prompts", lists.prompts
    yield "Tool schemas", lists.schemas
    if is_first:
        yield "Fit for agents", lists.advice
        yield "Tool call", uses.tool_call
    yield "Resource read", uses.resource_read
    yield "Prompt", uses.prompt
    yield "Unknown method", messages.unknown_method
    yield "Other capabilities", uses.other_capabilities
    if client.is_modern:
        yield "Unsupported revision", messages.unsupported_version
    else:
        yield "Ping", messages.ping
    yield "No reply to a notification", messages.notifications
    yield "IDs are echoed", messages.ids
    if isinstance(client.channel, StreamableChannel):
        yield "HTTP Origin", http.origin
        yield "HTTP headers and body", http.headers
        if not client.is_modern:
            yield "HTTP GET", http.get_stream
            yield "HTTP session", http.session


async def _revisions(dialler: Dialler, clients: list[Client], options: Options) -> Result:
    found, faults = set[str](), list[Fault]()
    for client in clients:
        if client.is_modern:
            found.add(protocol.MODERN)
        else:
            older, faults = await legacy_revisions(dialler, client)
            found |= older
    return graded("Revisions", ", ".join(sorted(found)), faults, options)
