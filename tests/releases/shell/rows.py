"""Prints every row as the portal reads it, so with its secrets decrypted."""

import json

import numpy
from django.apps import apps


def rows_of(model):
    rows = list(model._base_manager.order_by("pk").values())
    for row in rows:
        if row.get("vector") is not None:
            # Both databases keep 32 bits of each number, but spell it with different digits.
            row["vector"] = numpy.float32(row["vector"]).tolist()
    return rows


models = apps.get_models(include_auto_created=True)
print(json.dumps({model._meta.db_table: rows_of(model) for model in models}, default=str))
