"""stdio: an MCP server as a child process, with one frame on each line."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from registry.lib import descriptors, limits
from registry.lib.background import BackgroundTasks
from registry.outbound.process import ChildProcess
from registry.outbound.stdio_policy import StdioPolicy
from registry.protocol.failures import Overloaded, ReplyTooLarge
from registry.transports.framing import LineSplitter

# While a large frame is worked on, the process may be this far ahead before it has to wait.
MAX_WAITING_BYTES = limits.MIB
# What a process that does not read its stdin may leave in the portal's memory.
MAX_UNREAD_BYTES = 4 * limits.REQUEST_BYTES


class _PipedProcess(ChildProcess):
    """A child process whose pipes can be watched and paused."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.stdin: asyncio.WriteTransport = transport.get_pipe_transport(0)
        self.stdout: asyncio.ReadTransport = transport.get_pipe_transport(1)
        descriptors.restore_limit_of(transport.get_pid())


class StdioTransport:
    """Runs the process, and passes on each line of its stdout that is not blank.

    If `on_frame` returns an awaitable, the next frames wait for that.

    `on_end` is called once, when the process has exited or closed its stdout, and its exit code
    and stderr have had time to arrive. It is not called after `close()`.
    """

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        policy: StdioPolicy,
        *,
        on_frame: Callable[[bytes], Awaitable[None] | None],
        on_too_large: Callable[[ReplyTooLarge], None],
        on_end: Callable[[], None],
        on_stderr: Callable[[bytes], None] = lambda chunk: None,
    ) -> None:
        self._command = command
        self._env = env
        self._policy = policy
        self._on_frame = on_frame
        self._on_too_large = on_too_large
        self._on_end = on_end
        self._lines = LineSplitter()
        self._background = BackgroundTasks()
        self._waiting: deque[bytes] = deque()
        self._waiting_bytes = 0
        self._catching_up: asyncio.Task[None] | None = None
        self.process = _PipedProcess(self._read, self.mark_ended, on_stderr)
        self.has_ended = False
        # Whether its output so far stops short of a newline.
        self.is_mid_line = False

    @property
    def stderr(self) -> str:
        """The end of what the process has written to stderr. It may hold secrets."""
        return self.process.stderr_tail.decode(errors="replace")

    async def start(self) -> None:
        """Start the process. Raises Unreachable."""
        await self.process.start(self._command, self._env, self._policy)

    def write(self, frame: bytes) -> bool:
        """Send a frame. Returns False if the process no longer reads its stdin.

        Raises Overloaded if it has left too much unread.
        """
        stdin = self.process.stdin
        if not stdin.is_closing() and stdin.get_write_buffer_size() > MAX_UNREAD_BYTES:
            unread = f"{MAX_UNREAD_BYTES // limits.MIB} MiB"
            raise Overloaded(
                f"its process has left over {unread} of input unread, so this request was not sent"
            )
        return self.process.write(frame + b"\n")

    def mark_ended(self) -> None:
        """Count the process as ended, so that `on_end` follows."""
        if not self.has_ended:
            self.has_ended = True
            self._background.start(self._report_end())

    async def close(self) -> None:
        self.has_ended = True
        await self._background.cancel()
        await self.process.stop()

    def _read(self, chunk: bytes) -> None:
        self.is_mid_line = not chunk.endswith(b"\n")
        try:
            lines = self._lines.feed(chunk)
        except ReplyTooLarge as failure:
            self._on_too_large(failure)
            return
        for line in lines:
            if line and not line.isspace():
                self._pass_on(line)

    def _pass_on(self, frame: bytes) -> None:
        if self._catching_up:
            self._waiting.append(frame)
            self._waiting_bytes += len(frame)
            if self._waiting_bytes > MAX_WAITING_BYTES and not self.process.stdout.is_closing():
                self.process.stdout.pause_reading()
        elif work := self._on_frame(frame):
            self._catching_up = self._background.start(self._catch_up(work))

    async def _catch_up(self, work: Awaitable[None]) -> None:
        """Finish the work on one frame, and then pass on those that came meanwhile."""
        try:
            await work
            while self._waiting:
                frame = self._waiting.popleft()
                self._waiting_bytes -= len(frame)
                if more_work := self._on_frame(frame):
                    await more_work
        finally:
            self._catching_up = None
            if not self.process.stdout.is_closing():
                self.process.stdout.resume_reading()

    async def _report_end(self) -> None:
        await self.process.wait_for_output()
        while self._catching_up:
            await asyncio.wait([self._catching_up])
            await self.process.wait_for_output()
        self._on_end()
