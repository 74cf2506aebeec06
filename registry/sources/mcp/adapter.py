"""What a connection needs from a transport, whichever of the three it is.

An adapter turns the frames and statuses of `registry.transports` into messages and failures. It
decides whether a failed request provably did not run, or has an unknown outcome.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.outbound.http import Response
from registry.protocol import Era, RequestId, as_object, is_id
from registry.protocol.failures import InvalidReply, UpstreamFailure
from registry.sources.spec import BundleSpec

SESSION_LOST = "it no longer knows the session"
# How much of an event that is not JSON is looked at, to tell a broken response from noise.
_HEAD_BYTES = 200
_RESPONSE_START = re.compile(rb'\s*\{.*"(result|error)"\s*:', re.DOTALL)


@dataclass(frozen=True)
class SkippedEvent:
    """An event whose data is not JSON."""

    # Completes "an event that is …".
    problem: str


class MessageReceiver(Protocol):
    """The connection, as its adapter sees it."""

    era: Era

    def on_message(self, message: Any, during: RequestId | None = None) -> None:
        """Redact and route a small message."""

    async def read_frame(self, frame: bytes) -> Any:
        """Parse and redact a message of any size. Raises InvalidJson."""

    def route(self, message: Any, during: RequestId | None = None) -> None:
        """Take a redacted message. `during` is the request on whose reply stream it came."""

    def has_outcome(self, request_id: RequestId) -> bool:
        """Whether a request in flight has been answered, or has failed."""

    def on_lost(self, failure: UpstreamFailure) -> None:
        """Learn that nothing more will arrive."""

    def on_http_response(self, request_id: RequestId | None, response: Response) -> None:
        """See the status and the headers that a POST got."""

    def warn(self, message: str) -> None: ...


class TransportAdapter(ABC):
    # Whether each request has a reply stream of its own.
    has_reply_streams = False

    def __init__(self, spec: BundleSpec, outbound: Outbound, receiver: MessageReceiver) -> None:
        self.spec = spec
        self.receiver = receiver

    async def start(self) -> None:  # noqa: B027
        """Start the process or open the event stream, if the transport has one."""

    @abstractmethod
    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> None:
        """Send a message. Raises ConnectionLost only if it provably did not run."""

    def set_revision(self, revision: str) -> None:  # noqa: B027
        """Learn the revision that a legacy handshake has agreed on."""

    async def listen(self) -> None:  # noqa: B027
        """Start to receive the messages that belong to no request."""

    @property
    def is_stateless(self) -> bool:
        """Whether another connection would find all that this one has left at the server."""
        return False

    @property
    def stderr(self) -> str:
        """The end of the process's stderr, redacted. Empty if the server is no process."""
        return ""

    def diagnosis(self) -> str:
        """Say what may explain a failure, as a clause that starts with "; ", or else nothing."""
        return ""

    @abstractmethod
    async def close(self) -> None: ...


def request_id_of(message: JsonObject) -> RequestId | None:
    """Get the ID of a request. Returns None for a notification or a response."""
    return message.get("id") if "method" in message else None


def is_response_to(message: Any, request_id: RequestId | None) -> bool:
    reply = as_object(message)
    return is_id(reply.get("id")) and "method" not in reply and reply["id"] == request_id


async def read_event(receiver: MessageReceiver, data: bytes) -> Any:
    """Parse and redact the message in a server-sent event.

    Returns a SkippedEvent for one that is not JSON, such as a keep-alive. Raises InvalidReply if it
    is a broken response, since no better one will follow.
    """
    try:
        return await receiver.read_frame(data)
    except jsontext.InvalidJson as error:
        head = data[:_HEAD_BYTES]
        if b'"method"' in head:
            receiver.warn("The server sent a message that is not valid JSON. It was skipped.")
        elif _RESPONSE_START.match(head):
            raise InvalidReply(f"it sent an event that is {error}") from None
        return SkippedEvent(str(error))
