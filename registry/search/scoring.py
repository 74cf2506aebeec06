"""The two ways to score. docs/search.md has the figures behind each weight."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from registry.exposure import Exposed
from registry.search.index import Positions, ToolIndex
from registry.search.keywords import Floats

# Cosines by position, NaN where unknown. It has at least those asked for, and the nearest so many.
Cosines = Callable[[Positions, int], Floats]

SEMANTIC_WEIGHT = 0.875
KEYWORD_WEIGHT = 0.125
# Outweighs every other part together.
NAME_WEIGHT = 4
PRECEDENT_WEIGHT = 0.6
PRECEDENT_FLOOR = 0.1
SHELTERED_PLACES = 3
CANDIDATES = 50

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
    likeness: dict[str, Floats],
) -> list[Match]:
    """`likeness` is to each tool's "examples" and to what was "learned" for it."""
    count = max(CANDIDATES, limit)
    keywords, naming = index.keywords.scores(query), index.naming(query)
    signals = (keywords, naming, *likeness.values())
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
    # A precedent counts as far as it says more than the tool's own description does.
    lifts = {
        name: np.nan_to_num(
            PRECEDENT_WEIGHT * np.maximum(each[picked] - PRECEDENT_FLOOR - cosine / 2, 0)
        )
        for name, each in likeness.items()
    }
    parts["examples"] = lifts["examples"]
    unlearned = np.sum(list(parts.values()), axis=0)
    learned = np.maximum(lifts["learned"] - lifts["examples"], 0)
    parts["learned"] = _sheltering(unlearned, learned, np.isnan(likeness["learned"][picked]))
    scores = unlearned + parts["learned"]
    is_match = np.flatnonzero((scores > 0) | (cosines is not None))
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


def _sheltering(unlearned: Floats, learned: Floats, has_no_history: Floats) -> Floats:
    """History lifts only one tool past a top match that has none, so new tools stay findable."""
    scores = unlearned + learned
    for sheltered in np.argsort(-unlearned, kind="stable")[:SHELTERED_PLACES]:
        if has_no_history[sheltered]:
            bar = unlearned[sheltered]
            passing = np.flatnonzero((scores > bar) & (unlearned < bar))
            held_back = passing[np.argsort(-scores[passing], kind="stable")][1:]
            # Just under the bar, and still in their order.
            just_under = bar - 1e-4 * np.arange(1, len(held_back) + 1)
            scores[held_back] = np.maximum(just_under, unlearned[held_back])
    return np.maximum(scores - unlearned, 0)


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
