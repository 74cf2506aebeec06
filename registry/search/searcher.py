"""One search, from the query to the matches. It blocks, so the gateway runs it in a thread."""

import logging
import time
from functools import cache
from typing import NamedTuple

import numpy as np
from django.db import Error, connection

from registry.catalog.catalogs import Catalog
from registry.directory.live import live
from registry.events.live_log import log
from registry.models import LearnedQuery, ToolVector
from registry.search import scoring
from registry.search.embedders import EmbeddingFailure
from registry.search.index import Indexes, Positions, ToolIndex
from registry.search.keywords import Floats
from registry.search.known_query_cache import NO_QUERIES, KnownQueryCache
from registry.search.model import Model, current_model
from registry.search.requests import MAX_QUERY_LENGTH, MAX_RESULTS, SearchRequest, SearchResult
from registry.search.standalone import StandaloneSearch
from registry.search.vectors import MemoryVectors, PostgresVectors

logger = logging.getLogger(__name__)

# Long enough to load a model from disk, and too short to wait out a download.
MODEL_SECONDS = 5
# After the embeddings API has failed, searches do not wait for it again this soon.
PAUSE_SECONDS = 5
KEYWORDS_ONLY = "This search used keywords only: "


class _NewestIds(NamedTuple):
    """The highest IDs in the database, which tell whether what is in memory is out of date."""

    vector_id: int
    learned_query_id: int


class Searcher:
    """Runs searches, and keeps their indexes and vectors in memory."""

    def __init__(self, model: Model | None) -> None:
        self._model = model
        self.model_id = model.choice.id if model else ""
        self._known_queries = KnownQueryCache(self.model_id)
        self._memory_vectors = {
            kind: MemoryVectors(self.model_id, kind) for kind in ("hybrid", "classic")
        }
        self._indexes = Indexes()
        self._paused_until = 0.0

    def search(self, catalog: Catalog, request: SearchRequest) -> SearchResult:
        query = request.query.strip()[:MAX_QUERY_LENGTH]
        result = SearchResult(query, request.scoring or catalog.scoring)
        if not catalog.tools.for_models.parts:
            return result
        index = self._indexes.of(catalog.tools.for_models)
        among = index.positions(request.bundle_id)
        limit = min(request.limit, MAX_RESULTS)
        self._embed(result)
        try:
            if not live.is_database_down:
                newest = _read_newest_ids()
                result.matches = self._score(catalog, index, among, result, limit, newest)
                return result
        except Error as error:
            connection.close()
            logger.warning("A search could not use the database: %s", error)
        result.notice = f"{KEYWORDS_ONLY}the database does not answer."
        result.matches = self._score(catalog, index, among, result, limit, None)
        return result

    def _embed(self, result: SearchResult) -> None:
        """Set the result's vector, or else a notice that says why there is none."""
        if self._model is None:
            result.notice = f"{KEYWORDS_ONLY}embeddings are turned off."
            return
        result.notice = f"{KEYWORDS_ONLY}the embedding model is not available."
        if time.monotonic() < self._paused_until:
            return
        try:
            if embedder := self._model.embedder(MODEL_SECONDS):
                started = time.perf_counter()
                result.vector = embedder.embed([result.query], MODEL_SECONDS)[0]
                result.embedding_ms = (time.perf_counter() - started) * 1000
                result.notice = None
        except EmbeddingFailure as failure:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            if log.once_a_minute(str(failure)):
                log.write("WARN", "search", f"Search uses keywords only, since {failure}.")

    def _score(
        self,
        catalog: Catalog,
        index: ToolIndex,
        among: Positions,
        result: SearchResult,
        limit: int,
        newest: _NewestIds | None,
    ) -> list[scoring.Match]:
        """Score the tools. `newest` is None while the database does not answer."""
        cosines = None
        if newest and result.vector is not None:
            cosines = self._cosines_for(catalog, index, among, result, result.vector, newest)
        if result.scoring == "classic":
            return scoring.classic(index, among, result.query, limit, cosines)
        learned = NO_QUERIES
        if newest and catalog.learns:
            route_id = catalog.route.row_id if catalog.route else None
            # An admin's deletion raises the directory's generation.
            version = (newest.learned_query_id, live.generation)
            learned = self._known_queries.learned(route_id, version)
        history = index.evidence(learned, result.query, result.vector)
        return scoring.hybrid(index, among, result.query, limit, cosines, history)

    def _cosines_for(
        self,
        catalog: Catalog,
        index: ToolIndex,
        among: Positions,
        result: SearchResult,
        vector: Floats,
        newest: _NewestIds,
    ) -> scoring.Cosines:
        """Make the function that looks cosines up. It sets a notice if some are missing."""

        def look_up(wanted: Positions, count: int) -> Floats:
            if connection.vendor == "postgresql":
                stored = PostgresVectors(self.model_id, result.scoring, vector)
                tool_count = catalog.directory.tool_count
                cosines = stored.cosines(index, among, wanted, count, tool_count)
            else:
                in_memory = self._memory_vectors[result.scoring]
                cosines = in_memory.cosines(index, vector, newest.vector_id)
            if np.isnan(cosines[among]).all():
                result.notice = f"{KEYWORDS_ONLY}the tools are not embedded yet."
            elif np.isnan(cosines[wanted]).any():
                result.notice = (
                    "Some tools are not embedded yet, and were matched by keywords only."
                )
            return cosines

        return look_up


def _read_newest_ids() -> _NewestIds:
    """Read both in one query, since each search does it."""
    subqueries = [
        f"(SELECT COALESCE(MAX(id), 0) FROM {model._meta.db_table})"
        for model in (ToolVector, LearnedQuery)
    ]
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(subqueries)}")
        return _NewestIds(*cursor.fetchone())


@cache
def current_searcher() -> Searcher:
    return Searcher(current_model())


def unlearned_search(catalog: Catalog) -> StandaloneSearch:
    """Make a search for suites, which ignores learned queries and reuses the stored vectors."""
    model = current_model()
    if model is None:
        return StandaloneSearch()
    stored = ToolVector.objects.filter(
        model=model.choice.id,
        kind=catalog.scoring,
        tool__bundle__bundle_id__in=list(catalog.tool_counts),
    )
    return StandaloneSearch(model.loaded, dict(stored.values_list("digest", "vector")))
