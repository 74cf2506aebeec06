"""Child processes. Each gets a process group, so that its own children end with it."""

import asyncio
import atexit
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from registry.outbound.sandbox.bubblewrap import Wrapped, wrap
from registry.outbound.sandbox.settings import Sandbox
from registry.outbound.stdio_policy import StdioPolicy
from registry.protocol.failures import Unreachable

# The variables that a child gets from the portal's own environment.
INHERITED = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "LANG",
    "LC_ALL",
    "TMPDIR",
    # A company's own certificates. The proxy's variables are left out: they may hold a password.
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
)
# Time to exit after end of input, and again after SIGTERM. Ctrl-C must end everything in 5 s.
GRACE_SECONDS = 0.5
STDERR_TAIL_BYTES = 8192

_STDIN = 0
_STDOUT = 1

_live_groups: set[int] = set()


def _signal_group(group: int, signum: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signum)


@atexit.register
def kill_all() -> None:
    """Kill, at exit, the children whose event loop never got to stop them."""
    for group in list(_live_groups):
        _signal_group(group, signal.SIGKILL)


class ChildProcess(asyncio.SubprocessProtocol):
    """A process with three pipes.

    `on_end` is called when its stdout closes, and again when it exits, in either order.
    """

    def __init__(
        self,
        on_output: Callable[[bytes], None],
        on_end: Callable[[], None],
        on_stderr: Callable[[bytes], None] = lambda data: None,
    ) -> None:
        self._on_stderr = on_stderr
        self._on_output = on_output
        self._on_end = on_end
        self._transport: asyncio.SubprocessTransport | None = None
        self._group = 0
        self._exited = asyncio.Event()
        self._drained = asyncio.Event()
        # The folder in which start() runs the command. Empty means the portal's own.
        self.cwd = ""
        self.sandbox: Sandbox | None = None
        self.stderr_tail = b""
        # Whether stop() had to send it a signal.
        self.was_killed = False

    async def start(
        self, command: Sequence[str], env: Mapping[str, str], policy: StdioPolicy
    ) -> None:
        """Start the command. Raises Unreachable if the policy or the system refuses."""
        refusal = (
            policy.command_refusal(command)
            or policy.folder_refusal(command, self.cwd)
            or policy.env_refusal(env)
        )
        if refusal:
            raise Unreachable(refusal, "command")
        self._require_folder()
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        try:
            if self.sandbox:
                wrapped = await asyncio.to_thread(
                    wrap, command, inherited, env, self.cwd, self.sandbox, policy.sandbox_host
                )
                await self._spawn_wrapped(wrapped, command)
            else:
                await self._spawn(command, env=inherited | dict(env), cwd=self.cwd or None)
        except FileNotFoundError:
            raise Unreachable(
                f"the command {os.path.basename(command[0])!r} was not found", "command"
            ) from None
        except OSError as error:
            cause = f"its command could not be started ({error.strerror})"
            raise Unreachable(cause, "command") from None
        except UnicodeEncodeError as error:
            cause = f"its command or environment has text that {error.encoding} cannot encode"
            raise Unreachable(f"{cause}; run the portal in a UTF-8 locale", "command") from None

    @property
    def exit_code(self) -> int | None:
        return self._transport.get_returncode() if self._transport else None

    def write(self, data: bytes) -> bool:
        """Write to its stdin. Returns False if the process no longer reads it."""
        stdin = self._stdin()
        if stdin is None or stdin.is_closing() or self._exited.is_set():
            return False
        stdin.write(data)
        return True

    async def wait_for_output(self) -> None:
        """Wait briefly for its exit code and the rest of its output, which come in any order."""
        await _wait_briefly(self._drained)

    async def stop(self) -> None:
        """End the process group: by closing stdin, then by SIGTERM, then by SIGKILL."""
        if self._transport is None or self._group not in _live_groups:
            return
        try:
            if stdin := self._stdin():
                stdin.close()
            await _wait_briefly(self._exited)
            self.was_killed = not self._exited.is_set()
            _signal_group(self._group, signal.SIGTERM)
            await _wait_briefly(self._drained)
        finally:
            _signal_group(self._group, signal.SIGKILL)
            _live_groups.discard(self._group)
            # Close the pipes even if this is cancelled, as when a job's event loop ends.
            try:
                await _wait_briefly(self._exited)
            finally:
                self._transport.close()

    async def _spawn(self, command: Sequence[str], **options: Any) -> None:
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self, *command, start_new_session=True, **options
        )

    async def _spawn_wrapped(self, wrapped: Wrapped, command: Sequence[str]) -> None:
        """bubblewrap itself runs outside the sandbox, so it gets none of the environment."""
        with open(os.memfd_create("sandbox"), "w+b") as options:  # noqa: ASYNC230 - in memory
            options.write(wrapped.options)
            options.seek(0)
            number = options.fileno()
            whole = [wrapped.program, "--args", str(number), "--", *command]
            await self._spawn(whole, env={}, pass_fds=[number])

    def _require_folder(self) -> None:
        # Starting would fail too, but with the same error as for a missing command.
        if self.cwd and not os.path.isdir(self.cwd):
            fault = "is not a folder" if os.path.exists(self.cwd) else "was not found"
            raise Unreachable(f"its working folder (cwd) {self.cwd!r} {fault}", "command")

    def _stdin(self) -> asyncio.WriteTransport | None:
        pipe = self._transport.get_pipe_transport(_STDIN) if self._transport else None
        return cast("asyncio.WriteTransport | None", pipe)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.SubprocessTransport", transport)
        self._group = self._transport.get_pid()
        _live_groups.add(self._group)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDOUT:
            self._on_output(data)
        else:
            self._on_stderr(data)
            self.stderr_tail = (self.stderr_tail + data)[-STDERR_TAIL_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDOUT:
            self._on_end()

    def process_exited(self) -> None:
        self._exited.set()
        self._on_end()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()


async def _wait_briefly(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), GRACE_SECONDS)
