"""The steps about JSON-RPC itself, whatever the transport."""

from mcp_types import METHOD_NOT_FOUND

from registry import protocol
from registry.protocol import as_object
from testbench.checker.grading import Examination
from testbench.raw_client.channels import StreamableChannel
from testbench.raw_client.client import quoted
from testbench.raw_client.wires import VERSION_HEADER

UNKNOWN_METHOD = "toolwharf/no-such-method"
UNKNOWN_REVISION = "1999-01-01"
UNSUPPORTED_VERSION = -32022


def harmless_method(exam: Examination) -> str:
    return "server/discover" if exam.client.is_modern else "ping"


async def greeting(exam: Examination) -> str:
    client = exam.client
    exam.check_shape("server/discover" if client.is_modern else "initialize", client.greeting)
    stamped = as_object(client.greeting.get("_meta")).get(protocol.SERVER_INFO_KEY)
    identity = as_object(stamped if client.is_modern else client.greeting.get("serverInfo"))
    if client.is_modern and not identity:
        exam.find("server-info", "It does not say who it is.")
    named = " ".join(str(identity[key])[:100] for key in ("name", "version") if identity.get(key))
    return f"{named or 'a server with no name'}, over {client.channel.name}"


async def unknown_method(exam: Examination) -> str:
    reply = await exam.probe("unknown-method", UNKNOWN_METHOD)
    if reply.code != METHOD_NOT_FOUND:
        exam.find("unknown-method", f"It answered an unknown method with {reply.summary}.")
    elif exam.client.is_modern and reply.head and reply.head.status != 404:
        exam.find("http-status", f"An unknown method got HTTP {reply.head.status}.")
    return ""


async def ping(exam: Examination) -> str:
    reply = await exam.probe("ping", "ping")
    if reply.message is None or reply.is_error:
        exam.find("ping", f"It answered ping with {reply.summary}.")
    elif reply.result.keys() - {"_meta"}:
        exam.find("ping", f"It answered ping with {quoted(reply.result)}.")
    return ""


async def unsupported_version(exam: Examination) -> str:
    params = {"_meta": {protocol.VERSION_KEY: UNKNOWN_REVISION}}
    headers = {VERSION_HEADER: UNKNOWN_REVISION}
    reply = await exam.probe("unsupported-version", "server/discover", params, headers=headers)
    data = as_object(as_object(as_object(reply.message).get("error")).get("data"))
    has_status = reply.head is None or reply.head.status == 400
    if not (reply.code == UNSUPPORTED_VERSION and has_status and data.get("supported")):
        status = f" (HTTP {reply.head.status})" if reply.head and reply.head.status < 300 else ""
        detail = f"It answered the revision {UNKNOWN_REVISION} with {reply.summary}{status}."
        exam.find("unsupported-version", detail)
    return ""


async def notifications(exam: Examination) -> str:
    client = exam.client
    # The modern era defines none over HTTP.
    if not (client.is_modern and isinstance(client.channel, StreamableChannel)):
        await client.notify("notifications/cancelled", {"requestId": "toolwharf-no-such-request"})
        # A reply to the notification would come before this one.
        await exam.probe("notification-reply", _answered_method(exam))
    return report_noted(exam, "notification-reply", "http-notification")


async def ids(exam: Examination) -> str:
    for request_id in ("text-id", 0):
        await exam.probe("id-echo", _answered_method(exam), request_id=request_id)
    return report_noted(exam, "id-echo", "one-response")


async def framing(exam: Examination) -> str:
    """All that the client has noted on the way, and that no other step has reported."""
    return report_noted(exam, *exam.client.noted)


def report_noted(exam: Examination, *rules: str) -> str:
    for rule in rules:
        if (fault := exam.client.noted.get(rule)) and rule not in exam.reported:
            exam.reported.add(rule)
            exam.find(rule, str(fault))
    return ""


def _answered_method(exam: Examination) -> str:
    """One that has been answered before, so that a missing ping is not blamed twice."""
    works = (method for method, member in protocol.LISTS.items() if member in exam.listed)
    return next(works, harmless_method(exam))
