"""The API for webhooks: /api/portal/webhooks."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers

from registry.api.serializing import Choice, ManagedByField, RowSerializer, SecretFilesField, Text
from registry.api.views import ConfigurationViewSet
from registry.lib.jsontext import JsonObject
from registry.models import Webhook
from registry.models.webhooks import EVENTS


class WebhookSerializer(RowSerializer):
    model = Webhook
    kept_on_put = ("name", "url")

    name = serializers.CharField(required=False)
    url = Text(write_only=True)
    urlConfigured = serializers.SerializerMethodField()
    format = Choice(Webhook.Format.values)
    events = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        allow_empty=False,
        help_text=f"By default all of: {', '.join(EVENTS)}.",
    )
    enabled = serializers.BooleanField(required=False)
    secretFiles = SecretFilesField()
    managedBy = ManagedByField()

    def get_urlConfigured(self, hook: Webhook) -> bool:
        return bool(hook.url)

    def complete(self, instance: Webhook, validated_data: JsonObject) -> None:
        if instance.pk is None and "url" not in validated_data:
            # It has a mask now, which would keep a URL that was never stored.
            instance.url = ""


@extend_schema(tags=["webhooks"])
class WebhookViewSet(ConfigurationViewSet):
    noun = "webhook"
    queryset = Webhook.objects.order_by("name")
    serializer_class = WebhookSerializer
    lookup_field = "name"
