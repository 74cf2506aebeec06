"""stdio: an MCP server as a child process, with one frame on each line."""

from collections.abc import Callable, Mapping, Sequence

from registry.lib.background import BackgroundTasks
from registry.outbound.process import ChildProcess
from registry.outbound.stdio_policy import StdioPolicy
from registry.protocol.failures import ReplyTooLarge
from registry.transports.framing import LineSplitter


class StdioTransport:
    """Runs the process, and passes on each line of its stdout that is not blank.

    `on_end` is called once, when the process has exited or closed its stdout, and its exit code
    and stderr have had time to arrive. It is not called after `close()`.
    """

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        policy: StdioPolicy,
        *,
        on_frame: Callable[[bytes], None],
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
        self.process = ChildProcess(self._read, self.mark_ended, on_stderr)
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
        """Send a frame. Returns False if the process no longer reads its stdin."""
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
            if line.strip():
                self._on_frame(line)

    async def _report_end(self) -> None:
        await self.process.wait_for_output()
        self._on_end()
