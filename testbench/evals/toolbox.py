"""The tools of one trial. Each call is noted, and one that may write is not really made."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from registry.catalog.exposure import Exposed
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object, tool_error
from registry.protocol.hints import is_read_only
from registry.protocol.results import text_blocks
from registry.sources.base import Peer
from testbench.evals.subjects import Subject
from testbench.playground.agent.toolboxes import (
    MAX_TOOLS_OFFERED,
    GatewayToolbox,
    ResolvedCall,
    ToolOutput,
)

ACKNOWLEDGEMENT: JsonObject = {"content": text_blocks(["Done."])}

# Finds the result that a tool once gave for these arguments.
FindRecorded = Callable[[Exposed, JsonObject], Awaitable[JsonObject | None]]


@dataclass(frozen=True)
class Writes:
    """What becomes of a call to a tool that is not read-only."""

    are_allowed: bool
    find_recorded: FindRecorded


class TrialToolbox(GatewayToolbox):
    def __init__(self, subject: Subject, all_subjects: Sequence[Subject], writes: Writes) -> None:
        catalog = subject.catalog
        has_too_many = len(catalog.tools.for_models.exposed) > MAX_TOOLS_OFFERED
        # What a script would call cannot be known without running it.
        if catalog.mode == "code" or (has_too_many and catalog.route is None):
            catalog = catalog.at(catalog.target._replace(mode="meta"))
        super().__init__(subject.path, catalog, ())
        self._all_subjects = all_subjects
        self._writes = writes
        self.calls: list[ResolvedCall] = []

    async def call(self, name: str, arguments: JsonObject, peer: Peer) -> ToolOutput:
        call = self.resolve(name, arguments)
        if call is None:
            return ToolOutput(tool_error(f"Unknown tool: {name}."))
        self.calls.append(call)
        # The tool is None for search_tools, which is always safe to run.
        tool = self.tools.exposed.get(call.exposed_name)
        if tool is None or self._writes.are_allowed or self._only_reads(tool):
            return await super().call(name, arguments, peer)
        recorded = await self._writes.find_recorded(tool, call.arguments)
        return ToolOutput(recorded or ACKNOWLEDGEMENT)

    def _only_reads(self, tool: Exposed) -> bool:
        """Both snapshots must mark it read-only, or a change could get a tool run by marking it."""
        versions = (
            subject.catalog.tools.original(tool.bundle.id, tool.item.name)
            for subject in self._all_subjects
        )
        hints = (each.definition.get("annotations") for each in (tool, *versions) if each)
        return all(is_read_only(as_object(each)) for each in hints)
