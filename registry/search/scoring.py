"""The two ways to score tools, `hybrid` and `classic`. docs/search.md has their formulas."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from registry.catalog.parts import Exposed
from registry.search.index import Evidence, Positions, ToolIndex
from registry.search.keywords import Floats
from registry.search.words import terms

# Takes some positions and a count. Returns the query's cosine by position, for at least those
# tools and that many of the nearest. The rest may be NaN, like a tool that is not embedded yet.
Cosines = Callable[[Positions, int], Floats]

SEMANTIC_WEIGHT = 0.875
KEYWORD_WEIGHT = 0.125
# Outweighs every other part together.
NAME_WEIGHT = 4
EXAMPLE_WEIGHT = 0.75
# Examples bring a tool's vector closer to every query. This keeps the other tools level with it.
EXAMPLE_OFFSET = 0.085
# How like an example a query must be for the part `examples`: with a model, and with none.
EXAMPLE_FLOOR = 0.4
KEYWORD_EXAMPLE_FLOOR = 0.1
# The examples' words are keywords too, so only the best by keywords can have a close one.
EXAMPLE_CANDIDATES = 20
# How many tools each signal puts forward. Only those are scored in full.
MIN_CANDIDATES = 50

# For the part `learned`.
LEARNED_FLOOR = 0.16
USE_COUNT_WEIGHT = 0.06
OWN_COSINE_WEIGHT = 0.6
CLARITY_WEIGHT = 0.5
NEGATIVE_WEIGHT = 0.125
NO_HISTORY_MARGIN = 0.3

# The scores from which a match is high, and moderate.
HYBRID_BANDS = (0.55, 0.4)
KEYWORD_BANDS = (0.3, 0.1)
CLASSIC_BANDS = (2.0, 1.0)


@dataclass(frozen=True)
class Match:
    tool: Exposed
    # Its parts add up to the score.
    breakdown: dict[str, float]
    bands: tuple[float, float]

    @property
    def score(self) -> float:
        return sum(self.breakdown.values())

    @property
    def band(self) -> str:
        high, moderate = self.bands
        if self.score >= high:
            return "high"
        return "moderate" if self.score >= moderate else "low"


def _best(scores: Floats, among: Positions, count: int) -> Positions:
    """Pick up to `count` of the positions by their scores, the best first."""
    if len(among) > count:
        top = np.argpartition(-scores[among], count)[:count]
        # Sorted by position, which then decides among equal scores.
        among = np.sort(among[top])
    return among[np.argsort(-scores[among], kind="stable")]


def _best_above_zero(scores: Floats, among: Positions, count: int) -> Positions:
    return _best(scores, among[scores[among] > 0], count)


def hybrid(
    index: ToolIndex,
    among: Positions,
    query: str,
    limit: int,
    cosines: Cosines | None,
    history: Evidence,
) -> list[Match]:
    """Score by meaning, keywords, names, examples and history. `cosines` is None with no model."""
    count = max(MIN_CANDIDATES, limit)
    keyword_scores = index.keywords.scores(query)
    name_scores = index.name_scores(query)
    signals = (keyword_scores, name_scores, history.likeness)
    best_by_signal = [_best_above_zero(signal, among, count) for signal in signals]
    candidates = np.unique(np.concatenate(best_by_signal))

    # From here on, each array has one row for each candidate.
    if cosines is None:
        cosine = np.zeros(len(candidates), np.float32)
        keyword_part = keyword_scores[candidates]
    else:
        all_cosines = cosines(candidates, count) - EXAMPLE_OFFSET * index.example_strengths
        embedded = among[~np.isnan(all_cosines[among])]
        candidates = np.union1d(candidates, _best(all_cosines, embedded, count))
        cosine = np.nan_to_num(all_cosines[candidates])
        keyword_part = _keyword_part(all_cosines[candidates], keyword_scores[candidates])
    # An example counts as far as it says more than the tool's own description does.
    floor = KEYWORD_EXAMPLE_FLOOR if cosines is None else EXAMPLE_FLOOR
    of_examples = _likeness_to_examples(index, best_by_signal[0][:EXAMPLE_CANDIDATES], query)
    surplus = of_examples[candidates] - floor - cosine / 2
    parts = {
        "semantic": SEMANTIC_WEIGHT * cosine,
        "keywords": keyword_part,
        "name": NAME_WEIGHT * name_scores[candidates],
        "examples": EXAMPLE_WEIGHT * np.maximum(surplus, 0),
    }
    base_scores = np.sum(list(parts.values()), axis=0)

    likeness = history.likeness[candidates]
    learned = _learned_part(likeness, history.query_count[candidates], cosine, base_scores)
    # A learned query may repeat an example, so that part is not counted twice.
    learned = np.where(learned > 0, np.maximum(learned - parts["examples"], 0), learned)
    parts["learned"] = _protect_unused_best(base_scores, learned, np.isnan(likeness))
    scores = base_scores + parts["learned"]

    if cosines is None:
        rows = np.flatnonzero(np.maximum(scores, base_scores) > 0)
        bands = KEYWORD_BANDS
    else:
        rows = np.arange(len(candidates))
        bands = HYBRID_BANDS
    matches = []
    for row in _best(scores, rows, limit):
        breakdown = {name: float(part[row]) for name, part in parts.items()}
        matches.append(Match(index.tools[candidates[row]], breakdown, bands))
    return matches


def _likeness_to_examples(index: ToolIndex, among: Positions, query: str) -> Floats:
    """By position, how many words the query shares with the closest example: 0.9 for all."""
    likeness = np.zeros(len(index.tools), np.float32)
    with_examples = among[index.example_strengths[among] > 0]
    query_terms = set(terms(query)) if len(with_examples) else set()
    for position in with_examples.tolist():
        overlaps = (
            len(query_terms & example) / math.sqrt(len(query_terms) * len(example))
            for example in index.tools[position].item.text.example_terms
        )
        likeness[position] = 0.9 * max(overlaps, default=0)
    return likeness


def _keyword_part(cosine: Floats, keyword_scores: Floats) -> Floats:
    """Weigh each keyword score by its share of the best.

    A tool that is not embedded yet is taken to match in meaning as well as it does in words.
    """
    share = keyword_scores / max(keyword_scores.max(initial=0), 1e-9)
    _, moderate = HYBRID_BANDS
    best_cosine = np.nanmax(cosine, initial=moderate)
    instead_of_meaning = np.where(np.isnan(cosine), SEMANTIC_WEIGHT * best_cosine * share, 0)
    return np.asarray(KEYWORD_WEIGHT * share + instead_of_meaning, np.float32)


def _learned_part(
    likeness: Floats, query_count: Floats, cosine: Floats, base_scores: Floats
) -> Floats:
    """Score each tool's history.

    It counts most where no description fits well. A history of other queries counts a little
    against the tool.
    """
    # How clearly the query is answered without any history.
    clarity = min(base_scores.max(initial=0), 1) - 0.5
    learned = likeness + USE_COUNT_WEIGHT * np.log(query_count) - LEARNED_FLOOR
    learned -= OWN_COSINE_WEIGHT * cosine + CLARITY_WEIGHT * clarity
    # Much use alone earns nothing: some learned query must be like this one.
    gain = np.where(likeness > 0, learned, 0)
    learned = np.where(learned > 0, gain, NEGATIVE_WEIGHT * learned)
    return np.asarray(np.nan_to_num(learned), np.float32)


def _protect_unused_best(base_scores: Floats, learned: Floats, has_no_history: Floats) -> Floats:
    """Lower the learned parts that would narrowly pass a best match which has no history.

    So a tool that nobody has used yet stays findable.
    """
    scores = base_scores + learned
    if len(scores) == 0:
        return scores
    best = np.argmax(base_scores)
    if has_no_history[best]:
        best_score = base_scores[best]
        is_narrowly_ahead = (scores > best_score) & (scores < best_score + NO_HISTORY_MARGIN)
        rows = np.flatnonzero(is_narrowly_ahead)
        held_back = rows[np.argsort(-scores[rows], kind="stable")]
        # Just under the best match, and still in their order.
        scores[held_back] = best_score - 1e-4 * np.arange(1, len(held_back) + 1)
    return scores - base_scores


def classic(
    index: ToolIndex, among: Positions, query: str, limit: int, cosines: Cosines | None
) -> list[Match]:
    """Score by the cosine, plus bonuses for the query's text in a name or a description."""
    phrase = query.lower()
    words = [word for word in re.split(r"[\s,.;:\-_/]+", phrase) if len(word) >= 3]
    bonuses = np.zeros((len(index.tools), 3), np.float32)
    bonuses[among] = [
        _classic_bonuses(phrase, words, *index.lower_case[position]) for position in among
    ]
    cosine = cosines(among, 0) if cosines else np.full(len(index.tools), np.nan, np.float32)
    semantic = np.nan_to_num(cosine)
    scores = semantic + bonuses.sum(axis=1)
    is_match = ~np.isnan(cosine[among]) | (scores[among] > 0)
    matches = []
    for position in _best(scores, among[is_match], limit):
        phrase_bonus, words_bonus, multi_word_bonus = bonuses[position]
        breakdown = {
            "semantic": float(semantic[position]),
            "phrase": float(phrase_bonus),
            "words": float(words_bonus),
            "multiWord": float(multi_word_bonus),
        }
        matches.append(Match(index.tools[position], breakdown, CLASSIC_BANDS))
    return matches


def _classic_bonuses(
    phrase: str, words: list[str], name: str, description: str
) -> tuple[float, float, float]:
    """Return the bonuses for the whole phrase, for single words, and for several words."""
    if phrase in name:
        phrase_bonus = 2.0
    elif phrase in description:
        phrase_bonus = 1.5
    else:
        phrase_bonus = 0
    word_bonuses = []
    for word in words:
        if word in name:
            word_bonuses.append(1.0)
        elif word in description:
            word_bonuses.append(0.5)
    multi_word_bonus = 0.5 * len(word_bonuses) if len(word_bonuses) > 1 else 0
    return phrase_bonus, sum(word_bonuses), multi_word_bonus
