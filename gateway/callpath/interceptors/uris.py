"""Giving the resource URIs in a reply the names under which the caller can read them."""

from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.links import Links
from gateway.callpath.records import CallRecord
from registry.protocol import RpcError, as_object


async def expose_uris(request: CallRequest, proceed: Handler) -> Reply:
    reply = await proceed(request)
    if isinstance(reply, RpcError):
        return _with_exposed_uri(reply, request.record)
    return Links(request.catalog.resources.naming, request.record.bundle.id).in_result(reply)


def _with_exposed_uri(error: RpcError, record: CallRecord) -> RpcError:
    data = as_object(error.error.get("data"))
    if record.method == "resources/read" and data.get("uri") == record.name:
        return RpcError.relayed(error.error | {"data": data | {"uri": record.exposed_name}})
    return error
