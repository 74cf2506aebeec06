"""The steps that check Streamable HTTP: Origin, headers, GET and sessions."""

import asyncio
import re
from collections.abc import Awaitable

from mcp.shared.inbound import MCP_METHOD_HEADER
from mcp_types import HEADER_MISMATCH, PARSE_ERROR

from registry.protocol import (
    SESSION_HEADER,
    VERSION_HEADER,
    WITH_ORIGIN_STATUS,
    WITH_VERSION_HEADER,
)
from registry.protocol.failures import UpstreamFailure
from registry.transports.endpoints import EVENT_STREAM
from testbench.checker.grading import CheckContext, Skip
from testbench.checker.messages import UNKNOWN_REVISION, harmless_method
from testbench.raw_client.channels import HttpResult, StreamableHttpChannel
from testbench.raw_client.client import quoted
from testbench.raw_client.violations import Violation, as_violation

FOREIGN_ORIGIN = "https://toolwharf-check.invalid"


def _channel(context: CheckContext) -> StreamableHttpChannel:
    assert isinstance(context.client.channel, StreamableHttpChannel)
    return context.client.channel


async def _status_with(context: CheckContext, rule: str, headers: dict[str, str]) -> int:
    """Send a harmless request with these headers, and return its HTTP status."""
    reply = await context.probe(rule, harmless_method(context), headers=headers)
    return reply.http.status if reply.http else 0


async def _wait_for(
    context: CheckContext, request: Awaitable[HttpResult | None]
) -> HttpResult | None:
    """Wait briefly for an HTTP response. Returns None if none begins in time."""
    try:
        return await asyncio.wait_for(request, context.probe_seconds)
    except TimeoutError:
        return None
    except UpstreamFailure as failure:
        raise as_violation(failure) from None


async def origin(context: CheckContext) -> str:
    if not context.options.checks_origin:
        raise Skip("The portal checks it before a request reaches the gateway.")
    status = await _status_with(context, "http-origin", {"origin": FOREIGN_ORIGIN})
    # Earlier revisions name no status.
    allowed = range(400, 500) if context.client.revision < WITH_ORIGIN_STATUS else [403]
    if status not in allowed:
        context.add_violation("http-origin", f"A request from {FOREIGN_ORIGIN} got HTTP {status}.")
    return ""


async def headers(context: CheckContext) -> str:
    client = context.client
    if client.is_modern:
        rule = "http-header-mismatch"
        for what, value in (("a wrong", "tools/list"), ("a missing", "")):
            reply = await context.probe(rule, "server/discover", headers={MCP_METHOD_HEADER: value})
            if not (reply.http and reply.http.status == 400 and reply.code == HEADER_MISMATCH):
                context.add_violation(rule, f"It answered {what} Mcp-Method with {reply.summary}.")
    elif client.revision >= WITH_VERSION_HEADER:
        status = await _status_with(
            context, "http-version-header", {VERSION_HEADER: UNKNOWN_REVISION}
        )
        if status != 400:
            context.add_violation(
                "http-version-header", f"The revision {UNKNOWN_REVISION} got HTTP {status}."
            )
    try:
        result = await _wait_for(context, client.send(b"{not json", {}))
    except Violation as violation:
        raise Violation("http-parse-error", str(violation)) from None
    if result is None or not _is_parse_error(result):
        answer = f"HTTP {result.status}" if result else "no answer"
        context.add_violation("http-parse-error", f"A body that is not JSON got {answer}.")
    return ""


def _is_parse_error(result: HttpResult) -> bool:
    return 400 <= result.status < 500 or str(PARSE_ERROR).encode() in result.body


async def get_stream(context: CheckContext) -> str:
    result = await _wait_for(
        context, _channel(context).send_without_body("GET", {"accept": EVENT_STREAM})
    )
    if result is None:
        raise Skip("The reply to a GET did not begin, as happens with a stream that is buffered.")
    if result.status == 200 and result.media_type == EVENT_STREAM:
        return "an event stream"
    if result.status != 405:
        answer = f"HTTP {result.status} {result.media_type}".strip()
        context.add_violation("http-get", f"A GET got {answer}.")
    return "no event stream"


async def session(context: CheckContext) -> str:
    """Check the session's ID and its end. This ends the session, so it must be the last step."""
    channel = _channel(context)
    session_id = channel.session.id
    if session_id is None:
        return "it uses no sessions"
    if not re.fullmatch(r"[!-~]+", session_id):
        context.add_violation("http-session-id", f"The session's ID is {quoted(session_id)}.")
    status = await _status_with(context, "http-session-required", {SESSION_HEADER: ""})
    # A server that can do without a session need not insist on one.
    if status not in (200, 400):
        context.add_violation(
            "http-session-required", f"A request with no session got HTTP {status}."
        )
    ended = await _wait_for(context, channel.send_without_body("DELETE", {}))
    if ended is None or ended.status >= 300:
        return "it does not let a client end its session"
    channel.session.forget_id()
    status = await _status_with(context, "http-session-end", {SESSION_HEADER: session_id})
    if status != 404:
        context.add_violation(
            "http-session-end", f"A request after its session's DELETE got HTTP {status}."
        )
    return ""
