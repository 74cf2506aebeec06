"""The admin's pages for webhooks, testing them, and their deliveries."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from registry.admin.base import PortalAdmin, ReadOnlyAdmin, badge
from registry.admin.form_fields import MaskingForm, wide_input
from registry.events import webhooks
from registry.lib.threads import run_async
from registry.models import Delivery, Webhook
from registry.models.webhooks import EVENTS, every_event, payload_of


class WebhookForm(MaskingForm):
    url = forms.CharField(
        label="URL", widget=wide_input(), help_text="Write-only. Leave it as it is to keep it."
    )
    events = forms.MultipleChoiceField(
        choices=list(EVENTS.items()), initial=every_event, widget=forms.CheckboxSelectMultiple
    )


@admin.register(Webhook)
class WebhookAdmin(PortalAdmin):
    form = WebhookForm
    change_form_template = "registry/admin/webhook_form.html"
    fields = ["name", "url", "format", "events", "enabled"]
    list_display = ["name", "format", "enabled"]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """List only the webhooks. Their deliveries go too, though none can be deleted alone."""
        return [f"Webhook: {hook}" for hook in objs], {"webhooks": len(objs)}, set(), []

    def get_urls(self) -> list[URLPattern]:
        test = self.admin_site.admin_view(require_POST(self.test_view))
        return [path("<int:pk>/test/", test, name="registry_webhook_test"), *super().get_urls()]

    def test_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        hook = self.object_or_404(request, pk)
        payload = payload_of("test", f"This is a test of the webhook '{hook}'.", "/", {})
        [problem] = run_async(webhooks.send([(hook, payload)]))
        if problem:
            self.message_user(request, f"The test failed. {problem}", messages.ERROR)
        else:
            self.message_user(request, "The test was delivered.")
        return redirect("admin:registry_webhook_change", pk)


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "webhook", "event", "state", "attempts", "problem"]
    list_filter = ["status", "webhook"]
    list_select_related = ["webhook"]

    @admin.display(description="status", ordering="status")
    def state(self, delivery: Delivery) -> str:
        return badge(delivery.status, delivery.get_status_display())
