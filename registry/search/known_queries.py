"""Queries that are known to lead to a tool: its examples, and what callers searched for before."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from registry.search.keywords import Floats
from registry.search.words import terms

# Shared words count too: two requests for different tools often mean much the same.
MEANING_WEIGHT = 0.55
WORDS_WEIGHT = 0.35


@dataclass(frozen=True)
class KnownQuery:
    tool_id: int
    query: str
    vector: Floats | None

    @cached_property
    def terms(self) -> set[str]:
        return set(terms(self.query))


class KnownQueries:
    def __init__(self, known_queries: Sequence[KnownQuery]) -> None:
        self.tool_ids = np.array([precedent.tool_id for precedent in known_queries], np.int64)
        self.counts = np.unique(self.tool_ids, return_counts=True)
        vectors = [precedent.vector for precedent in known_queries if precedent.vector is not None]
        self._vectors = np.zeros(
            (len(known_queries), len(vectors[-1]) if vectors else 0), np.float32
        )
        holders = defaultdict(list)
        for row, precedent in enumerate(known_queries):
            if precedent.vector is not None and len(precedent.vector) == self._vectors.shape[1]:
                self._vectors[row] = precedent.vector
            for term in precedent.terms:
                holders[term].append(row)
        self._holders = {term: np.array(rows) for term, rows in holders.items()}
        self._lengths = np.sqrt([max(len(precedent.terms), 1) for precedent in known_queries])

    def likeness(self, query: str, vector: Floats | None) -> Floats:
        """Of the query to each precedent: from 0 to 0.9, for the same query."""
        words = np.zeros(len(self.tool_ids), np.float32)
        query_terms = set(terms(query))
        for term in query_terms & self._holders.keys():
            words[self._holders[term]] += 1
        words /= self._lengths * np.sqrt(max(len(query_terms), 1))
        meaning = words
        if vector is not None and len(vector) == self._vectors.shape[1]:
            meaning = np.einsum("ij,j->i", self._vectors, vector)
        return np.asarray(MEANING_WEIGHT * meaning + WORDS_WEIGHT * words, np.float32)
