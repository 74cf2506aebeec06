"""Refusing new endless streams before they take the last of the process's file descriptors."""

from collections.abc import Iterator
from contextlib import contextmanager

from gateway.endpoint.http import HttpProblem
from registry.events.live_log import log
from registry.lib import descriptors

RETRY_SECONDS = 10


class StreamLimit:
    def __init__(self) -> None:
        self._held = 0

    @contextmanager
    def admit(self, sockets: int = 1) -> Iterator[None]:
        """Count a stream's sockets for as long as it lasts. Raises HttpProblem near the limit."""
        if descriptors.is_near_limit(self._held):
            raise _refusal()
        self._held += sockets
        try:
            yield
        finally:
            self._held -= sockets


def _refusal() -> HttpProblem:
    if log.once_a_minute("too many streams"):
        log.write(
            "WARN",
            "connection",
            f"New streams are refused: the process is near its limit of {descriptors.limit():,} "
            "open files. Raise the hard limit, or add a replica.",
        )
    # Closing the connection gives its descriptor back.
    headers = {"retry-after": str(RETRY_SECONDS), "connection": "close"}
    return HttpProblem(503, "The server has too many streams open. Try again later.", headers)


# The limit is the process's, whatever number of endpoints it has.
stream_limit = StreamLimit()
