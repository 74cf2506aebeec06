"""A whole check: which steps, and in which order."""

import time
from collections.abc import Callable, Iterator

from testbench.checker import http, lists, messages, uses
from testbench.checker.eras import Eras, legacy_revisions
from testbench.checker.grading import Examination, Options, Step, graded
from testbench.raw_client.channels import StreamableChannel
from testbench.raw_client.client import Client
from testbench.raw_client.faults import Fault
from testbench.raw_client.servers import Dialler, Server
from testbench.suites.reports import Result


async def check(
    server: Server, options: Options, report: Callable[[Result], None]
) -> Examination | None:
    """A server of both eras is examined in both. The newer, returned, alone calls the tool."""
    dialler, started = Dialler(server, {}), time.monotonic()
    try:
        try:
            clients = await (eras := Eras(dialler)).open()
        except Fault as fault:
            noted = {rule: each for c in dialler.clients for rule, each in c.noted.items()}
            faults = [*noted.values(), fault]
            report(graded("Handshake", "", faults, options, time.monotonic() - started))
            return None
        revisions = _Revisions(dialler)
        for exam in (exams := [Examination(client, options) for client in clients]):
            suffix = f" ({exam.client.revision})" * (len(exams) > 1)
            await _examine(exam, exam is exams[0], suffix, report)
            await revisions.add(exam.client)
        if late := await eras.open_the_lost_one():
            await _examine(Examination(late, options), False, f" ({late.revision})", report)
            await revisions.add(late)
        report(graded("Revisions", ", ".join(sorted(revisions.found)), revisions.faults, options))
        return exams[0]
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


class _Revisions:
    def __init__(self, dialler: Dialler) -> None:
        self._dialler = dialler
        self.found: set[str] = set()
        self.faults: list[Fault] = []

    async def add(self, client: Client) -> None:
        self.found.add(client.revision)
        if not client.is_modern:
            older, self.faults = await legacy_revisions(self._dialler, client)
            self.found |= older
