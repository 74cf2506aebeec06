"""What a connection needs from a transport, whichever of the three it is.

An adapter turns the frames and statuses of `registry.transports` into messages and failures. It
decides whether a failed request provably did not run, or has an unknown outcome.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.outbound.http import Response
from registry.protocol import RequestId, as_object, is_id
from registry.protocol.failures import InvalidReply, UpstreamFailure
from registry.sources.spec import BundleSpec

SESSION_LOST = "it no longer knows the session"


class MessageReceiver(Protocol):
    """The connection, as its adapter sees it."""

    def on_message(self, message: Any, during: RequestId | None = None) -> None:
        """Redact and route a small message."""

    async def read_frame(self, frame: bytes) -> Any:
        """Parse and redact a message of any size. Raises InvalidJson."""

    def route(self, message: Any, during: RequestId | None = None) -> None:
        """Take a redacted message. `during` is the request on whose reply stream it came."""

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
    """Parse and redact the message in a server-sent event. Raises InvalidReply."""
    try:
        return await receiver.read_frame(data)
    except jsontext.InvalidJson as error:
        raise InvalidReply(f"it sent an event that is {error}") from None
