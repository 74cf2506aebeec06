"""Search with no database: the portal's scoring, without what it has learned from use.

It embeds a tool when that is first searched, so it also ranks what is not published.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

import numpy as np

from registry.catalog.catalogs import Catalog
from registry.catalog.parts import Exposed
from registry.search import scoring
from registry.search.embedders import Embedder, EmbeddingFailure
from registry.search.index import Indexes, ToolIndex
from registry.search.keywords import Floats
from registry.search.known_queries import KnownQueries
from registry.search.requests import MAX_QUERY_LENGTH, MAX_RESULTS, SearchRequest, SearchResult
from registry.search.texts import ToolText
from registry.search.tool_vectors import digest_of, texts_of, vector_of

# A thread cannot be cancelled, so it gets only a few tools at a time.
BATCH_SIZE = 25
API_SECONDS = 30


class StandaloneSearch:
    def __init__(
        self,
        load_embedder: Callable[[], Awaitable[Embedder]] | None = None,
        known_vectors: Mapping[str, Floats] | None = None,
    ) -> None:
        """Without an embedder it uses keywords only. `known_vectors` are by their digests."""
        self._load_embedder = load_embedder
        self._vectors = dict(known_vectors or {})
        self._indexes = Indexes()

    @property
    def uses_meaning(self) -> bool:
        return self._load_embedder is not None

    async def find(
        self, catalog: Catalog, request: SearchRequest, owner: str | None
    ) -> SearchResult:
        query = request.query.strip()[:MAX_QUERY_LENGTH]
        result = SearchResult(query, request.scoring or catalog.scoring)
        tools = catalog.tools.for_models
        if not tools.parts:
            return result
        index = await asyncio.to_thread(self._indexes.of, tools)
        cosines = None
        if self._load_embedder:
            try:
                cosines = await self._cosines(await self._load_embedder(), index, result)
            except EmbeddingFailure as failure:
                result.notice = f"This search used keywords only, since {failure}."
        result.matches = await asyncio.to_thread(_score, index, request, result, cosines)
        return result

    def note_success(self, catalog: Catalog, tool: Exposed, owner: str | None) -> None:
        """It learns nothing."""

    async def _cosines(self, embedder: Embedder, index: ToolIndex, result: SearchResult) -> Floats:
        (query_vector,) = await asyncio.to_thread(embedder.embed, [result.query], API_SECONDS)
        texts = [tool.item.text for tool in index.tools]
        digests = [digest_of(result.scoring, text) for text in texts]
        missing = [
            text
            for text, digest in zip(texts, digests, strict=True)
            if len(self._vectors.get(digest, ())) != len(query_vector)
        ]
        for start in range(0, len(missing), BATCH_SIZE):
            batch = missing[start : start + BATCH_SIZE]
            await asyncio.to_thread(self._embed, embedder, result.scoring, batch)
        matrix = np.array([self._vectors[digest] for digest in digests], np.float32)
        return np.asarray(np.einsum("ij,j->i", matrix, query_vector), np.float32)

    def _embed(self, embedder: Embedder, scoring_name: str, tools: Sequence[ToolText]) -> None:
        texts = list(dict.fromkeys(each for tool in tools for each in texts_of(scoring_name, tool)))
        vectors = dict(zip(texts, embedder.embed(texts, API_SECONDS), strict=True))
        for tool in tools:
            self._vectors[digest_of(scoring_name, tool)] = vector_of(scoring_name, tool, vectors)


def _score(
    index: ToolIndex, request: SearchRequest, result: SearchResult, cosines: Floats | None
) -> list[scoring.Match]:
    among = index.positions(request.bundle_id)
    limit = min(request.limit, MAX_RESULTS)
    look_up = None if cosines is None else lambda wanted, count: cosines
    if result.scoring == "classic":
        return scoring.classic(index, among, result.query, limit, look_up)
    no_history = index.evidence(KnownQueries([]), "", None)
    return scoring.hybrid(index, among, result.query, limit, look_up, no_history)
