"""One run of the fuzzer: which tools it calls, and the result that each of them gets."""

import asyncio
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from registry.lib.jsontext import JsonObject, encode_line
from registry.protocol import as_object
from registry.protocol.hints import is_read_only
from registry.secrets.redaction import Redactor
from testbench.fuzzing.findings import Finding
from testbench.fuzzing.generator import CannotGenerate, Generator
from testbench.fuzzing.inputs import Inputs, inputs_for
from testbench.fuzzing.schemas import InputSchema
from testbench.fuzzing.servers import FuzzedServer, ServerGone
from testbench.fuzzing.tool_fuzzer import ToolFuzzer
from testbench.refusals import Refused
from testbench.suites.reports import Result

DEFAULT_EXAMPLES = 50
MAX_EXAMPLES = 1000
MAX_SEED = 2**32 - 1
MAX_SHOWN_LENGTH = 2000


def new_seed() -> int:
    return secrets.randbelow(1_000_000)


@dataclass(frozen=True)
class Options:
    # Globs. Without any, the tools that are safe to call are fuzzed.
    tools: Sequence[str]
    # How many valid, boundary and invalid inputs each tool gets, of each kind.
    examples: int
    seed: int
    ignored: Collection[str] = ()
    # Whether a schema that cannot be generated from fails.
    is_strict: bool = False

    def selects(self, tool_name: str) -> bool:
        """Whether the user has named the tool, by one of the globs."""
        return any(fnmatchcase(tool_name, glob) for glob in self.tools)


@dataclass(frozen=True)
class Fuzzer:
    server: FuzzedServer
    options: Options
    redactor: Redactor
    # Takes each tool's result as it ends.
    report: Callable[[Result, list[Finding]], None]
    on_progress: Callable[[str], None] = lambda progress: None

    async def run(self) -> None:
        """Raises Refused if a glob names no tool."""
        generator = Generator(self.options.seed)
        try:
            tools = self._named(await self.server.tools())
            for number, tool in enumerate(tools, 1):
                await self._fuzz(tool, generator, f"Tool {number} of {len(tools)}, {tool['name']}")
        except ServerGone as gone:
            self.report(Result("The server", "fail", str(gone)), [])
        finally:
            await generator.close()
            await self.server.close()

    def _named(self, tools: list[JsonObject]) -> list[JsonObject]:
        if not tools:
            raise ServerGone("It lists no tools.")
        names = [tool["name"] for tool in tools]
        for glob in self.options.tools:
            if not any(fnmatchcase(name, glob) for name in names):
                raise Refused(f"No tool is named {glob}. There are: {', '.join(names[:30])}.")
        return [tool for tool in tools if self.options.selects(tool["name"])] or tools

    async def _fuzz(self, tool: JsonObject, generator: Generator, place: str) -> None:
        name = tool["name"]
        options = self.options
        if objection := self.server.objection_to(tool) or self._objection_to(tool):
            self.report(Result(name, "skip", objection), [])
            return
        self.on_progress(f"{place}: generating")
        try:
            schema = tool.get("inputSchema")
            if not isinstance(schema, dict):
                raise CannotGenerate("it has none")
            examples = await generator.examples(schema, options.examples)
        except CannotGenerate as reason:
            detail = f"No arguments can be generated from its inputSchema: {reason}."
            self.report(Result(name, "fail" if options.is_strict else "skip", detail), [])
            return
        input_schema = InputSchema(schema)
        inputs = await asyncio.to_thread(inputs_for, input_schema, examples, options.examples)

        def show_step(step: str) -> None:
            self.on_progress(f"{place}: {step}")

        fuzzer = ToolFuzzer(self.server, tool, input_schema, options.ignored, show_step)
        why_gone = ""
        try:
            await fuzzer.send_all(inputs.all)
        except ServerGone as gone:
            why_gone = f"The server cannot be called any more. {gone}"
        except asyncio.CancelledError:
            if fuzzer.findings:
                self.report(self._result_of(name, inputs, fuzzer, ""), [*fuzzer.findings.values()])
            raise
        self.report(self._result_of(name, inputs, fuzzer, why_gone), [*fuzzer.findings.values()])

    def _objection_to(self, tool: JsonObject) -> str:
        hints = as_object(tool.get("annotations"))
        if self.options.tools:
            return ""
        if not is_read_only(hints):
            return "It is not marked read-only, so it is fuzzed only if you name it."
        if hints.get("openWorldHint") is True:
            return (
                "It says that it reaches outside systems (openWorldHint), so it is fuzzed only if "
                "you name it."
            )
        return ""

    def _result_of(self, name: str, inputs: Inputs, fuzzer: ToolFuzzer, why_gone: str) -> Result:
        kinds = (
            f"{len(inputs.valid)} valid, {len(inputs.boundary)} boundary and "
            f"{len(inputs.invalid)} invalid inputs, with the seed {self.options.seed}."
        )
        sentences = [kinds]
        if fuzzer.sent < len(inputs.all):
            sentences.append(f"It was stopped after {fuzzer.sent} of them.")
        if fuzzer.turned_away:
            sentences.append(f"{fuzzer.turned_away} were turned away before they reached the tool.")
        if fuzzer.succeeded:
            sentences.append(f"{fuzzer.succeeded} got a result.")
        elif not (fuzzer.findings or why_gone or fuzzer.turned_away):
            sentences.append(
                "It refused them all. Add examples to its schema, so that some inputs get through."
            )
        lines = [*map(self._describe, fuzzer.findings.values()), why_gone, " ".join(sentences)]
        detail = "\n".join(filter(None, lines))
        if fuzzer.findings or why_gone:
            return Result(name, "fail", detail)
        return Result(name, "skip" if fuzzer.turned_away == fuzzer.sent else "pass", detail)

    def _describe(self, finding: Finding) -> str:
        arguments = _cut(encode_line(finding.arguments).decode())
        # Redacted before it is cut, so that no cut leaves half a secret.
        detail = _cut(self.redactor.reply(finding.fault.detail)).rstrip()
        doubt = "" if finding.recurs else "\nThat did not recur, so it may depend on earlier calls."
        return f"[{finding.fault.kind}] With the arguments {arguments}\n{detail}{doubt}"


def _cut(text: str) -> str:
    if len(text) <= MAX_SHOWN_LENGTH:
        return text
    return f"{text[:MAX_SHOWN_LENGTH]}… ({len(text):,} characters)"
