"""Vectors, searches, and what search has learned."""

from django.db import models
from django.utils import timezone
from pgvector.django import VectorField


class ToolVector(models.Model):
    """Never updated: a new vector is a new row, so a reader need only ask for higher IDs."""

    class Kind(models.TextChoices):
        HYBRID = "hybrid"
        CLASSIC = "classic"
        EXAMPLE = "example"

    tool = models.ForeignKey("Tool", models.CASCADE, related_name="vectors")
    model = models.CharField(max_length=16)
    kind = models.CharField(max_length=10, choices=Kind)
    # Of the text that was embedded.
    digest = models.CharField(max_length=32)
    # Of any size. Each model gets an HNSW index of its own when it first embeds.
    vector = VectorField()

    def __str__(self) -> str:
        return f"The {self.kind} vector of tool {self.tool_id}"


class EmbeddingState(models.Model):
    """One row: the lease of the embedding job, and what it last had to say."""

    busy_until = models.DateTimeField(default=timezone.now)
    status = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.status


class Query(models.Model):
    # Null for /mcp.
    route = models.ForeignKey("registry.Route", models.CASCADE, null=True, related_name="+")
    caller_id = models.CharField("caller ID", max_length=64)
    caller_name = models.CharField("caller", max_length=200)
    query = models.TextField()
    created_at = models.DateTimeField("when", default=timezone.now, db_index=True)

    class Meta:
        abstract = True
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return self.query[:100]


class UnusedSearch(Query):
    """Written for each search, and deleted when the search leads to a call."""

    id = models.UUIDField(primary_key=True)
    best_matches = models.TextField(blank=True)

    class Meta(Query.Meta):
        verbose_name = "search with no call"
        verbose_name_plural = "searches with no call"


class LearnedQuery(Query):
    """Never updated, like a tool's vector."""

    tool = models.ForeignKey("Tool", models.CASCADE, related_name="+")
    model = models.CharField(max_length=16, blank=True, db_index=True)
    vector = VectorField(null=True)

    class Meta(Query.Meta):
        verbose_name_plural = "learned queries"
