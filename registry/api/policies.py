"""A policy as the API writes it. Its views are in `gateway/api/policies.py`."""

from typing import Any

from rest_framework import serializers

from registry.api.serializing import Choice, ManagedByField, RowSerializer, SecretFilesField, Text
from registry.api.teams import TeamField, owning_team
from registry.lib.jsontext import JsonObject
from registry.masking.mask import DETECTOR_NAMES, PLACES
from registry.models import Policy
from registry.models.policy_rules import FIELDS_OF
from registry.policies.published import ACTIONS


class _OptionalChoice(Choice):
    def __init__(self, choices: list[Any]) -> None:
        super().__init__(choices)
        self.allow_null = True

    def to_representation(self, value: Any) -> Any:
        return value or None


def _number_field(source: str) -> serializers.FloatField:
    return serializers.FloatField(source=source, required=False, allow_null=True)


class _Strings(serializers.ListField):
    """The model checks its entries. An empty one reads as null."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, allow_null=True, **kwargs)

    def to_representation(self, data: Any) -> Any:
        return data or None


class PolicySerializer(RowSerializer):
    """A member that belongs to another action reads as null."""

    model = Policy
    kept_on_put = ("name", "team", "url")

    name = serializers.CharField(required=False)
    enabled = serializers.BooleanField(required=False)
    mode = Choice(Policy.Mode.values)
    team = TeamField(
        help_text="The team whose maintainers edit it. It then applies only to that team's "
        "bundles and routes."
    )
    match = serializers.DictField(
        required=False,
        allow_null=True,
        help_text="Lists of globs: bundles, tools, routes, teams, callers. Replaced as a whole.",
    )
    when = Text(help_text="A condition in CEL. If it cannot be evaluated, the policy applies.")
    action = Choice(list(ACTIONS))
    arguments = serializers.DictField(required=False, allow_null=True, help_text="For pin.")
    message = Text(help_text="For deny.")
    url = Text(write_only=True, help_text="For hook.")
    urlConfigured = serializers.SerializerMethodField()
    secretFiles = SecretFilesField()
    managedBy = ManagedByField()
    timeoutSeconds = _number_field("timeout_seconds")
    approvers = Text(help_text="For approve: admins, team:NAME or caller.")
    waitSeconds = _number_field("wait_seconds")
    expiresInMinutes = _number_field("expires_in_minutes")
    calls = serializers.IntegerField(required=False, allow_null=True, help_text="For limit.")
    per = _OptionalChoice(Policy.Period.values)
    by = _OptionalChoice(Policy.CountedBy.values)
    detect = _Strings(help_text=f"For mask: {', '.join(DETECTOR_NAMES)}.")
    patterns = _Strings(help_text="For mask: regular expressions.")
    members = _Strings(help_text="For mask: names of JSON members.")

    def get_fields(self) -> dict[str, Any]:
        places = _Strings(source="places", help_text=f"For mask: {', '.join(PLACES)}.")
        return super().get_fields() | {"in": places}

    def get_urlConfigured(self, policy: Policy) -> bool:
        return bool(policy.url)

    def to_representation(self, instance: Policy) -> JsonObject:
        members = super().to_representation(instance)
        return members | {"arguments": instance.arguments or None}

    def complete(self, instance: Policy, validated_data: JsonObject) -> None:
        # If the action has changed, the earlier action's settings are reset.
        blank = Policy()
        for action, names in FIELDS_OF.items():
            for name in names:
                if action != instance.action and name not in validated_data:
                    setattr(instance, name, getattr(blank, name))
        if request := self.context.get("request"):
            instance.team = owning_team(request, instance, validated_data, "maintainer")
