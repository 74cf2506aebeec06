"""Writing a run's transcript, redacted and within its limits."""

from collections.abc import Iterable, Mapping
from typing import Any

from registry.lib import jsontext, limits
from testbench.console.transcript import Frame, Step
from testbench.runtime.runs import Run

MAX_FRAMES = 500


def title_of(message: Any) -> str:
    """Name a step after the message that it sends."""
    if isinstance(message, list):
        return "batch"
    method = message.get("method", "response") if isinstance(message, dict) else None
    return method[:200] if isinstance(method, str) else "POST"


class StepWriter:
    """Adds a step to a run, and fills it.

    Lists are replaced rather than changed, since a request's thread may be rendering them.
    """

    def __init__(self, run: Run, title: str, *, is_added: bool = False) -> None:
        self._run = run
        self.step = Step(run.redactor.for_pages(title), is_added)
        run.steps = [*run.steps, self.step]

    @property
    def is_full(self) -> bool:
        return len(self.step.frames) >= MAX_FRAMES or self._run.size > limits.UPSTREAM_BYTES

    def add_request_headers(self, headers: Mapping[str, str]) -> None:
        self.step.request_headers = self._run.redactor.record(dict(headers))

    def add_status(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        redact = self._run.redactor.record
        self.step.status = status
        # One by one, since a name may be repeated.
        self.step.response_headers = [redact({name: value}).popitem() for name, value in headers]
        self._run.note_change()

    def add_frame(self, raw: bytes, *, is_sent: bool = False) -> Any:
        """Record a frame. Returns its message, or None if it is not JSON."""
        try:
            message = jsontext.parse(raw)
        except jsontext.InvalidJson:
            text = self._run.redactor.for_pages(raw.decode(errors="replace"))
            self._add(Frame(is_sent, text, is_json=False))
            return None
        self.add_message(message, is_sent=is_sent)
        return message

    def add_message(self, message: Any, *, is_sent: bool = False) -> None:
        # A copy, since the connection goes on to change what it delivers.
        copy = jsontext.parse(jsontext.encode(message))
        self._add(Frame(is_sent, self._run.redactor.for_pages(copy)))

    def _add(self, frame: Frame) -> None:
        if not self.is_full:
            self._run.size += len(jsontext.encode(frame.message))
            self.step.frames = [*self.step.frames, frame]
            self._run.note_change()
