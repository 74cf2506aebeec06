"""Queries that are known to lead to a tool, since callers searched for them before calling it."""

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
    """Known queries as arrays with a row for each, to compare all of them with a query at once."""

    def __init__(self, queries: Sequence[KnownQuery]) -> None:
        self.tool_ids = np.array([known.tool_id for known in queries], np.int64)
        self.counts_by_tool = np.unique(self.tool_ids, return_counts=True)
        vectors = [known.vector for known in queries if known.vector is not None]
        self._dimensions = len(vectors[-1]) if vectors else 0
        self._vectors = np.zeros((len(queries), self._dimensions), np.float32)
        rows_by_term = defaultdict(list)
        for row, known in enumerate(queries):
            if known.vector is not None and len(known.vector) == self._dimensions:
                self._vectors[row] = known.vector
            for term in known.terms:
                rows_by_term[term].append(row)
        self._rows_by_term = {term: np.array(rows) for term, rows in rows_by_term.items()}
        self._term_norms = np.sqrt([max(len(known.terms), 1) for known in queries])

    def likeness(self, query: str, vector: Floats | None) -> Floats:
        """Compare the query with each known one: from 0, to 0.9 for the same query."""
        overlap = np.zeros(len(self.tool_ids), np.float32)
        query_terms = set(terms(query))
        for term in query_terms & self._rows_by_term.keys():
            overlap[self._rows_by_term[term]] += 1
        overlap /= self._term_norms * np.sqrt(max(len(query_terms), 1))
        if vector is not None and len(vector) == self._dimensions:
            meaning = np.einsum("ij,j->i", self._vectors, vector)
        else:
            meaning = overlap
        return np.asarray(MEANING_WEIGHT * meaning + WORDS_WEIGHT * overlap, np.float32)
