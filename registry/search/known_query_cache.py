"""Examples and learned queries, held in memory and read again only when they have changed."""

import threading
from weakref import WeakKeyDictionary

from registry.models import LearnedQuery, ToolVector
from registry.search.index import ToolIndex
from registry.search.jobs import digest_of
from registry.search.keywords import Floats
from registry.search.known_queries import KnownQueries, KnownQuery
from registry.search.vectors import AS_TEXT, from_text

NONE = KnownQueries([])
BATCH = 500


class KnownQueryCache:
    def __init__(self, model_id: str) -> None:
        self._model_id = model_id
        self._lock = threading.Lock()
        self._example_vectors: dict[str, Floats] = {}
        self._examples_read_up_to = 0
        self._examples: WeakKeyDictionary[ToolIndex, KnownQueries] = WeakKeyDictionary()
        self._learned: dict[int | None, tuple[object, dict[int, KnownQuery], KnownQueries]] = {}

    def examples(self, index: ToolIndex, newest_vector_id: int) -> KnownQueries:
        with self._lock:
            if newest_vector_id != self._examples_read_up_to:
                self._read_example_vectors(newest_vector_id)
            if index not in self._examples:
                self._examples[index] = KnownQueries(
                    [
                        KnownQuery(
                            tool.item.row_id, example, self._example_vectors.get(digest_of(example))
                        )
                        for tool in index.tools
                        for example in tool.item.text.examples
                    ]
                )
            return self._examples[index]

    def learned(self, route_id: int | None, version: object) -> KnownQueries:
        """`version` differs whenever a query may have been learned or deleted."""
        with self._lock:
            known_version, known, known_queries = self._learned.get(route_id, (None, {}, NONE))
            if version != known_version:
                ids = set(LearnedQuery.objects.filter(route=route_id).values_list("pk", flat=True))
                if ids != known.keys():
                    known = {pk: known[pk] for pk in ids & known.keys()} | self._read(
                        list(ids - known.keys())
                    )
                    known_queries = KnownQueries(list(known.values()))
                self._learned[route_id] = version, known, known_queries
            return known_queries

    def _read_example_vectors(self, newest_id: int) -> None:
        rows = ToolVector.objects.filter(model=self._model_id, kind=ToolVector.Kind.EXAMPLE)
        for digest, text in rows.filter(pk__gt=self._examples_read_up_to).values_list(
            "digest", AS_TEXT
        ):
            self._example_vectors[digest] = from_text(text)
            self._examples.clear()
        self._examples_read_up_to = newest_id

    def _read(self, ids: list[int]) -> dict[int, KnownQuery]:
        return {
            pk: KnownQuery(
                tool_id, query, from_text(text) if text and model == self._model_id else None
            )
            for start in range(0, len(ids), BATCH)
            for pk, tool_id, query, model, text in LearnedQuery.objects.filter(
                pk__in=ids[start : start + BATCH]
            ).values_list("pk", "tool", "query", "model", AS_TEXT)
        }
