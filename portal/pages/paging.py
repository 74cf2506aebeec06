"""Showing a long list one page at a time. Its rows are never counted."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

# No list is this long, and an offset far beyond it would overflow the database's integers.
MAX_PAGE_NUMBER = 1_000_000


@dataclass(frozen=True)
class Page:
    """What portal/pager.html needs. A query is empty if there is no such page."""

    rows: list[Any]
    previous_query: str = ""
    next_query: str = ""


def page_of(
    request: HttpRequest, rows: QuerySet[Any] | Sequence[Any], size: int, parameter: str = "page"
) -> Page:
    """Take the page whose number is in the query parameter, or else the first."""
    number = 1
    with suppress(ValueError):
        number = min(max(1, int(request.GET.get(parameter, ""))), MAX_PAGE_NUMBER)

    def query_for(other_number: int) -> str:
        query = request.GET.copy()
        query[parameter] = str(other_number)
        return f"?{query.urlencode()}"

    start = (number - 1) * size
    # One more than is shown, to know whether there is a next page.
    found = list(rows[start : start + size + 1])
    return Page(
        rows=found[:size],
        previous_query=query_for(number - 1) if number > 1 else "",
        next_query=query_for(number + 1) if len(found) > size else "",
    )
