"""The steps that check the handshake and JSON-RPC itself, whatever the transport."""

from mcp_types import METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION

from registry import protocol
from registry.protocol import VERSION_HEADER, as_object
from testbench.checker.grading import CheckContext
from testbench.raw_client.channels import StreamableHttpChannel
from testbench.raw_client.client import quoted

UNKNOWN_METHOD = "toolwharf/no-such-method"
UNKNOWN_REVISION = "1999-01-01"


def harmless_method(context: CheckContext) -> str:
    return "server/discover" if context.client.is_modern else "ping"


async def greeting(context: CheckContext) -> str:
    client = context.client
    context.check_shape("server/discover" if client.is_modern else "initialize", client.greeting)
    if client.is_modern:
        meta = as_object(client.greeting.get("_meta"))
        identity = as_object(meta.get(protocol.SERVER_INFO_KEY))
    else:
        identity = as_object(client.greeting.get("serverInfo"))
    if client.is_modern and not identity:
        context.add_violation("server-info", "It does not say who it is.")
    named = " ".join(str(identity[key])[:100] for key in ("name", "version") if identity.get(key))
    return f"{named or 'a server with no name'}, over {client.channel.name}"


async def unknown_method(context: CheckContext) -> str:
    reply = await context.probe("unknown-method", UNKNOWN_METHOD)
    if reply.code != METHOD_NOT_FOUND:
        context.add_violation(
            "unknown-method", f"It answered an unknown method with {reply.summary}."
        )
    elif context.client.is_modern and reply.http and reply.http.status != 404:
        context.add_violation("http-status", f"An unknown method got HTTP {reply.http.status}.")
    return ""


async def ping(context: CheckContext) -> str:
    reply = await context.probe("ping", "ping")
    if reply.message is None or reply.is_error:
        context.add_violation("ping", f"It answered ping with {reply.summary}.")
    elif reply.result.keys() - {"_meta"}:
        context.add_violation("ping", f"It answered ping with {quoted(reply.result)}.")
    return ""


async def unsupported_version(context: CheckContext) -> str:
    params = {"_meta": {protocol.VERSION_KEY: UNKNOWN_REVISION}}
    headers = {VERSION_HEADER: UNKNOWN_REVISION}
    reply = await context.probe("unsupported-version", "server/discover", params, headers=headers)
    error = as_object(as_object(reply.message).get("error"))
    data = as_object(error.get("data"))
    has_status = reply.http is None or reply.http.status == 400
    if not (reply.code == UNSUPPORTED_PROTOCOL_VERSION and has_status and data.get("supported")):
        status = f" (HTTP {reply.http.status})" if reply.http and reply.http.status < 300 else ""
        detail = f"It answered the revision {UNKNOWN_REVISION} with {reply.summary}{status}."
        context.add_violation("unsupported-version", detail)
    return ""


async def notifications(context: CheckContext) -> str:
    client = context.client
    # The modern era defines no notification from a client over HTTP.
    if not (client.is_modern and isinstance(client.channel, StreamableHttpChannel)):
        await client.notify("notifications/cancelled", {"requestId": "toolwharf-no-such-request"})
        # A reply to the notification would come before this one.
        await context.probe("notification-reply", _answered_method(context))
    return _report_recorded(context, "notification-reply", "http-notification")


async def ids(context: CheckContext) -> str:
    for request_id in ("text-id", 0):
        await context.probe("id-echo", _answered_method(context), request_id=request_id)
    return _report_recorded(context, "id-echo", "one-response")


async def framing(context: CheckContext) -> str:
    """Report the violations that the client has recorded, and that no other step has reported."""
    return _report_recorded(context, *context.client.violations)


def _report_recorded(context: CheckContext, *rules: str) -> str:
    for rule in rules:
        violation = context.client.violations.get(rule)
        if violation and rule not in context.reported:
            context.reported.add(rule)
            context.add_violation(rule, str(violation))
    return ""


def _answered_method(context: CheckContext) -> str:
    """Choose a method that has been answered before, so that a missing ping is blamed once."""
    for method, member in protocol.LISTS.items():
        if member in context.listed:
            return method
    return harmless_method(context)
