"""Policies, webhooks and providers: rows with secrets, each of which has the API's serializer."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, ClassVar

from django.db.models import QuerySet

from portal.apply.kinds.base import FileContext, Kind, Written
from registry.api.policies import PolicySerializer
from registry.api.serializing import RowSerializer
from registry.api.webhooks import WebhookSerializer
from registry.lib.jsontext import JsonObject
from registry.models import Policy, Webhook
from registry.protocol import as_list, as_object
from registry.secrets.redaction import Redactor, is_secret_member
from registry.transfer import differences
from registry.transfer.exporting import (
    ListWriter,
    MemberWriter,
    Placeholders,
    reference_in,
    with_file_references,
    with_placeholders_in_urls,
)
from registry.transfer.plans import edit_row
from testbench.api.providers import ChatModelSerializer, ProviderSerializer, replace_models
from testbench.models import ChatModel, Provider


class _SerializedKind(Kind):
    serializer: ClassVar[type[RowSerializer]]

    def write(self, stored: Any, members: JsonObject, context: FileContext) -> Written:
        row = copy(stored) if stored else self.model()
        serializer = self.serializer(stored, data=members, context={"is_applied": True})
        edit_row(row, serializer)
        found = list(differences.of_rows(stored or self.model(), row))
        if found:
            row.save()
        found += self.write_parts(row, stored, serializer.validated_data)
        return Written(row, found or None)

    def write_parts(
        self, row: Any, stored: Any, fields: JsonObject
    ) -> list[differences.Difference]:
        """Write the rows of other tables that belong to it."""
        return []

    def read_for_export(self) -> ListWriter:
        rows = sorted(self.rows(), key=str)
        writer = MemberWriter(self.serializer(), self.model())
        return lambda placeholder: [
            self.with_placeholders(row, writer.members_of(row), placeholder) for row in rows
        ]

    def with_placeholders(
        self, row: Any, members: JsonObject, placeholder: Placeholders
    ) -> JsonObject:
        """The whole URL of a hook or a webhook is a secret."""
        if not row.url:
            return members
        return members | {
            "url": reference_in(row, "url") or placeholder(self.name, row.name, "url")
        }


class WebhookKind(_SerializedKind):
    name = "webhook"
    list_name = "webhooks"
    model = Webhook
    serializer = WebhookSerializer


class PolicyKind(_SerializedKind):
    name = "policy"
    list_name = "policies"
    model = Policy
    serializer = PolicySerializer

    def rows(self) -> QuerySet[Any]:
        return Policy.objects.select_related("team")

    def with_placeholders(
        self, row: Any, members: JsonObject, placeholder: Placeholders
    ) -> JsonObject:
        if row.arguments:
            members["arguments"] = _without_secrets(row.arguments, placeholder, "policy", row.name)
        return super().with_placeholders(row, members, placeholder)


def _without_secrets(
    pinned: Any, placeholder: Placeholders, *path: object, is_secret: bool = False
) -> Any:
    """Replace each pinned text or number that a record would redact, by a name or by its looks."""
    if isinstance(pinned, dict):
        return {
            name: _without_secrets(
                value,
                placeholder,
                *path,
                name,
                is_secret=is_secret or is_secret_member(name, value),
            )
            for name, value in pinned.items()
        }
    if isinstance(pinned, list):
        return [
            _without_secrets(item, placeholder, *path, number, is_secret=is_secret)
            for number, item in enumerate(pinned, 1)
        ]
    if not pinned or pinned is True:
        return pinned
    return placeholder(*path) if is_secret or Redactor().record(pinned) != pinned else pinned


class ProviderKind(_SerializedKind):
    name = "provider"
    list_name = "providers"
    model = Provider
    serializer = ProviderSerializer

    def rows(self) -> QuerySet[Any]:
        # Read ahead, since one provider's new default takes the place of another's.
        return Provider.objects.prefetch_related("chat_models")

    def faults_together(self, entries: Sequence[JsonObject]) -> Iterator[tuple[int, str, str]]:
        with_default = [
            place
            for place, members in enumerate(entries)
            if any(
                as_object(each).get("default") is True for each in as_list(members.get("models"))
            )
        ]
        for place in with_default[1:]:
            yield (
                place,
                "models",
                "An earlier provider has the default model already. Keep only one.",
            )

    def write_parts(
        self, row: Any, stored: Any, fields: JsonObject
    ) -> list[differences.Difference]:
        wanted = fields.get("offered", [])
        before = _by_name(stored.offered if stored else [])
        found = list(differences.of_members({"models": before}, {"models": _by_name(wanted)}))
        if found:
            replace_models(row, wanted)
        return found

    def with_placeholders(
        self, row: Any, members: JsonObject, placeholder: Placeholders
    ) -> JsonObject:
        members |= with_file_references(row, members)
        if row.offered:
            models = sorted(_by_name(row.offered).items())
            members["models"] = [{"name": name, **settings} for name, settings in models]
        if row.api_key:
            reference = reference_in(row, "api_key")
            members["apiKey"] = reference or placeholder("provider", row.name, "api key")
        return with_placeholders_in_urls(members, f"provider_{row.name}", placeholder)


def _by_name(models: list[ChatModel]) -> dict[str, JsonObject]:
    """Each model's members that are not at their defaults."""
    writer = MemberWriter(ChatModelSerializer(), ChatModel(), left_out="name")
    return {model.name: writer.members_of(model) for model in models}
