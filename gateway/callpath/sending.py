"""The last step of the call path: asking the upstream, and turning its failure into a reply."""

from mcp_types import INTERNAL_ERROR

from gateway.callpath.interceptors import CallRequest, Reply
from gateway.callpath.upstreams import Upstreams
from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, retry_after
from registry.protocol.failures import InvalidReply, TaskLostAtRestart, UpstreamFailure
from registry.sources.base import UnsentResult

# The list without which a result is of no use to any client.
_REQUIRED_LISTS = {"prompts/get": "messages", "resources/read": "contents"}


async def send(upstreams: Upstreams, request: CallRequest) -> Reply:
    record = request.record
    try:
        with upstreams.use(record.bundle) as upstream:
            if record.resumption is None:
                result = await upstream.request(
                    record.method, request.params, request.peer, request.item, record
                )
            elif record.resumption:
                result = await upstream.source.resume_task(record.resumption, request.peer)
            else:
                raise TaskLostAtRestart
        _check_shape(record.method, result)
    except RpcError as error:
        return error
    except UpstreamFailure as failure:
        record.failure = failure
        record.was_sent = failure.was_sent
        if record.method != "tools/call":
            return failure_error(record.bundle, failure)
        return retry_after.tool_error(failure_message(record.bundle, failure), failure.retry_after)
    if isinstance(result, UnsentResult):
        record.was_sent = False
        return dict(result)
    return result


def failure_message(bundle: PublishedBundle, failure: UpstreamFailure) -> str:
    return f"{bundle.label} failed: {bundle.spec.redactor.text(str(failure))}."


def failure_error(bundle: PublishedBundle, failure: UpstreamFailure) -> RpcError:
    data = None if failure.retry_after is None else {retry_after.MEMBER: failure.retry_after}
    return RpcError(INTERNAL_ERROR, failure_message(bundle, failure), data)


def _check_shape(method: str, result: JsonObject) -> None:
    if result.get("resultType") == "input_required":
        return
    if result.get("resultType") == "task":
        raise InvalidReply("it answered with a task, though the request did not allow one")
    member = _REQUIRED_LISTS.get(method, "content")
    # A tool's result may lack content, as some that are only structured do.
    is_required = method in _REQUIRED_LISTS or member in result
    if is_required and not isinstance(result.get(member), list):
        raise InvalidReply(f"its result has no list named {member!r}")
