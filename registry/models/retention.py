"""Keeping a table of past jobs or snapshots from growing without end."""

from typing import Any

from django.db.models import QuerySet


def delete_all_but_newest(rows: QuerySet[Any], kept: int) -> None:
    newest_to_delete = rows.order_by("-pk").values_list("pk", flat=True)[kept:].first()
    if newest_to_delete is not None:
        rows.filter(pk__lte=newest_to_delete).only("pk").delete()
