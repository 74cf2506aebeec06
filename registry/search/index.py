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

# Tools, by their places in a ToolIndex.
Positions = NDArray[np.intp]


class Evidence(NamedTuple):
    """How a query compares with each tool's known queries: its examples, or its learned ones."""

    # The likeness to the tool's closest one. NaN for a tool that has none.
    likeness: Floats
    # How many the tool has, and at least 1.
    query_count: Floats


class ToolIndex:
    def __init__(self, tools: Iterable[Exposed]) -> None:
        self.tools = sorted(tools, key=lambda tool: tool.item.row_id)
        self.tool_ids = np.array([tool.item.row_id for tool in self.tools], np.int64)
        self.keywords = KeywordIndex([_keyword_fields(tool) for tool in self.tools])
        self._by_name: dict[str, set[int]] = defaultdict(set)
        by_bundle = defaultdict(list)
        for position, tool in enumerate(self.tools):
            by_bundle[tool.bundle.id].append(position)
            for name in (tool.name, tool.item.name, tool.item.exposed_name):
                self._by_name[name.casefold()].add(position)
        self.positions_by_bundle = {
            name: np.array(positions, np.intp) for name, positions in by_bundle.items()
        }
        self.all_positions = np.arange(len(self.tools))

    @cached_property
    def lower_case(self) -> list[tuple[str, str]]:
        """Each tool's name and description, as classic scoring reads them."""
        return [
            (tool.item.name.lower(), tool.definition.get("description", "").lower())
            for tool in self.tools
        ]

    def by_position(self, tool_ids: Any, values: Any, default: float) -> Floats:
        """Turn values by tool ID into an array by position. A tool's highest value is kept."""
        result = np.full(len(self.tools), default, np.float32)
        positions = np.minimum(np.searchsorted(self.tool_ids, tool_ids), len(self.tools) - 1)
        is_indexed = self.tool_ids[positions] == tool_ids
        np.fmax.at(result, positions[is_indexed], np.asarray(values, np.float32)[is_indexed])
        return result

    def evidence(self, known_queries: KnownQueries, query: str, vector: Floats | None) -> Evidence:
        likeness = known_queries.likeness(query, vector)
        counted_ids, counts = known_queries.counts_by_tool
        return Evidence(
            likeness=self.by_position(known_queries.tool_ids, likeness, default=np.nan),
            query_count=self.by_position(counted_ids, counts, default=1),
        )

    def name_scores(self, query: str) -> Floats:
        """Score the tools that the query names: 2 for the exposed name, down to 1 for any other."""
        name = query.strip("\"'` ")
        scores = np.zeros(len(self.tools), np.float32)
        for position in self._by_name.get(name.casefold(), ()):
            tool = self.tools[position]
            if tool.name == name:
                scores[position] = 2
            elif tool.item.name == name:
                scores[position] = 1.5
            else:
                scores[position] = 1
        return scores


def _keyword_fields(tool: Exposed) -> list[tuple[float, str]]:
    """List a tool's weighted texts, with its bundle's ID and with a route's overrides."""
    (name_weight, name), *other_fields = tool.item.text.keyword_fields
    is_renamed = tool.name not in (tool.item.name, tool.item.exposed_name)
    overrides = [(2, tool.name if is_renamed else ""), (1, tool.description or "")]
    return [(name_weight, f"{tool.bundle.id} {name}"), *other_fields, *overrides]
