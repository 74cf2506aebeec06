"""Published tools and prompts. A row outlives its tool, so that the exposed name is kept."""

from typing import Self, TypeVar

from django.db import models

from registry.jsontext import JsonObject, storable
from registry.models.fields import JsonTextField
from registry.protocol import as_object

_Row = TypeVar("_Row", bound="Named")


class NamedQuerySet(models.QuerySet[_Row]):
    def published(self) -> Self:
        return self.filter(retired_at=None)


class Named(models.Model):
    bundle = models.ForeignKey("registry.Bundle", models.CASCADE, related_name="%(class)ss")
    name = models.TextField()
    # Null only within the transaction that renames a bundle's rows for a new prefix.
    exposed_name = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001
    prefix = models.CharField(max_length=64, blank=True)
    description = models.TextField(blank=True)
    definition = JsonTextField()
    retired_at = models.DateTimeField(null=True)

    objects = NamedQuerySet.as_manager()

    class Meta:
        abstract = True
        ordering = ["exposed_name"]
        constraints = [
            models.UniqueConstraint(fields=["bundle", "name"], name="one_%(class)s_name")
        ]

    def __str__(self) -> str:
        return self.exposed_name or self.name

    def define(self, definition: JsonObject) -> None:
        self.definition = definition
        self.description = storable(definition.get("description", ""))
        self.retired_at = None


class Tool(Named):
    @property
    def is_read_only(self) -> bool:
        return as_object(self.definition.get("annotations")).get("readOnlyHint") is True


class Prompt(Named):
    pass
