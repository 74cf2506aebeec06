"""BM25F: keyword scores over weighted fields."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from registry.search.words import terms

Floats = NDArray[np.float32]

SATURATION = 1.2
LENGTH_EFFECT = 0.75


class KeywordIndex:
    def __init__(self, documents: Sequence[list[tuple[float, str]]]) -> None:
        self._size = len(documents)
        frequencies: dict[str, dict[int, float]] = defaultdict(dict)
        for field in zip(*documents, strict=True):
            counts = [Counter(terms(text)) for _, text in field]
            lengths = [count.total() for count in counts]
            # Of those that have the field: a tool's tags are not long because others have none.
            average = sum(lengths) / max(sum(map(bool, lengths)), 1)
            for position, (count, length) in enumerate(zip(counts, lengths, strict=True)):
                for term, times in count.items():
                    weighted = (
                        field[0][0] * times / (1 - LENGTH_EFFECT + LENGTH_EFFECT * length / average)
                    )
                    frequencies[term][position] = frequencies[term].get(position, 0) + weighted
        self._postings = {term: self._posting(found) for term, found in frequencies.items()}

    def _posting(self, found: dict[int, float]) -> tuple[NDArray[np.int32], Floats]:
        frequency = np.fromiter(found.values(), np.float32)
        scores = self._rarity(len(found)) * frequency / (SATURATION + frequency)
        return np.fromiter(found, np.int32), scores.astype(np.float32)

    def _rarity(self, holders: int) -> float:
        return math.log(1 + (self._size - holders + 0.5) / (holders + 0.5))

    def scores(self, query: str) -> Floats:
        """From 0 to 1: the share of the query that each document matches, by rarity."""
        scores, possible = np.zeros(self._size, np.float32), 0.0
        for term in set(terms(query)):
            positions, gains = self._postings.get(term, ([], None))
            possible += self._rarity(max(len(positions), 1))
            if gains is not None:
                scores[positions] += gains
        return scores / np.float32(possible) if possible > 0 else scores
