"""Snapshots: what each sync found in a bundle. Change control publishes, holds or rejects them."""

import hashlib
from operator import itemgetter

from django.db import models
from django.utils import timezone

from registry.changes import diff
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.models.fields import EncryptedJsonField, JsonTextField
from registry.sources.base import Contents

_SCHEMAS = {"inputSchema", "outputSchema"}
# Each list of a bundle's contents, and the member that identifies its entries.
_IDENTIFIERS = {"tools": "name", "prompts": "name", "resources": "uri", "templates": "uriTemplate"}


def digest_of(contents: Contents) -> str:
    """Hash the contents. The order of keys, of entries and of a schema's sets does not count."""
    ordered = dict(vars(contents))
    for member, identifier in _IDENTIFIERS.items():
        ordered[member] = sorted(ordered[member], key=itemgetter(identifier))
    ordered["tools"] = [_with_unordered_schemas(tool) for tool in ordered["tools"]]
    return hashlib.sha256(jsontext.canonical(ordered).encode()).hexdigest()


def _with_unordered_schemas(tool: JsonObject) -> JsonObject:
    return tool | {name: diff.unordered(tool[name]) for name in tool.keys() & _SCHEMAS}


class Snapshot(models.Model):
    """What one sync found. Its contents never change."""

    class State(models.TextChoices):
        PUBLISHED = "published"
        HELD = "held"
        SUPERSEDED = "superseded"
        REJECTED = "rejected"

    bundle = models.ForeignKey("Bundle", models.CASCADE, related_name="snapshots")
    state = models.CharField(max_length=20, choices=State)
    created_at = models.DateTimeField("created", default=timezone.now)
    # When agents first saw it. Null if they never have, or if that is not known.
    published_at = models.DateTimeField(null=True, editable=False)
    digest = models.CharField(max_length=64)
    definitions = JsonTextField()
    endpoints = EncryptedJsonField(default=dict)
    # Its differences from the snapshot that was published when this one was taken.
    # A held one's are brought up to date when another is published.
    changes = JsonTextField(default=list)
    # A person has rejected it or rolled back from it, and no sync has found anything else since.
    stays_out = models.BooleanField(default=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Snapshot {self.pk}"

    @property
    def is_breaking(self) -> bool:
        return any(change["breaking"] for change in self.changes)

    @property
    def contents(self) -> Contents:
        return Contents(**self.definitions, endpoints=self.endpoints)

    @contents.setter
    def contents(self, contents: Contents) -> None:
        self.definitions = dict(vars(contents))
        self.endpoints = self.definitions.pop("endpoints")
        self.digest = digest_of(contents)
