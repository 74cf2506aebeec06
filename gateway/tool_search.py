"""The portal's search_tools: it runs off the event loop, and learns from the calls that follow."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from django.conf import settings
from django.db import Error, connection

from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.events.live_log import log
from registry.search import learning
from registry.search.requests import SearchRequest, SearchResult
from registry.search.searcher import current_searcher

logger = logging.getLogger(__name__)

SEARCH_THREADS = 4
# While the database is slow, searches past this many are answered but not stored.
MAX_UNSTORED = 1000
# A search waits this long for what the last call taught to be stored.
LEARNING_SECONDS = 1


class DatabaseToolSearch:
    def __init__(self, *, learns: bool = True) -> None:
        self._learns = learns
        self.uses_meaning = settings.EMBEDDINGS is not None
        self._searching = ThreadPoolExecutor(SEARCH_THREADS, "search")
        # One thread, so that a search is stored before the call that follows it.
        self._storing = ThreadPoolExecutor(1, "search journal")
        self._unstored: set[asyncio.Future[None]] = set()
        self._last_learning: asyncio.Future[None] | None = None
        self._recent = learning.RecentSearches()

    async def find(
        self, catalog: Catalog, request: SearchRequest, owner: str | None
    ) -> SearchResult:
        if self._last_learning and not self._last_learning.done():
            await asyncio.wait([self._last_learning], timeout=LEARNING_SECONDS)
        loop = asyncio.get_running_loop()
        result = await loop.run_in_executor(
            self._searching, current_searcher().search, catalog, request
        )
        if self._learns:
            search = learning.Search(catalog, owner, result)
            self._recent.add(search)
            self._store(partial(learning.store_search, search))
        message = (
            f"search_tools by {catalog.caller.name} found {len(result.matches)} for: {result.query}"
        )
        log.write(
            "INFO",
            "search",
            message,
            caller_id=catalog.caller.id,
            redactor=catalog.redactor,
        )
        return result

    def note_success(self, catalog: Catalog, tool: Exposed, owner: str | None) -> None:
        if search := self._recent.credit(catalog, owner, tool):
            model_id = current_searcher().model_id
            store = partial(learning.store_use, search, tool, model_id, learns=catalog.learns)
            self._last_learning = self._store(store)

    async def close(self) -> None:
        self._searching.shutdown(wait=False, cancel_futures=True)
        if self._unstored:
            await asyncio.wait(self._unstored, timeout=LEARNING_SECONDS)
        self._storing.shutdown(wait=False, cancel_futures=True)

    def _store(self, write: Callable[[], None]) -> asyncio.Future[None] | None:
        if len(self._unstored) >= MAX_UNSTORED:
            return None
        stored = asyncio.get_running_loop().run_in_executor(self._storing, _store_now, write)
        self._unstored.add(stored)
        stored.add_done_callback(self._unstored.discard)
        return stored


def _store_now(write: Callable[[], None]) -> None:
    try:
        write()
    except Error as error:
        # Also when its route or tool has just been deleted.
        logger.warning("A search could not be stored: %s", error)
        connection.close()
