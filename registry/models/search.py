"""What search stores: the tools' vectors, searches that led to no call, and learned queries."""

from django.db import models
from django.utils import timezone
from pgvector.django import VectorField


class ToolVector(models.Model):
    """One embedding of a tool.

    A row is never updated. A new vector is a new row, so a reader need only ask for higher IDs.
    """

    class Kind(models.TextChoices):
        HYBRID = "hybrid"
        CLASSIC = "classic"

    tool = models.ForeignKey("Tool", models.CASCADE, related_name="vectors")
    model = models.CharField(max_length=16)
    kind = models.CharField(max_length=10, choices=Kind)
    # The hash of the text that was embedded.
    digest = models.CharField(max_length=32)
    # Its size depends on the model. Each model gets an HNSW index of its own at first use.
    vector = VectorField()

    def __str__(self) -> str:
        return f"The {self.kind} vector of tool {self.tool_id}"


class EmbeddingState(models.Model):
    """The one row with the embedding job's lease, and its latest message for admins."""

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
    """A search with no call. Each search writes one, which is deleted if a call follows."""

    id = models.UUIDField(primary_key=True)
    best_matches = models.TextField(blank=True)

    class Meta(Query.Meta):
        verbose_name = "search with no call"
        verbose_name_plural = "searches with no call"


class LearnedQuery(Query):
    """A query that led to a successful call of a tool. Like a ToolVector, it is never updated."""

    tool = models.ForeignKey("Tool", models.CASCADE, related_name="+")
    model = models.CharField(max_length=16, blank=True, db_index=True)
    vector = VectorField(null=True)

    class Meta(Query.Meta):
        verbose_name_plural = "learned queries"
