"""The console's transcript: what passed between it and a server, step by step."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Frame:
    """One message, in either direction."""

    is_sent: bool
    # JSON, unless it is text that could not be read as JSON.
    message: Any
    is_json: bool = True


@dataclass
class Step:
    """One message that was sent, and all that followed from it."""

    title: str
    # Whether the console sent it of its own accord.
    is_added: bool
    request_headers: dict[str, str] = field(default_factory=dict)
    # Over stdio there is no status, and there are no headers.
    status: int | None = None
    response_headers: list[tuple[str, str]] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        if self.status is not None and self.status >= 400:
            return True
        if not self.frames:
            return False
        last = self.frames[-1]
        return not last.is_sent and isinstance(last.message, dict) and "error" in last.message
