"""What passed between the console and a server."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Frame:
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
    # Over stdio there is neither.
    status: int | None = None
    response_headers: list[tuple[str, str]] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        last = self.frames[-1] if self.frames else None
        is_error = last and not last.is_sent and isinstance(last.message, dict)
        return (self.status or 0) >= 400 or bool(last and is_error and "error" in last.message)
