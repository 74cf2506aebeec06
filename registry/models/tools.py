"""Published tools and prompts. A row outlives its tool, so that the exposed name is kept."""

from typing import Self, TypeVar

from django.conf import settings
from django.db import models, transaction
from django.db.models import Q
from django.utils import timezone

from registry.lib.jsontext import JsonObject, storable
from registry.models.fields import JsonTextField
from registry.protocol import as_object
from registry.protocol.hints import is_read_only

_Row = TypeVar("_Row", bound="ExposedItem")


class ExposedItemQuerySet(models.QuerySet[_Row]):
    def published(self) -> Self:
        return self.filter(retired_at=None)


class ExposedItem(models.Model):
    """A tool or a prompt, with the name under which agents see it."""

    bundle = models.ForeignKey("registry.Bundle", models.CASCADE, related_name="%(class)ss")
    name = models.TextField()
    # Null only within the transaction that renames a bundle's rows for a new prefix.
    exposed_name = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001
    prefix = models.CharField(max_length=64, blank=True)
    description = models.TextField(blank=True)
    definition = JsonTextField()
    retired_at = models.DateTimeField(null=True)

    objects = ExposedItemQuerySet.as_manager()

    # What a new definition replaces in an existing row.
    defined_fields: tuple[str, ...] = ("exposed_name", "description", "definition", "retired_at")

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


class ToolQuerySet(ExposedItemQuerySet["Tool"]):
    def embedded(self) -> Self:
        model = settings.EMBEDDINGS
        return self.published().filter(embedded_with=model.id) if model else self.none()

    def to_embed(self, model_id: str) -> Self:
        # Two ranges can use the index, which "not equal" cannot. This is asked every second.
        return self.published().filter(
            Q(embedded_with__lt=model_id) | Q(embedded_with__gt=model_id)
        )


class Tool(ExposedItem):
    # Typed by an admin. They add to those in the definition's _meta.
    example_queries = JsonTextField(default=list, blank=True)
    tags = JsonTextField(default=list, blank=True)
    # Examples that a chat model wrote, and that model's name. An admin may have edited them.
    written_examples = JsonTextField(default=list, blank=True)
    written_by = models.TextField(blank=True, default="")
    # The model whose vectors are up to date, if any.
    embedded_with = models.CharField(max_length=16, blank=True, db_index=True)
    changed_at = models.DateTimeField(default=timezone.now)

    objects = ToolQuerySet.as_manager()  # type: ignore[misc]

    defined_fields = (*ExposedItem.defined_fields, "embedded_with", "changed_at")
    # What new hints replace in an existing row.
    hint_fields = (
        "example_queries",
        "tags",
        "written_examples",
        "written_by",
        "embedded_with",
        "changed_at",
    )

    @property
    def hints(self) -> JsonObject:
        hints = {"exampleQueries": self.example_queries, "tags": self.tags}
        if self.written_examples:
            hints |= {"writtenExamples": self.written_examples, "writtenBy": self.written_by}
        return hints

    @transaction.atomic
    def save_hints(self) -> None:
        """Save the hints, and have the tool embedded again."""
        self.bundle.note_change()
        self.embedded_with = ""
        self.changed_at = timezone.now()
        self.save(update_fields=self.hint_fields)
        # Makes each process read the bundle's tools again.
        self.bundle.set_state(published_at=self.changed_at)

    @property
    def is_read_only(self) -> bool:
        return is_read_only(as_object(self.definition.get("annotations")))


class Prompt(ExposedItem):
    pass
