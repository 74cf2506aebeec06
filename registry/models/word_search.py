"""Searching a table for words.

No index helps with that, so a large table is searched one stretch of time after another, from the
newest rows back.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from registry.lib.jsontext import storable

MAX_SEARCH_WORDS = 10
# The first stretch is searched while the user types.
FIRST_STRETCH_ROWS = 10_000
# Whoever asks to search further back will wait a little longer.
LATER_STRETCH_ROWS = 200_000


def matching(text: str, *columns: str) -> Q:
    """The condition that each word of a search is in one of the columns."""
    condition = Q()
    for word in storable(text).split()[:MAX_SEARCH_WORDS]:
        in_a_column = Q()
        for column in columns:
            in_a_column |= Q(**{f"{column}__icontains": word})
        condition &= in_a_column
    return condition


def stretch_start(
    lists: Iterable[QuerySet[Any]], column: str, *, is_first: bool
) -> datetime | None:
    """Find how far back a search of these lists may go. Returns None if it may read them all.

    The stretch includes that time, and the next one has what came before it. The page must say so.
    """
    size = FIRST_STRETCH_ROWS if is_first else LATER_STRETCH_ROWS
    starts = []
    for rows in lists:
        times = rows.order_by(f"-{column}").values_list(column, flat=True)
        last_and_next = list(times[size - 1 : size + 1])
        if len(last_and_next) == 2:
            starts.append(last_and_next[0])
    return max(starts, default=None)
