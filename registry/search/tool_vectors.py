"""Which texts of a tool are embedded, and how their vectors make the tool's own."""

import hashlib
from collections.abc import Mapping

import numpy as np

from registry.search.embedders import unit
from registry.search.keywords import Floats
from registry.search.texts import ToolText

# A long description would otherwise drown the name, which often says the most.
NAME_SHARE = 0.3
# The weight of the examples' mean vector, for a tool that has enough examples.
EXAMPLES_SHARE = 1.125


def texts_of(scoring: str, text: ToolText) -> list[str]:
    if scoring == "classic":
        return [text.for_classic]
    return [text.for_hybrid, text.name_words, *text.examples]


def digest_of(scoring: str, text: ToolText) -> str:
    """Tools with the same digest have the same vector."""
    return hashlib.sha256(repr(tuple(texts_of(scoring, text))).encode()).hexdigest()[:32]


def vector_of(scoring: str, text: ToolText, vectors: Mapping[str, Floats]) -> Floats:
    """`vectors` has one for each of the tool's texts."""
    if scoring == "classic":
        return vectors[text.for_classic]
    vector = unit(vectors[text.for_hybrid] + NAME_SHARE * vectors[text.name_words])
    if not text.examples:
        return vector
    of_examples = np.mean([vectors[example] for example in text.examples], axis=0)
    return unit(vector + EXAMPLES_SHARE * text.example_strength * of_examples)
