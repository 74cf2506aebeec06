"""What deleting a row does to the rows that refer to it, for the page that asks first."""

from typing import Any

from django.db import models

from registry.admin.long_lists import MAX_NAMES_IN_CELL
from registry.models import Membership, RouteBundle
from registry.models.tools import ExposedItemQuerySet

# Like Django's own tables for many-to-many fields, these only link two rows.
_LINK_MODELS = (RouteBundle, Membership)


def effects_of_deleting(row: models.Model) -> list[str]:
    effects = []
    for relation in _relations_to(type(row)):
        model = relation.related_model
        rows = model._default_manager.filter(**{relation.field.name: row})
        if isinstance(rows, ExposedItemQuerySet):
            rows = rows.published()
        if model._meta.auto_created or model in _LINK_MODELS:
            effects += _lost_links(rows, relation.field)
        elif count := rows.count():
            noun = model._meta.verbose_name if count == 1 else model._meta.verbose_name_plural
            if relation.on_delete is models.CASCADE:
                effects.append(f"Deleted with it: {count:,} {noun}")
            else:
                effects.append(f"Kept, with no {relation.field.verbose_name}: {count:,} {noun}")
    return sorted(effects)


def _relations_to(model: type[models.Model]) -> list[Any]:
    fields = model._meta.get_fields(include_hidden=True)
    return [field for field in fields if isinstance(field, models.ManyToOneRel)]


def _lost_links(links: models.QuerySet[Any], own_field: Any) -> list[str]:
    other = next(
        field for field in links.model._meta.fields if field.is_relation and field != own_field
    )
    meta = other.related_model._meta
    first = list(links.select_related(other.name)[: MAX_NAMES_IN_CELL + 1])
    if len(first) > MAX_NAMES_IN_CELL:
        return [f"Kept, but no longer linked to it: {links.count():,} {meta.verbose_name_plural}"]
    return [
        f"Kept, but no longer linked to it: the {meta.verbose_name} {getattr(link, other.name)}"
        for link in first
    ]
