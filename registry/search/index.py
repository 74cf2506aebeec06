"""The tools of one catalog, laid out for scoring. A tool is known by its position."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from registry.catalog.parts import Exposed, Names, Part
from registry.search.keywords import Floats, KeywordIndex, TermCounts
from registry.search.known_queries import KnownQueries

# Tools, by their places in a ToolIndex.
Positions = NDArray[np.intp]

# The limit for all kept indexes together. A tool takes about half a kilobyte in each index.
MAX_INDEXED_TOOLS = 100_000


class Evidence(NamedTuple):
    """How a query compares with each tool's learned queries."""

    # The likeness to the tool's closest one. NaN for a tool that has none.
    likeness: Floats
    # How many the tool has, and at least 1.
    query_count: Floats


class _IndexPart:
    """What an index needs of one bundle's tools, in the order of their rows."""

    def __init__(self, part: Part) -> None:
        self.tools = sorted(part.entries, key=lambda tool: tool.item.row_id)
        self.tool_ids = np.array([tool.item.row_id for tool in self.tools], np.int64)
        self.term_counts = TermCounts([_keyword_fields(tool) for tool in self.tools])
        self.by_name: dict[str, set[int]] = defaultdict(set)
        for position, tool in enumerate(self.tools):
            for name in (tool.name, tool.item.name, tool.item.exposed_name):
                self.by_name[name.casefold()].add(position)
        strengths = [tool.item.text.example_strength for tool in self.tools]
        self.example_strengths = np.array(strengths, np.float32)


class ToolIndex:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = {part.bundle.id: _index_part(part) for part in parts}
        self.tools: list[Exposed] = []
        self._first_positions = {}
        for bundle_id, part in self._parts.items():
            self._first_positions[bundle_id] = len(self.tools)
            self.tools += part.tools
        self.example_strengths = np.concatenate(
            [part.example_strengths for part in self._parts.values()]
        )
        self.tool_ids = np.concatenate([part.tool_ids for part in self._parts.values()])
        self.keywords = KeywordIndex([part.term_counts for part in self._parts.values()])
        self._positions_by_id = np.argsort(self.tool_ids, kind="stable")
        self._sorted_ids = self.tool_ids[self._positions_by_id]

    def positions(self, bundle_id: str | None = None) -> Positions:
        """The positions of one bundle's tools, or of all."""
        if not bundle_id:
            return np.arange(len(self.tools))
        return self._first_positions[bundle_id] + np.arange(len(self._parts[bundle_id].tools))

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
        ranks = np.minimum(np.searchsorted(self._sorted_ids, tool_ids), len(self.tools) - 1)
        positions = self._positions_by_id[ranks]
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
        for position in self._named(name.casefold()):
            tool = self.tools[position]
            if tool.name == name:
                scores[position] = 2
            elif tool.item.name == name:
                scores[position] = 1.5
            else:
                scores[position] = 1
        return scores

    def _named(self, name: str) -> Iterator[int]:
        for bundle_id, part in self._parts.items():
            for position in part.by_name.get(name, ()):
                yield self._first_positions[bundle_id] + position


class Indexes:
    """Keeps the indexes that were used last. Catalogs with the same parts share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The one that was used longest ago is first.
        self._kept: dict[tuple[Part, ...], ToolIndex] = {}
        self._tool_count = 0

    def of(self, tools: Names) -> ToolIndex:
        with self._lock:
            index = self._kept.pop(tools.parts, None)
            if index is None:
                index = ToolIndex(tools.parts)
                self._tool_count += len(index.tools)
            while self._kept and self._tool_count > MAX_INDEXED_TOOLS:
                self._tool_count -= len(self._kept.pop(next(iter(self._kept))).tools)
            self._kept[tools.parts] = index
            return index


def _index_part(part: Part) -> _IndexPart:
    if _IndexPart not in part.built:
        part.built[_IndexPart] = _IndexPart(part)
    built: _IndexPart = part.built[_IndexPart]
    return built


def _keyword_fields(tool: Exposed) -> list[tuple[float, str]]:
    """List a tool's weighted texts, with its bundle's ID and with a route's overrides."""
    (name_weight, name), *other_fields = tool.item.text.keyword_fields
    is_renamed = tool.name not in (tool.item.name, tool.item.exposed_name)
    overrides = [(2, tool.name if is_renamed else ""), (1, tool.description or "")]
    return [(name_weight, f"{tool.bundle.id} {name}"), *other_fields, *overrides]
