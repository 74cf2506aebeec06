"""Examples and learned queries, held in memory and read again only when they have changed."""

import threading
from typing import NamedTuple
from weakref import WeakKeyDictionary

from registry.models import LearnedQuery, ToolVector
from registry.search.index import ToolIndex
from registry.search.jobs import digest_of
from registry.search.keywords import Floats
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
        self._example_vectors: dict[str, Floats] = {}
        self._examples_read_up_to = 0
        self._examples: WeakKeyDictionary[ToolIndex, KnownQueries] = WeakKeyDictionary()
        self._learned: dict[int | None, _Learned] = {}

    def examples(self, index: ToolIndex, newest_vector_id: int) -> KnownQueries:
        with self._lock:
            if newest_vector_id != self._examples_read_up_to:
                self._read_example_vectors(newest_vector_id)
            if index not in self._examples:
                self._examples[index] = self._collect_examples(index)
            return self._examples[index]

    def learned(self, route_id: int | None, version: object) -> KnownQueries:
        """Return a route's learned queries. `version` differs whenever they may have changed."""
        with self._lock:
            cached = self._learned.get(route_id, _Learned(None, {}, NO_QUERIES))
            if version != cached.version:
                cached = self._refresh(cached, route_id, version)
                self._learned[route_id] = cached
            return cached.queries

    def _read_example_vectors(self, newest_id: int) -> None:
        new_rows = ToolVector.objects.filter(
            model=self._model_id, kind=ToolVector.Kind.EXAMPLE, pk__gt=self._examples_read_up_to
        )
        for digest, vector_text in new_rows.values_list("digest", VECTOR_AS_TEXT):
            self._example_vectors[digest] = from_text(vector_text)
            self._examples.clear()
        self._examples_read_up_to = newest_id

    def _collect_examples(self, index: ToolIndex) -> KnownQueries:
        examples = []
        for tool in index.with_examples:
            for example in tool.item.text.examples:
                vector = self._example_vectors.get(digest_of(example))
                examples.append(KnownQuery(tool.item.row_id, example, vector))
        return KnownQueries(examples)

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
