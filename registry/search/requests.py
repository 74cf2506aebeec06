"""A search's request and its result, as plain values."""

from dataclasses import dataclass, field

from registry.search.keywords import Floats
from registry.search.scoring import Match

MAX_QUERY_LENGTH = 2000
MAX_RESULTS = 100


@dataclass(frozen=True)
class SearchRequest:
    query: str
    limit: int
    # None leaves it to the route.
    scoring: str | None = None
    bundle_id: str | None = None


@dataclass
class SearchResult:
    query: str
    scoring: str
    matches: list[Match] = field(default_factory=list)
    embedding_ms: float = 0
    # Set when meaning played no part, or not for every tool.
    notice: str | None = None
    # The query's embedding, if there is one.
    vector: Floats | None = None
