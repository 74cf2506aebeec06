"""The two ways to score. docs/search.md has the figures behind each weight."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from registry.catalog.exposure import Exposed
from registry.search.index import Evidence, Positions, ToolIndex
from registry.search.keywords import Floats

# Cosines by position, NaN where unknown. It has at least those asked for, and the nearest so many.
Cosines = Callable[[Positions, int], Floats]

SEMANTIC_WEIGHT = 0.875
KEYWORD_WEIGHT = 0.125
# Outweighs every other part together.
NAME_WEIGHT = 4
EXAMPLE_WEIGHT = 0.75
EXAMPLE_FLOOR = 0.1
CANDIDATES = 50

LESSON_FLOOR = 0.16
USE_WEIGHT = 0.06
OWN_COSINE_WEIGHT = 0.6
CLARITY_WEIGHT = 0.5
AGAINST_WEIGHT = 0.125
SHELTER_MARGIN = 0.3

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
        return "high" if self.score >= high else "moderate" if self.score >= moderate else "low"


def _best(scores: Floats, among: Positions, count: int) -> Positions:
    """Best first."""
    if len(among) > count:
        among = np.sort(among[np.argpartition(-scores[among], count)[:count]])
    return among[np.argsort(-scores[among], kind="stable")]


def _best_above_zero(scores: Floats, among: Positions, count: int) -> Positions:
    return _best(scores, among[scores[among] > 0], count)


def hybrid(
    index: ToolIndex,
    among: Positions,
    query: str,
    limit: int,
    cosines: Cosines | None,
    examples: Evidence,
    history: Evidence,
) -> list[Match]:
    count = max(CANDIDATES, limit)
    keywords, naming = index.keywords.scores(query), index.naming(query)
    signals = (keywords, naming, examples.likeness, history.likeness)
    picked = np.unique(
        np.concatenate([_best_above_zero(signal, among, count) for signal in signals])
    )
    if cosines is None:
        cosine, parts = np.zeros(len(picked), np.float32), {"keywords": keywords[picked]}
    else:
        known = cosines(picked, count)
        picked = np.union1d(picked, _best(known, among[~np.isnan(known[among])], count))
        cosine, parts = _blend(known[picked], keywords[picked])
    parts = {"semantic": SEMANTIC_WEIGHT * cosine, **parts, "name": NAME_WEIGHT * naming[picked]}
    # An example counts as far as it says more than the tool's own description does.
    surplus = examples.likeness[picked] - EXAMPLE_FLOOR - cosine / 2
    parts["examples"] = np.nan_to_num(EXAMPLE_WEIGHT * np.maximum(surplus, 0))
    unlearned = np.sum(list(parts.values()), axis=0)
    likeness, number = history.likeness[picked], history.number[picked]
    lesson = _lesson(likeness, number, cosine, unlearned)
    # What an example has said does not count twice.
    lesson = np.where(lesson > 0, np.maximum(lesson - parts["examples"], 0), lesson)
    parts["learned"] = _sheltering(unlearned, lesson, np.isnan(likeness))
    scores = unlearned + parts["learned"]
    is_match = np.flatnonzero((np.maximum(scores, unlearned) > 0) | (cosines is not None))
    bands = KEYWORD_BANDS if cosines is None else HYBRID_BANDS
    return [
        Match(
            index.tools[picked[row]],
            {name: float(part[row]) for name, part in parts.items()},
            bands,
        )
        for row in _best(scores, is_match, limit)
    ]


def _blend(cosine: Floats, keywords: Floats) -> tuple[Floats, dict[str, Floats]]:
    """A tool that is not embedded yet is taken to match in meaning as well as it does in words."""
    share = keywords / max(keywords.max(initial=0), 1e-9)
    best_cosine = np.nanmax(cosine, initial=HYBRID_BANDS[1])
    stand_in = np.where(np.isnan(cosine), SEMANTIC_WEIGHT * best_cosine * share, 0)
    return np.nan_to_num(cosine), {
        "keywords": (KEYWORD_WEIGHT * share + stand_in).astype(np.float32)
    }


def _lesson(likeness: Floats, number: Floats, cosine: Floats, unlearned: Floats) -> Floats:
    """History says most where descriptions say least. About other things, it counts against."""
    clarity = min(unlearned.max(initial=0), 1) - 0.5
    lesson = likeness + USE_WEIGHT * np.log(number) - LESSON_FLOOR
    lesson -= OWN_COSINE_WEIGHT * cosine + CLARITY_WEIGHT * clarity
    lesson = np.where(lesson > 0, lesson * (likeness > 0), AGAINST_WEIGHT * lesson)
    return np.asarray(np.nan_to_num(lesson), np.float32)


def _sheltering(unlearned: Floats, lesson: Floats, has_no_history: Floats) -> Floats:
    """Only a clear lesson passes a best match that has no history, so new tools stay findable."""
    scores = unlearned + lesson
    if len(scores) and has_no_history[best := np.argmax(unlearned)]:
        bar = unlearned[best]
        close = np.flatnonzero((scores > bar) & (scores < bar + SHELTER_MARGIN))
        held_back = close[np.argsort(-scores[close], kind="stable")]
        # Just under the bar, and still in their order.
        scores[held_back] = bar - 1e-4 * np.arange(1, len(held_back) + 1)
    return scores - unlearned


def classic(
    index: ToolIndex, among: Positions, query: str, limit: int, cosines: Cosines | None
) -> list[Match]:
    whole = query.lower()
    words = [word for word in re.split(r"[\s,.;:\-_/]+", whole) if len(word) >= 3]
    bonuses = np.zeros((len(index.tools), 3), np.float32)
    bonuses[among] = [
        _classic_bonuses(whole, words, *index.lower_case[position]) for position in among
    ]
    cosine = cosines(among, 0) if cosines else np.full(len(index.tools), np.nan, np.float32)
    scores = np.nan_to_num(cosine) + bonuses.sum(axis=1)
    matches = []
    for position in _best(scores, among[~np.isnan(cosine[among]) | (scores[among] > 0)], limit):
        parts = (np.nan_to_num(cosine[position]), *bonuses[position])
        breakdown = dict(
            zip(("semantic", "phrase", "words", "multiWord"), map(float, parts), strict=True)
        )
        matches.append(Match(index.tools[position], breakdown, CLASSIC_BANDS))
    return matches


def _classic_bonuses(
    whole: str, words: list[str], name: str, description: str
) -> tuple[float, ...]:
    phrase = 2.0 if whole in name else 1.5 if whole in description else 0
    matched = [
        1.0 if word in name else 0.5 for word in words if word in name or word in description
    ]
    return phrase, sum(matched), 0.5 * len(matched) if len(matched) > 1 else 0
