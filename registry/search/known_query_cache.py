"""Learned queries, held in memory and read again only when they have changed."""

import threading
from typing import NamedTuple

from registry.models import LearnedQuery
from registry.search.known_queries import KnownQueries, KnownQuery
from registry.search.vectors import VECTOR_AS_TEXT, from_text

NO_QUERIES = KnownQueries([])
BATCH_SIZE = 500


class _Learned(NamedTuple):
    """One route's learned queries, as they were last read."""

    version: object
    by_id: dict[int, KnownQuery]
    queries: KnownQueries


class KnownQueryCache:
    def __init__(self, model_id: str) -> None:
        self._model_id = model_id
        self._lock = threading.Lock()
        self._learned: dict[int | None, _Learned] = {}

    def learned(self, route_id: int | None, version: object) -> KnownQueries:
        """Return a route's learned queries. `version` differs whenever they may have changed."""
        with self._lock:
            cached = self._learned.get(route_id, _Learned(None, {}, NO_QUERIES))
            if version != cached.version:
                cached = self._refresh(cached, route_id, version)
                self._learned[route_id] = cached
            return cached.queries

    def _refresh(self, cached: _Learned, route_id: int | None, version: object) -> _Learned:
        """Drop the queries that have been deleted, and read only those that are new."""
        ids = set(LearnedQuery.objects.filter(route=route_id).values_list("pk", flat=True))
        if ids == cached.by_id.keys():
            return _Learned(version, cached.by_id, cached.queries)
        kept = {pk: cached.by_id[pk] for pk in ids & cached.by_id.keys()}
        by_id = kept | self._read_learned(list(ids - cached.by_id.keys()))
        return _Learned(version, by_id, KnownQueries(list(by_id.values())))

    def _read_learned(self, ids: list[int]) -> dict[int, KnownQuery]:
        by_id = {}
        for start in range(0, len(ids), BATCH_SIZE):
            batch = LearnedQuery.objects.filter(pk__in=ids[start : start + BATCH_SIZE])
            rows = batch.values_list("pk", "tool", "query", "model", VECTOR_AS_TEXT)
            for pk, tool_id, query, model_id, vector_text in rows:
                is_usable = vector_text and model_id == self._model_id
                vector = from_text(vector_text) if is_usable else None
                by_id[pk] = KnownQuery(tool_id, query, vector)
        return by_id
