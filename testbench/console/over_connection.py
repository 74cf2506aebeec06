"""Sending a payload on a connection that is already open, whatever its transport."""

from contextlib import suppress
from typing import Any

from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject
from registry.outbound.http import Response
from registry.protocol import RequestId, RpcError
from registry.protocol.failures import UpstreamFailure
from registry.sources.mcp.adapter import request_id_of
from registry.sources.mcp.exchanges import Exchange
from testbench.console.payloads import Payload
from testbench.console.step_writer import StepWriter, title_of
from testbench.refusals import Refused
from testbench.runtime.connections import LiveConnection
from testbench.runtime.runs import Run


class _TrafficRecorder:
    """Records all messages on a connection, and the HTTP headers of one request."""

    def __init__(self, writer: StepWriter, request_id: RequestId | None) -> None:
        self._writer = writer
        self._request_id = request_id

    def on_sent(self, message: JsonObject) -> None:
        self._writer.add_message(message, is_sent=True)

    def on_http_response(self, request_id: RequestId | None, response: Response) -> None:
        if request_id == self._request_id:
            headers = response.request_info.headers
            self._writer.add_request_headers({name.lower(): headers[name] for name in headers})
            self._writer.add_status(response.status, response.headers.items())

    def on_received(self, message: Any) -> None:
        self._writer.add_message(message)


async def send_over_connection(
    run: Run, held: LiveConnection, payload: Payload, catalog: Catalog
) -> None:
    """Send the payload, and wait for its response if it is a request."""
    message = payload.message
    connection = held.source.connection
    if not isinstance(message, dict):
        raise Refused("On a connection, the payload must be one JSON object.")
    request_id = request_id_of(message)
    if request_id is not None and not protocol.is_id(request_id):
        raise Refused("On a connection, the id must be a string or an integer.")
    if request_id is not None and connection.is_waiting_for(request_id):
        raise Refused(f"A request with the id {request_id!r} is still open on this connection.")
    headers = payload.headers(catalog) if payload.revision == protocol.MODERN else {}
    recorder = _TrafficRecorder(StepWriter(run, title_of(message)), request_id)
    connection.traffic_observers.append(recorder)
    try:
        if request_id is None:
            await connection.send(message, headers)
            return
        exchange = Exchange(str(payload.method), run.peer, progress_token=None)
        # An error response is in the transcript already, like any other frame.
        with suppress(RpcError):
            await connection.exchange(message, headers, exchange)
    except UpstreamFailure:
        held.source.is_in_doubt.set()
        raise
    finally:
        connection.traffic_observers.remove(recorder)
