"""Keyword search, by BM25F over weighted fields."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.search.words import terms

Floats = NDArray[np.float32]

# BM25's k1 and b, at their usual values.
SATURATION = 1.2
LENGTH_EFFECT = 0.75

_ROW = np.dtype(
    [("term_hash", np.int64), ("position", np.int32), ("field", np.int8), ("times", np.float32)]
)


class TermCounts:
    """How often each term occurs in each field of some documents, with a row for each.

    Each document is a list of (weight, text), with the same weights in the same order. Cutting
    texts into terms is most of an index's cost, so indexes are put together from these.
    """

    def __init__(self, documents: Sequence[list[tuple[float, str]]]) -> None:
        self.field_weights = [weight for weight, _ in documents[0]]
        self.lengths = np.zeros((len(documents), len(self.field_weights)), np.float32)
        rows = []
        for position, document in enumerate(documents):
            for field, (_, text) in enumerate(document):
                found = terms(text)
                self.lengths[position, field] = len(found)
                rows += [(hash(term), position, field, n) for term, n in Counter(found).items()]
        self.rows = np.array(rows, _ROW)


class KeywordIndex:
    """Scores the documents of several parts, which are numbered in one sequence."""

    def __init__(self, parts: Sequence[TermCounts]) -> None:
        lengths = np.concatenate([part.lengths for part in parts])
        self._size = len(lengths)
        # Only documents that have a field count for its average, or any tags would seem long.
        average_lengths = lengths.sum(axis=0) / np.maximum(np.count_nonzero(lengths, axis=0), 1)
        norms = 1 - LENGTH_EFFECT + LENGTH_EFFECT * lengths / np.maximum(average_lengths, 1)
        weights = np.array(parts[0].field_weights, np.float32) / norms

        def column(name: str) -> Any:
            return np.concatenate([part.rows[name] for part in parts])

        first_positions = np.cumsum([0, *(len(part.lengths) for part in parts[:-1])])
        offsets = np.repeat(first_positions.astype(np.int32), [len(part.rows) for part in parts])
        self._term_hashes = column("term_hash")
        self._positions = column("position") + offsets
        self._frequencies = column("times") * weights[self._positions, column("field")]

    def _idf(self, document_count: int) -> float:
        """Weigh a term by its inverse document frequency: the rarer, the more."""
        return math.log(1 + (self._size - document_count + 0.5) / (document_count + 0.5))

    def scores(self, query: str) -> Floats:
        """Score each document from 0 to 1, by the weighted share of the query that it matches."""
        scores = np.zeros(self._size)
        highest_possible = 0.0
        for term in set(terms(query)):
            # A scan of a million rows takes under a millisecond, so they need not be sorted.
            rows = np.flatnonzero(self._term_hashes == hash(term))
            frequency = np.bincount(self._positions[rows], self._frequencies[rows], self._size)
            idf = self._idf(max(int(np.count_nonzero(frequency)), 1))
            scores += idf * frequency / (SATURATION + frequency)
            highest_possible += idf
        return (scores / (highest_possible or 1)).astype(np.float32)
