"""The gateway's adapter for stdio."""

from collections.abc import Awaitable, Mapping

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import reading, writing
from registry.outbound import Outbound
from registry.protocol.failures import ConnectionLost, InvalidReply, OutcomeUnknown
from registry.sources.mcp.adapter import MessageReceiver, TransportAdapter
from registry.sources.mcp.roots import RootFence
from registry.sources.replies import excerpt
from registry.sources.spec import BundleSpec
from registry.transports.stdio import StdioTransport

STDERR_EXCERPT = 500
STDERR_CLAUSE = "; its stderr ends with: "


class StdioAdapter(TransportAdapter):
    def __init__(self, spec: BundleSpec, outbound: Outbound, receiver: MessageReceiver) -> None:
        super().__init__(spec, outbound, receiver)
        self._transport = StdioTransport(
            spec.command,
            spec.env,
            outbound.stdio,
            on_frame=self._on_frame,
            # No part of the line says whose reply it was, so the connection cannot go on.
            on_too_large=receiver.on_lost,
            on_end=self._on_end,
        )
        self._transport.process.cwd = spec.cwd
        self._transport.process.sandbox = spec.sandbox
        self._fence = RootFence(spec.command, spec.cwd)
        # The first line of its stdout that was not JSON, such as a banner.
        self._stray_text = ""

    async def start(self) -> None:
        await self._transport.start()

    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> None:
        frame = await writing.encode_line(self._fence.confine(message))
        if self._transport.has_ended or not self._transport.write(frame):
            await self._transport.process.wait_for_output()
            raise ConnectionLost(self._cause_of_end())

    @property
    def stderr(self) -> str:
        return self.spec.redactor.text(self._transport.stderr)

    def diagnosis(self) -> str:
        clauses = f"; {self.spec.sandbox.hint}" if self.spec.sandbox else ""
        if self._stray_text:
            clauses += f"; it wrote text that is not JSON: {self._stray_text}"
        if stderr := " ".join(self.stderr.split()):
            clauses += STDERR_CLAUSE + stderr[-STDERR_EXCERPT:]
        return clauses

    async def close(self) -> None:
        await self._transport.close()

    def _on_frame(self, line: bytes) -> Awaitable[None] | None:
        if len(line) > reading.SMALL_BYTES:
            return self._on_large_frame(line)
        try:
            self.receiver.on_message(jsontext.parse(line))
        except jsontext.InvalidJson as error:
            self._on_invalid_line(line, error)
        return None

    async def _on_large_frame(self, line: bytes) -> None:
        try:
            self.receiver.route(await self.receiver.read_frame(line))
        except jsontext.InvalidJson as error:
            self._on_invalid_line(line, error)

    def _on_invalid_line(self, line: bytes, error: jsontext.InvalidJson) -> None:
        """A broken message ends the connection, but other text is only worth one warning."""
        if line.lstrip().startswith(b"{") and b'"jsonrpc"' in line:
            self.receiver.on_lost(InvalidReply(f"it sent a message that is {error}"))
        elif not self._stray_text:
            text = line[:20_000].decode(errors="replace")
            self._stray_text = excerpt(text, self.spec.redactor, length=120)
            self.receiver.warn(
                f"The server wrote text that is not JSON to stdout: {self._stray_text}"
            )

    def _on_end(self) -> None:
        self.receiver.on_lost(OutcomeUnknown(self._cause_of_end()))

    def _cause_of_end(self) -> str:
        code = self._transport.process.exit_code
        what = "closed its output" if code is None else f"exited with code {code}"
        return f"its process {what}{self.diagnosis()}"
