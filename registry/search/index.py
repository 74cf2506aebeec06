"""The tools of one catalog, laid out for scoring. A tool is known by its position."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from registry.catalog.exposure import Exposed
from registry.search.keywords import Floats, KeywordIndex
from registry.search.known_queries import KnownQueries

Positions = NDArray[np.intp]


class Evidence(NamedTuple):
    """What precedents say of each tool."""

    # Of the query to the tool's closest one. NaN for a tool that has none.
    likeness: Floats
    # How many it has, and at least 1.
    number: Floats


class ToolIndex:
    def __init__(self, tools: Iterable[Exposed]) -> None:
        self.tools = sorted(tools, key=lambda tool: tool.item.row_id)
        self.tool_ids = np.array([tool.item.row_id for tool in self.tools], np.int64)
        self.keywords = KeywordIndex(list(map(_keyword_fields, self.tools)))
        self._by_name: dict[str, set[int]] = defaultdict(set)
        by_bundle = defaultdict(list)
        for position, tool in enumerate(self.tools):
            by_bundle[tool.bundle.id].append(position)
            for name in (tool.name, tool.item.name, tool.item.exposed_name):
                self._by_name[name.casefold()].add(position)
        self.of_bundle = {
            name: np.array(positions, np.intp) for name, positions in by_bundle.items()
        }
        self.everything = np.arange(len(self.tools))

    @cached_property
    def lower_case(self) -> list[tuple[str, str]]:
        """Each tool's name and description, as classic scoring reads them."""
        return [
            (tool.item.name.lower(), tool.definition.get("description", "").lower())
            for tool in self.tools
        ]

    def spread(self, tool_ids: Any, values: Any, blank: float) -> Floats:
        """Values by tool ID, as an array by position. Of several for a tool, the highest stays."""
        spread = np.full(len(self.tools), blank, np.float32)
        positions = np.minimum(np.searchsorted(self.tool_ids, tool_ids), len(self.tools) - 1)
        is_here = self.tool_ids[positions] == tool_ids
        np.fmax.at(spread, positions[is_here], np.asarray(values, np.float32)[is_here])
        return spread

    def evidence(self, known_queries: KnownQueries, query: str, vector: Floats | None) -> Evidence:
        likeness = self.spread(
            known_queries.tool_ids, known_queries.likeness(query, vector), np.nan
        )
        return Evidence(likeness, self.spread(*known_queries.counts, 1))

    def naming(self, query: str) -> Floats:
        """From 2 for the tool that is called by this very name, to 1 for a near spelling."""
        name = query.strip("\"'` ")
        naming = np.zeros(len(self.tools), np.float32)
        for position in self._by_name.get(name.casefold(), ()):
            tool = self.tools[position]
            naming[position] = 2 if tool.name == name else 1.5 if tool.item.name == name else 1
        return naming


def _keyword_fields(tool: Exposed) -> list[tuple[float, str]]:
    is_renamed = tool.name not in (tool.item.name, tool.item.exposed_name)
    overrides = [(2, tool.name if is_renamed else ""), (1, tool.description or "")]
    (weight, name), *rest = tool.item.text.keyword_fields
    return [(weight, f"{tool.bundle.id} {name}"), *rest, *overrides]
