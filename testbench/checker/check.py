"""Running a whole check: its steps, in order, for each era that the server has."""

import time
from collections.abc import Callable, Iterator

from registry.protocol import SHOWS_APPS
from registry.transports.endpoints import RemoteEndpoint
from testbench.checker import apps, http, lists, messages, tasks, uses
from testbench.checker.eras import EraDetector, legacy_revisions
from testbench.checker.grading import CheckContext, CheckStep, Options, grade
from testbench.checker.oauth.steps import check_oauth
from testbench.raw_client.channels import StreamableHttpChannel
from testbench.raw_client.client import RawClient
from testbench.raw_client.servers import Connector, ServerSpec
from testbench.raw_client.task_calls import declares_tasks
from testbench.raw_client.violations import Violation
from testbench.suites.reports import Result


async def check(
    server: ServerSpec, options: Options, report: Callable[[Result], None]
) -> CheckContext | None:
    """Check a server, and pass each step's result to `report`.

    A server of both eras is checked in both, but the tool is called only in the first, which is
    the newer one. Returns that era's context, or None if no handshake succeeded.
    """
    connector = Connector(server, SHOWS_APPS)
    eras = EraDetector(connector)
    started = time.monotonic()
    try:
        try:
            clients = await eras.open()
        except Violation as violation:
            recorded: dict[str, Violation] = {}
            for client in connector.clients:
                recorded |= client.violations
            violations = [*recorded.values(), violation]
            report(grade("Handshake", "", violations, options, time.monotonic() - started))
            if violation.rule not in ("unreachable", "timeout"):
                await _check_sign_in(server, options, report, violation.rule == "credentials")
            return None
        revisions = _Revisions(connector)
        contexts = [CheckContext(client, options) for client in clients]
        for context in contexts:
            suffix = f" ({context.client.revision})" if len(contexts) > 1 else ""
            await _run_steps(context, suffix, report, is_first=context is contexts[0])
            await revisions.add(context.client)
        if late := await eras.open_blocked_era():
            await _run_steps(
                CheckContext(late, options), f" ({late.revision})", report, is_first=False
            )
            await revisions.add(late)
        report(
            grade("Revisions", ", ".join(sorted(revisions.found)), revisions.violations, options)
        )
        was_turned_away = any(context.was_turned_away for context in contexts)
        await _check_sign_in(server, options, report, was_turned_away)
        return contexts[0]
    finally:
        await connector.close()


async def _check_sign_in(
    server: ServerSpec, options: Options, report: Callable[[Result], None], was_turned_away: bool
) -> None:
    """Grade OAuth discovery, if the user asked for that or the server wanted credentials."""
    if isinstance(server.endpoint, RemoteEndpoint) and (was_turned_away or options.checks_oauth):
        await check_oauth(server.endpoint, server.seconds, options, report)


async def _run_steps(
    context: CheckContext, suffix: str, report: Callable[[Result], None], *, is_first: bool
) -> None:
    has_failed = False
    for name, step in _steps(context, is_first):
        # Steps are skipped only once one has failed, so that the loss itself is reported.
        if context.has_gone and has_failed:
            report(Result(f"{name}{suffix}", "skip", "The server no longer answers."))
            continue
        result = await context.run_step(f"{name}{suffix}", step)
        report(result)
        has_failed = result.status == "fail"
    report(await context.run_step(f"Well-formed messages{suffix}", messages.framing))


def _steps(context: CheckContext, is_first: bool) -> Iterator[tuple[str, CheckStep]]:
    """Yield the name and the function of each step that applies, given the steps before it."""
    client = context.client
    greeting_name = "Discovery" if client.is_modern else "Handshake"
    yield greeting_name, messages.greeting
    yield "Tools", lists.tools
    yield "Resources", lists.resources
    yield "Prompts", lists.prompts
    yield "Tool schemas", lists.schemas
    if is_first:
        yield "Fit for agents", lists.advice
        yield "Tool call", uses.tool_call
    yield "Resource read", uses.resource_read
    yield "Prompt", uses.prompt
    if declares_tasks(client):
        yield "Tasks", tasks.unknown_tasks
    if apps.tools_with_apps(context):
        yield "Apps", apps.pages
    yield "Unknown method", messages.unknown_method
    yield "Other capabilities", uses.other_capabilities
    if client.is_modern:
        yield "Unsupported revision", messages.unsupported_version
    else:
        yield "Ping", messages.ping
    yield "No reply to a notification", messages.notifications
    yield "IDs are echoed", messages.ids
    if isinstance(client.channel, StreamableHttpChannel):
        yield "HTTP Origin", http.origin
        yield "HTTP headers and body", http.headers
        if not client.is_modern:
            yield "HTTP GET", http.get_stream
            yield "HTTP session", http.session


class _Revisions:
    """Collects the revisions that the server speaks, over all its eras."""

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self.found: set[str] = set()
        self.violations: list[Violation] = []

    async def add(self, client: RawClient) -> None:
        self.found.add(client.revision)
        if not client.is_modern:
            older, self.violations = await legacy_revisions(self._connector, client)
            self.found |= older
