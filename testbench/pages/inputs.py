"""Rows of names and values, as a form posts them."""

from collections.abc import Iterable
from itertools import zip_longest

from django.core.exceptions import ValidationError
from django.http import QueryDict


def posted_rows(form: QueryDict, *columns: str) -> list[tuple[str, ...]]:
    """Without those that have neither a name nor a value."""
    cells = zip_longest(*map(form.getlist, columns), fillvalue="")
    return [(name.strip(), *rest) for name, *rest in cells if name.strip() or rest[0]]


def check_names(rows: Iterable[tuple[str, ...]]) -> None:
    seen = set()
    for name, *_ in rows:
        if not name or name in seen:
            raise ValidationError(f"{name} has two rows." if name else "Each row needs a name.")
        seen.add(name)
