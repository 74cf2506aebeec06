"""What carries messages to an MCP server and back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.outbound.http import Response
from registry.protocol import RequestId
from registry.protocol.failures import UpstreamFailure
from registry.sources.spec import BundleSpec


class Receiver(Protocol):
    def deliver(self, message: Any, during: RequestId | None = None) -> None:
        """`during` is the request on whose reply stream the message came."""

    def lose(self, failure: UpstreamFailure) -> None:
        """Nothing more will arrive."""

    def warn(self, message: str) -> None: ...

    def note_status(self, request_id: RequestId | None, response: Response) -> None:
        """The head of the HTTP reply to a message."""


class Transport(ABC):
    # Whether each request has a reply stream of its own.
    has_reply_streams = False

    def __init__(self, spec: BundleSpec, outbound: Outbound, receiver: Receiver) -> None:
        self.spec = spec
        self.outbound = outbound
        self.receiver = receiver
        self.background = BackgroundTasks()

    async def start(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> None: ...

    def session_opened(self, revision: str) -> None:  # noqa: B027
        pass

    async def listen(self) -> None:  # noqa: B027
        """Start to receive the messages that belong to no request."""

    @property
    def stderr(self) -> str:
        """The end of it, redacted, if the server is a process."""
        return ""

    def diagnosis(self) -> str:
        """What may explain a failure, as a clause that starts with "; "."""
        return ""

    async def close(self) -> None:
        await self.background.cancel()
