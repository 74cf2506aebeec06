"""The steps about Streamable HTTP."""

import asyncio
import re
from collections.abc import Awaitable

from registry.protocol.failures import UpstreamFailure
from testbench.checker.grading import Examination, Skip
from testbench.checker.messages import UNKNOWN_REVISION, harmless_method
from testbench.raw_client.channels import Head, StreamableChannel
from testbench.raw_client.client import quoted
from testbench.raw_client.faults import Fault, fault_of
from testbench.raw_client.wires import EVENT_STREAM, SESSION_HEADER, VERSION_HEADER

FOREIGN_ORIGIN = "https://toolwharf-check.invalid"
HEADER_MISMATCH = -32020


def _channel(exam: Examination) -> StreamableChannel:
    assert isinstance(exam.client.channel, StreamableChannel)
    return exam.client.channel


async def _status(exam: Examination, rule: str, headers: dict[str, str]) -> int:
    reply = await exam.probe(rule, harmless_method(exam), headers=headers)
    return reply.head.status if reply.head else 0


async def _head(exam: Examination, request: Awaitable[Head | None]) -> Head | None:
    """None if no head came in time."""
    try:
        return await asyncio.wait_for(request, exam.probe_seconds)
    except TimeoutError:
        return None
    except UpstreamFailure as failure:
        raise fault_of(failure) from None


async def origin(exam: Examination) -> str:
    if not exam.options.checks_origin:
        raise Skip("The portal checks it before a request reaches the gateway.")
    status = await _status(exam, "http-origin", {"origin": FOREIGN_ORIGIN})
    # Earlier revisions name no status.
    if status != 403 and not (400 <= status < 500 and exam.client.revision < "2025-11-25"):
        exam.find("http-origin", f"A request from {FOREIGN_ORIGIN} got HTTP {status}.")
    return ""


async def headers(exam: Examination) -> str:
    client = exam.client
    if client.is_modern:
        rule = "http-header-mismatch"
        for name, value in (("mcp-method", "tools/list"), ("mcp-method", "")):
            reply = await exam.probe(rule, "server/discover", headers={name: value})
            if not (reply.head and reply.head.status == 400 and reply.code == HEADER_MISMATCH):
                what = "a wrong" if value else "a missing"
                exam.find(rule, f"It answered {what} Mcp-Method with {reply.summary}.")
    elif client.revision >= "2025-06-18":
        status = await _status(exam, "http-version-header", {VERSION_HEADER: UNKNOWN_REVISION})
        if status != 400:
            exam.find("http-version-header", f"The revision {UNKNOWN_REVISION} got HTTP {status}.")
    try:
        head = await _head(exam, client.send(b"{not json", {}))
    except Fault as fault:
        raise Fault("http-parse-error", str(fault)) from None
    if head is None or not (400 <= head.status < 500 or b"-32700" in head.body):
        answer = f"HTTP {head.status}" if head else "no answer"
        exam.find("http-parse-error", f"A body that is not JSON got {answer}.")
    return ""


async def get_stream(exam: Examination) -> str:
    head = await _head(exam, _channel(exam).bare("GET", {"accept": EVENT_STREAM}))
    if head is None:
        raise Skip("The reply to a GET did not begin, as happens with a stream that is buffered.")
    if head.status == 200 and head.media_type == EVENT_STREAM:
        return "an event stream"
    if head.status != 405:
        exam.find("http-get", f"A GET got HTTP {head.status} {head.media_type}".strip() + ".")
    return "no event stream"


async def session(exam: Examination) -> str:
    """Ends the session, so it comes last."""
    channel = _channel(exam)
    if (session_id := channel.session.get(SESSION_HEADER)) is None:
        return "it keeps none"
    if not re.fullmatch(r"[!-~]+", session_id):
        exam.find("http-session-id", f"The session's ID is {quoted(session_id)}.")
    status = await _status(exam, "http-session-required", {SESSION_HEADER: ""})
    # One that can do without a session need not insist on it.
    if status not in (200, 400):
        exam.find("http-session-required", f"A request with no session got HTTP {status}.")
    ended = await _head(exam, channel.bare("DELETE", {}))
    if ended is None or ended.status >= 300:
        return "a client cannot end one"
    del channel.session[SESSION_HEADER]
    if (status := await _status(exam, "http-session-end", {SESSION_HEADER: session_id})) != 404:
        exam.find("http-session-end", f"A request after its session's DELETE got HTTP {status}.")
    return ""
