"""Finding one row."""

from typing import TypeVar

from django.db.models import Model, QuerySet

Row = TypeVar("Row", bound=Model)


def one_or_none(rows: QuerySet[Row]) -> Row | None:
    """For a unique filter. `first()` would sort, which doubles Django's work for a wide row."""
    return next(iter(rows.order_by()), None)
