"""One search, from the query to the matches. It blocks, so the gateway runs it in a thread."""

import logging
import threading
import time
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from django.db import Error, connection

from registry.catalog.catalogs import Catalog
from registry.directory.live import live
from registry.events.live_log import log
from registry.models import LearnedQuery, ToolVector
from registry.search import scoring
from registry.search.embedders import EmbeddingFailure
from registry.search.index import Positions, ToolIndex
from registry.search.keywords import Floats
from registry.search.known_query_cache import NONE, KnownQueryCache
from registry.search.model import Model, current_model
from registry.search.requests import MAX_QUERY_LENGTH, MAX_RESULTS, SearchRequest, SearchResult
from registry.search.vectors import MemoryVectors, PostgresVectors

logger = logging.getLogger(__name__)

# Long enough to load a model from disk, and too short to wait out a download.
MODEL_SECONDS = 5
# After the embeddings API has failed, searches do not wait for it again this soon.
PAUSE_SECONDS = 5
MAX_INDEXES = 32
KEYWORDS_ONLY = "This search used keywords only: "


class _Newest(NamedTuple):
    vector_id: int
    lesson_id: int


class Searcher:
    def __init__(self, model: Model | None) -> None:
        self._model = model
        self.model_id = model.choice.id if model else ""
        self._recall = KnownQueryCache(self.model_id)
        self._memory = {kind: MemoryVectors(self.model_id, kind) for kind in ("hybrid", "classic")}
        self._indexing = threading.Lock()
        self._by_catalog: WeakKeyDictionary[Catalog, ToolIndex] = WeakKeyDictionary()
        self._by_content: dict[object, ToolIndex] = {}
        self._paused_until = 0.0

    def search(self, catalog: Catalog, ask: SearchRequest) -> SearchResult:
        kind = ask.scoring or (catalog.route.scoring if catalog.route else "hybrid")
        found = SearchResult(ask.query.strip()[:MAX_QUERY_LENGTH], kind)
        if not catalog.tools.exposed:
            return found
        index = self._index_of(catalog)
        among = index.of_bundle[ask.bundle_id] if ask.bundle_id else index.everything
        limit = min(ask.limit, MAX_RESULTS)
        self._embed(found)
        try:
            if not live.is_database_down:
                found.matches = self._score(catalog, index, among, found, limit, _newest())
                return found
        except Error as error:
            connection.close()
            logger.warning("A search could not use the database: %s", error)
        found.notice = f"{KEYWORDS_ONLY}the database does not answer."
        found.matches = self._score(catalog, index, among, found, limit, None)
        return found

    def _embed(self, found: SearchResult) -> None:
        if self._model is None:
            found.notice = f"{KEYWORDS_ONLY}embeddings are turned off."
            return
        found.notice = f"{KEYWORDS_ONLY}the embedding model is not available."
        try:
            if time.monotonic() >= self._paused_until and (
                embedder := self._model.embedder(MODEL_SECONDS)
            ):
                started = time.perf_counter()
                found.vector, found.notice = embedder.embed([found.query], MODEL_SECONDS)[0], None
                found.embedding_ms = (time.perf_counter() - started) * 1000
        except EmbeddingFailure as failure:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            if log.once_a_minute(str(failure)):
                log.write("WARN", "search", f"Search uses keywords only, since {failure}.")

    def _score(
        self,
        catalog: Catalog,
        index: ToolIndex,
        among: Positions,
        found: SearchResult,
        limit: int,
        newest: _Newest | None,
    ) -> list[scoring.Match]:
        def cosines(wanted: Positions, count: int) -> Floats:
            if connection.vendor == "postgresql":
                stored = PostgresVectors(self.model_id, found.scoring, found.vector)
                known = stored.cosines(
                    index, among, wanted, count, catalog.access.directory.tool_count
                )
            else:
                known = self._memory[found.scoring].cosines(index, found.vector, vector_id)
            if np.isnan(known[among]).all():
                found.notice = f"{KEYWORDS_ONLY}the tools are not embedded yet."
            elif np.isnan(known[wanted]).any():
                found.notice = "Some tools are not embedded yet, and were matched by keywords only."
            return known

        vector_id = newest.vector_id if newest else 0
        by_meaning = cosines if newest and found.vector is not None else None
        if found.scoring == "classic":
            return scoring.classic(index, among, found.query, limit, by_meaning)
        examples = learned = NONE
        if newest:
            examples = self._recall.examples(index, vector_id)
        if newest and catalog.learns:
            # An admin's deletion raises the directory's generation.
            version = (newest.lesson_id, live.generation)
            learned = self._recall.learned(catalog.route.row_id if catalog.route else None, version)
        evidence = [index.evidence(each, found.query, found.vector) for each in (examples, learned)]
        return scoring.hybrid(index, among, found.query, limit, by_meaning, *evidence)

    def _index_of(self, catalog: Catalog) -> ToolIndex:
        """Callers who see the same tools share one, and it outlasts unrelated changes."""
        if index := self._by_catalog.get(catalog):
            return index
        tools = catalog.tools.exposed.values()
        # The index holds its items, so their identities cannot be reused while it is cached.
        content = tuple((id(tool.item), tool.name, tool.description) for tool in tools)
        with self._indexing:
            index = self._by_content.pop(content, None) or ToolIndex(tools)
            self._by_content[content] = self._by_catalog[catalog] = index
            if len(self._by_content) > MAX_INDEXES:
                del self._by_content[next(iter(self._by_content))]
        return index


def _newest() -> _Newest:
    newest = [
        f"(SELECT COALESCE(MAX(id), 0) FROM {model._meta.db_table})"
        for model in (ToolVector, LearnedQuery)
    ]
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(newest)}")
        return _Newest(*cursor.fetchone())


@cache
def current_searcher() -> Searcher:
    return Searcher(current_model())
