"""The admin's pages for webhooks, testing them, and their deliveries."""

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from registry.admin.base import PortalAdmin, ReadOnlyAdmin, badge
from registry.events import webhooks
from registry.forms.fields import MaskingForm, wide_input
from registry.lib.jsontext import storable
from registry.lib.threads import run_async
from registry.models import Delivery, Webhook
from registry.models.webhooks import EVENTS, every_event, payload_of


class WebhookForm(MaskingForm):
    url = forms.CharField(
        label="URL",
        widget=wide_input(),
        help_text="Where the portal sends a message for each chosen event. Once saved, the URL is "
        "never shown again. Leave the field as it is to keep it.",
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

    def get_urls(self) -> list[URLPattern]:
        test = self.admin_site.admin_view(require_POST(self.test_view))
        return [
            path("test/", test, name="registry_webhook_test"),
            path("<int:pk>/test/", test, name="registry_webhook_test"),
            *super().get_urls(),
        ]

    def test_view(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        """Send a message to the webhook as its form shows it. Nothing is saved."""
        hook = Webhook() if pk is None else self.object_or_404(request, pk)
        hook.may_name_files = True
        for name in ("name", "url", "format"):
            setattr(hook, name, request.POST.get(name, getattr(hook, name)).strip())
        html = render_to_string("registry/admin/webhook_test.html", {"problem": _send_test(hook)})
        return HttpResponse(storable(html))


def _send_test(hook: Webhook) -> str:
    """Returns the problem, or "" if the message arrived."""
    if not hook.url:
        return "A URL is required."
    try:
        # This also puts the stored URL in the place of its mask.
        hook.clean()
    except ValidationError as error:
        return " ".join(error.messages)
    payload = payload_of("test", f"This is a test of the webhook '{hook}'.", "/", {})
    [problem] = run_async(webhooks.send([(hook, payload)]))
    return problem


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "webhook", "event", "state", "attempts", "problem"]
    list_filter = ["status", "webhook"]
    list_select_related = ["webhook"]

    @admin.display(description="status", ordering="status")
    def state(self, delivery: Delivery) -> str:
        return badge(delivery.status, delivery.get_status_display())
