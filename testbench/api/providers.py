"""The API for the Playground's providers and their models: /api/portal/providers."""

from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from drf_spectacular.utils import extend_schema
from rest_framework import serializers

from registry.api.errors import by_member
from registry.api.serializing import (
    Choice,
    ManagedByField,
    RowSerializer,
    SecretFilesField,
    StrictSerializer,
    Text,
)
from registry.api.views import ConfigurationViewSet
from registry.lib.jsontext import JsonObject
from testbench.models import ChatModel, Provider
from testbench.playground.agent.vendors import VENDORS

_SET_COLUMNS = ("input_price", "output_price", "is_default", "request_options")


class ChatModelSerializer(StrictSerializer):
    name = serializers.CharField(help_text="The model's name in the provider's API.")
    inputPrice = serializers.FloatField(
        source="input_price", required=False, allow_null=True, help_text="$ per million tokens."
    )
    outputPrice = serializers.FloatField(source="output_price", required=False, allow_null=True)
    default = serializers.BooleanField(source="is_default", required=False)
    requestOptions = serializers.DictField(source="request_options", required=False)
    rejectedOptions = serializers.ListField(
        child=serializers.CharField(),
        source="rejected_options",
        required=False,
        help_text="The options that an admin has marked as rejected by the model. Those that the "
        "portal has learned by itself are kept too, and are not listed here.",
    )

    def to_representation(self, instance: ChatModel) -> JsonObject:
        chosen = [name for name in instance.rejected_options if name not in instance.lessons]
        return super().to_representation(instance) | {"rejectedOptions": chosen}

    def validate(self, attrs: JsonObject) -> ChatModel:
        model = ChatModel(**attrs)
        try:
            model.full_clean(exclude=["provider"])
        except ModelValidationError as error:
            raise serializers.ValidationError(by_member(error)) from None
        return model


class ProviderSerializer(RowSerializer):
    model = Provider
    kept_on_put = ("name", "api_key")

    name = serializers.CharField(required=False)
    preset = Choice(list(VENDORS))
    url = Text(help_text="By default the preset's. Its password and query values read as a mask.")
    apiKey = Text(source="api_key", write_only=True)
    apiKeyConfigured = serializers.SerializerMethodField()
    timeoutSeconds = serializers.FloatField(source="timeout_seconds", required=False)
    models = serializers.ListField(child=ChatModelSerializer(), source="offered", required=False)
    secretFiles = SecretFilesField()
    managedBy = ManagedByField()

    def get_apiKeyConfigured(self, provider: Provider) -> bool:
        return bool(provider.api_key)

    def validate_models(self, models: list[ChatModel]) -> list[ChatModel]:
        names = [model.name for model in models]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise serializers.ValidationError(f"The model {repeated[0]!r} is listed twice.")
        if sum(model.is_default for model in models) > 1:
            raise serializers.ValidationError("Only one model can be the default.")
        return models

    def update(self, instance: Provider, validated_data: JsonObject) -> Any:
        super().update(instance, validated_data)
        if "offered" in validated_data or not self.partial:
            replace_models(instance, validated_data.get("offered", []))
        return instance


def replace_models(provider: Provider, wanted: list[ChatModel]) -> None:
    """A model that stays keeps its row, since jobs refer to it, and what was learned of it."""
    stored = {model.name: model for model in ChatModel.objects.filter(provider=provider)}
    for model in wanted:
        row = stored.pop(model.name, None) or ChatModel(provider=provider, name=model.name)
        for column in _SET_COLUMNS:
            setattr(row, column, getattr(model, column))
        chosen = model.rejected_options
        row.lessons = {name: words for name, words in row.lessons.items() if name not in chosen}
        row.rejected_options = [*chosen, *row.lessons]
        row.save()
    for row in stored.values():
        row.delete()


@extend_schema(tags=["providers"])
class ProviderViewSet(ConfigurationViewSet):
    noun = "provider"
    queryset = Provider.objects.prefetch_related("chat_models")
    serializer_class = ProviderSerializer
    lookup_field = "name"
