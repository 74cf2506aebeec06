"""The admin's pages for the Playground: providers with their models, and the planner's rules."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from registry.admin.base import PortalAdmin
from registry.admin.form_fields import ListField, MaskingForm, RowsField, secret_field, url_field
from registry.lib import addresses
from registry.lib.threads import run_async
from registry.outbound.http import Http
from testbench.models import ChatModel, PlannerRule, Provider
from testbench.playground.agent.specs import ProviderFailure, ProviderSpec


class ProviderForm(MaskingForm):
    url = url_field("URL", "Up to and including /v1. Leave it empty for the preset's.")
    api_key = secret_field("API key")


class ChatModelForm(forms.ModelForm[ChatModel]):
    rejected_options = ListField(
        required=False,
        help_text="Filled in when the model refuses an option. Empty it to try again.",
    )


class ChatModelInline(admin.TabularInline[ChatModel, Provider]):
    model = ChatModel
    form = ChatModelForm
    extra = 0
    fields = ["name", "input_price", "output_price", "is_default", "rejected_options"]


@admin.register(Provider)
class ProviderAdmin(PortalAdmin):
    form = ProviderForm
    change_form_template = "testbench/admin/provider_form.html"
    inlines = [ChatModelInline]
    fields = ["name", "preset", "url", "api_key", "timeout_seconds"]
    list_display = ["name", "preset", "shown_url"]

    @admin.display(description="URL")
    def shown_url(self, provider: Provider) -> str:
        return addresses.masked(provider.url)

    def get_urls(self) -> list[URLPattern]:
        test = self.admin_site.admin_view(require_POST(self.test_view))
        return [path("<int:pk>/test/", test, name="testbench_provider_test"), *super().get_urls()]

    def test_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        """List the provider's models, or add those that were ticked in that list."""
        provider = self.object_or_404(request, pk)
        if chosen := request.POST.getlist("model"):
            for name in filter(str.isprintable, chosen):
                ChatModel.objects.get_or_create(provider=provider, name=name[:200])
            self.log_change(request, provider, "Added models.")
            return redirect("admin:testbench_provider_change", pk)
        known = set(provider.chat_models.values_list("name", flat=True))
        context = {"title": f"Test of {provider}", "provider": provider, "known": known}
        try:
            context["names"] = run_async(_listed_models(provider.spec))
        except ProviderFailure as failure:
            context["failure"] = str(failure)
        context |= self.admin_site.each_context(request)
        return TemplateResponse(request, "testbench/admin/provider_test.html", context)


async def _listed_models(provider: ProviderSpec) -> list[str]:
    # Imported here, since it loads the heavy openai package.
    from testbench.playground.agent.providers import list_models

    async with Http(settings.ADDRESS_POLICY) as http:
        return await list_models(http, provider)


class ArgumentRows(RowsField):
    """A rule's arguments as rows. Unlike in a mapping, a name may have several."""

    def to_python(self, value: Any) -> Any:
        return [[cell.strip() for cell in row] for row in value or []]


class RuleForm(forms.ModelForm[PlannerRule]):
    keywords = ListField(help_text="One a line. The rule applies if the message has any of them.")
    arguments = ArgumentRows(
        ["Argument", "Pattern", "Value"],
        help_text=(
            "If the regular expression is found in the message, the argument gets the value, or "
            "else what the pattern's group matched. An empty pattern is always found. Of an "
            "argument's rows, the first that matches counts."
        ),
    )


@admin.register(PlannerRule)
class RuleAdmin(PortalAdmin):
    form = RuleForm
    fields = ["name", "keywords", "tool", "arguments", "order", "enabled"]
    list_display = ["name", "keyword_list", "tool", "order", "enabled"]
    search_fields = ["name", "tool"]

    @admin.display(description="keywords")
    def keyword_list(self, rule: PlannerRule) -> str:
        return ", ".join(rule.keywords)
