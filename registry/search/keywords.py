"""Keyword search, by BM25F over weighted fields."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from registry.search.words import terms

Floats = NDArray[np.float32]

# BM25's k1 and b, at their usual values.
SATURATION = 1.2
LENGTH_EFFECT = 0.75


class KeywordIndex:
    """Each document is a list of (weight, text), with the same weights in the same order."""

    def __init__(self, documents: Sequence[list[tuple[float, str]]]) -> None:
        self._size = len(documents)
        # By term, and then by the document's position.
        frequencies: dict[str, dict[int, float]] = defaultdict(dict)
        for field in zip(*documents, strict=True):
            weight, _ = field[0]
            term_counts = [Counter(terms(text)) for _, text in field]
            lengths = [counts.total() for counts in term_counts]
            # Of those that have the field: a tool's tags are not long because others have none.
            filled_count = sum(1 for length in lengths if length)
            average_length = sum(lengths) / max(filled_count, 1)
            for position, counts in enumerate(term_counts):
                if not counts:
                    continue
                norm = 1 - LENGTH_EFFECT + LENGTH_EFFECT * lengths[position] / average_length
                for term, times in counts.items():
                    earlier = frequencies[term].get(position, 0)
                    frequencies[term][position] = earlier + weight * times / norm
        self._postings = {term: self._posting(found) for term, found in frequencies.items()}

    def _posting(self, frequencies: dict[int, float]) -> tuple[NDArray[np.int32], Floats]:
        """Return the positions of the documents that have a term, and their scores for it."""
        frequency = np.fromiter(frequencies.values(), np.float32)
        scores = self._idf(len(frequencies)) * frequency / (SATURATION + frequency)
        return np.fromiter(frequencies, np.int32), scores.astype(np.float32)

    def _idf(self, document_count: int) -> float:
        """Weigh a term by its inverse document frequency: the rarer, the more."""
        return math.log(1 + (self._size - document_count + 0.5) / (document_count + 0.5))

    def scores(self, query: str) -> Floats:
        """Score each document from 0 to 1, by the weighted share of the query that it matches."""
        scores = np.zeros(self._size, np.float32)
        highest_possible = 0.0
        for term in set(terms(query)):
            if term in self._postings:
                positions, term_scores = self._postings[term]
                scores[positions] += term_scores
                highest_possible += self._idf(len(positions))
            else:
                highest_possible += self._idf(1)
        return scores / np.float32(highest_possible) if highest_possible > 0 else scores
