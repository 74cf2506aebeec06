"""Scoring the descriptions of bundles and routes. Their vectors are kept only in memory."""

import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from registry.search.embedders import EmbeddingFailure
from registry.search.keywords import Floats, KeywordIndex, TermCounts
from registry.search.model import current_model
from registry.search.requests import SearchResult
from registry.search.scoring import KEYWORD_WEIGHT, SEMANTIC_WEIGHT

MAX_VECTORS = 10_000
# A process's first search has every description to embed. After this long it leaves the rest to
# the next searches.
EMBEDDING_SECONDS = 2
TEXTS_AT_ONCE = 16

_vectors: dict[str, Floats] = {}


def score_descriptions(texts: Sequence[str], search: SearchResult) -> list[float]:
    """Score each text against a search that has been run, on the scale of its tools' scores."""
    if not texts:
        return []
    by_words = KeywordIndex([TermCounts([[(1, text)] for text in texts])]).scores(search.query)
    if search.vector is None:
        return [float(score) for score in by_words]
    shares = by_words / max(float(by_words.max()), 1e-9)
    vectors = _vectors_of(texts)
    scores = []
    for text, share, words in zip(texts, shares, by_words, strict=True):
        cosine = np.dot(vectors[text], search.vector) if text in vectors else 0
        # The keyword score is the least, so that a name is found even if the model cannot place it.
        scores.append(float(max(SEMANTIC_WEIGHT * cosine + KEYWORD_WEIGHT * share, words)))
    return scores


def _vectors_of(texts: Sequence[str]) -> dict[str, Floats]:
    # Edited descriptions leave their old vectors behind.
    if len(_vectors) > MAX_VECTORS:
        _vectors.clear()
    found = {text: vector for text in texts if (vector := _vectors.get(text)) is not None}
    missing = [text for text in dict.fromkeys(texts) if text not in found]
    model = current_model()
    deadline = time.monotonic() + EMBEDDING_SECONDS
    with suppress(EmbeddingFailure):
        embedder = model.embedder(0) if model else None
        while embedder and missing and time.monotonic() < deadline:
            batch, missing = missing[:TEXTS_AT_ONCE], missing[TEXTS_AT_ONCE:]
            embedded = dict(zip(batch, embedder.embed(batch, EMBEDDING_SECONDS), strict=True))
            found |= embedded
            _vectors.update(embedded)
    return found
