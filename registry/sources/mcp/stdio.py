"""An MCP server as a child process: one JSON message a line."""

from collections.abc import Mapping

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.outbound.framing import Lines
from registry.outbound.process import Child
from registry.protocol.failures import ConnectionLost, InvalidReply, OutcomeUnknown, ReplyTooLarge
from registry.sources.mcp.roots import RootFence
from registry.sources.mcp.transport import Receiver, Transport
from registry.sources.replies import excerpt
from registry.sources.spec import BundleSpec

STDERR_EXCERPT = 500
STDERR_CLAUSE = "; its stderr ends with: "


class StdioTransport(Transport):
    def __init__(self, spec: BundleSpec, outbound: Outbound, receiver: Receiver) -> None:
        super().__init__(spec, outbound, receiver)
        self._child = Child(self._read, self._end)
        self._fence = RootFence(spec.command)
        self._lines = Lines()
        self._noise = ""
        self._ended = False

    async def start(self) -> None:
        await self._child.start(self.spec.command, self.spec.env, self.outbound.stdio)

    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> None:
        line = jsontext.encode_line(self._fence.confine(message)) + b"\n"
        if self._ended or not self._child.write(line):
            await self._child.wait_for_last_words()
            raise ConnectionLost(self._cause_of_end())

    @property
    def stderr(self) -> str:
        return self.spec.redactor.text(self._child.stderr_tail.decode(errors="replace"))

    def diagnosis(self) -> str:
        stderr = " ".join(self.stderr.split())[-STDERR_EXCERPT:]
        return (f"; it wrote text that is not JSON: {self._noise}" if self._noise else "") + (
            STDERR_CLAUSE + stderr if stderr else ""
        )

    async def close(self) -> None:
        self._ended = True
        await super().close()
        await self._child.stop()

    def _read(self, chunk: bytes) -> None:
        try:
            lines = self._lines.feed(chunk)
        except ReplyTooLarge as failure:
            # No part of the line says whose reply it was, so the connection cannot go on.
            self.receiver.lose(failure)
            return
        for line in filter(bytes.strip, lines):
            try:
                self.receiver.deliver(jsontext.parse(line))
            except jsontext.InvalidJson as error:
                self._read_noise(line, error)

    def _read_noise(self, line: bytes, error: jsontext.InvalidJson) -> None:
        if line.lstrip().startswith(b"{") and b'"jsonrpc"' in line:
            self.receiver.lose(InvalidReply(f"it sent a message that is {error}"))
        elif not self._noise:
            self._noise = excerpt(line[:20_000].decode(errors="replace"), self.spec.redactor, 120)
            self.receiver.warn(f"It wrote text that is not JSON to stdout: {self._noise}")

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            self.background.start(self._report_end())

    async def _report_end(self) -> None:
        await self._child.wait_for_last_words()
        self.receiver.lose(OutcomeUnknown(self._cause_of_end()))

    def _cause_of_end(self) -> str:
        code = self._child.exit_code
        what = "closed its output" if code is None else f"exited with code {code}"
        return f"its process {what}{self.diagnosis()}"
