"""The admin's page for a provider: its address and key, its models, and its Test button."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, path
from django.utils.html import format_html_join
from django.views.decorators.http import require_POST

from registry.admin.base import PortalAdmin
from registry.forms.fields import MaskingForm, Row, RowsField, secret_field, url_field
from registry.forms.stale import RestoresDeletedRows
from registry.lib import addresses, jsontext
from registry.lib.threads import run_async
from registry.outbound.http import Http
from testbench.models import ChatModel, Provider
from testbench.playground.agent.specs import ProviderFailure, ProviderSpec
from testbench.playground.agent.vendors import QUIRKS

MAX_MODEL_NAME_LENGTH = 200

_JSON_WORDS = ("true", "false", "null")


class AddressForm(MaskingForm):
    """The fields that the Test button needs.

    They are validated as for a save, so that a stored key is never sent to a new address.
    """

    url = url_field(
        "URL", "The API's base URL, which usually ends in /v1. Leave it empty to use the preset's."
    )
    api_key = secret_field("API key")

    class Meta:
        model = Provider
        fields = ["preset", "url", "api_key", "timeout_seconds"]


class ProviderForm(AddressForm):
    @property
    def ticked_models(self) -> list[str]:
        """The names that were ticked in a test's list, which are added with the save."""
        names = self.data.getlist("add_model") if self.is_bound else []  # type: ignore[attr-defined]
        return list(filter(_can_be_added, names))


def _can_be_added(name: str) -> bool:
    return name.isprintable() and 0 < len(name) <= MAX_MODEL_NAME_LENGTH


class OptionsField(RowsField):
    """Each value is JSON, or else plain text."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(["Option", "Value"], **kwargs)

    def to_cells(self, value: Any) -> Row:
        is_word = isinstance(value, str) and value.isalpha()
        if is_word and value.lower() not in _JSON_WORDS:
            return [value]
        return [jsontext.to_text(value)]

    def from_cells(self, cells: Row) -> Any:
        text = cells[0].strip()
        if not text:
            raise ValidationError('Each option needs a value. For an empty text, type "".')
        try:
            # Vendors' examples are often in Python, which writes True.
            return jsontext.parse(text.lower() if text.lower() in _JSON_WORDS else text)
        except jsontext.InvalidJson as error:
            if text.startswith(("{", "[", '"')):
                raise ValidationError(f"The value {text[:80]} is {error}.") from None
            return text


class ChatModelForm(forms.ModelForm[ChatModel]):
    request_options = OptionsField(
        help_text="Added to every request, such as reasoning_effort with the value low. "
        "A value is text or JSON."
    )
    rejected_options = forms.MultipleChoiceField(
        label="The model rejects",
        choices=[(name, quirk.label) for name, quirk in QUIRKS.items()],
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="The portal leaves these out of requests, or works around them. It ticks one "
        "when the provider says that it is not supported. Untick it to try that again.",
        error_messages={"invalid_choice": "%(value)s cannot be left out."},
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["name"].label = "Model"
        for name in ("input_price", "output_price"):
            self.fields[name].widget.attrs["class"] = "vIntegerField"


class ChatModelFormSet(RestoresDeletedRows):
    def clean(self) -> None:
        """Leave one default: the one that has just been ticked."""
        super().clean()
        ticked = [
            form
            for form in self.forms
            if form.cleaned_data.get("is_default") and not form.cleaned_data.get("DELETE")
        ]
        newly_ticked = [form for form in ticked if "is_default" in form.changed_data]
        if len(newly_ticked) > 1:
            raise ValidationError("Only one model can be the default.")
        if newly_ticked:
            for form in ticked:
                form.instance.is_default = form in newly_ticked


class ChatModelInline(admin.StackedInline[ChatModel, Provider]):
    model = ChatModel
    form = ChatModelForm
    formset = ChatModelFormSet
    extra = 0
    fieldsets = [
        (None, {"fields": [("name", "is_default"), ("input_price", "output_price"), "requests"]}),
        (
            "Change its requests",
            {"fields": ["request_options", "rejected_options"], "classes": ["collapse"]},
        ),
    ]
    readonly_fields = ["requests"]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).select_related("provider")

    @admin.display(description="Its requests")
    def requests(self, edited: ChatModel) -> str:
        # After a refused form, the instance holds what was typed.
        model = ChatModel.objects.filter(pk=edited.pk).first() or ChatModel()
        lines = [
            f"Sent with {name} = {jsontext.to_text(value)}."
            for name, value in model.request_options.items()
        ]
        for name, quirk in QUIRKS.items():
            if name in model.rejected_options:
                words = model.lessons.get(name)
                source = f" It said: “{words}”" if words else ""
                lines.append(f"It rejects {quirk.label}.{source}")
            elif model.provider_id and name in model.provider.vendor.quirks:
                lines.append(f"It rejects {quirk.label}, by its preset.")
        return format_html_join("", "<div>{}</div>", [(line,) for line in lines or ["As usual."]])


@admin.register(Provider)
class ProviderAdmin(PortalAdmin):
    form = ProviderForm
    change_form_template = "testbench/admin/provider_form.html"
    inlines = [ChatModelInline]
    fields = ["name", "preset", "url", "api_key", "timeout_seconds"]
    list_display = ["name", "preset", "shown_url", "default_model"]

    @admin.display(description="URL")
    def shown_url(self, provider: Provider) -> str:
        return addresses.masked(provider.url)

    @admin.display(description="default model")
    def default_model(self, provider: Any) -> str:
        return ", ".join(model.name for model in provider.default_models)

    def get_queryset(self, request: HttpRequest) -> Any:
        defaults = Prefetch("chat_models", _default_models(), to_attr="default_models")
        return super().get_queryset(request).prefetch_related(defaults)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        old_default = _default_models().first()
        super().save_related(request, form, formsets, change)
        for name in form.ticked_models:
            ChatModel.objects.get_or_create(provider=form.instance, name=name)
        self._forget_outdated_lessons(request, form, formsets[0])
        new_default = _default_models().first()
        if old_default and new_default and old_default != new_default:
            message = f"The default model is now {new_default}, in place of {old_default}."
            self.message_user(request, message)
            if old_default.provider != form.instance:
                self.log_change(request, old_default.provider, message)

    def _forget_outdated_lessons(self, request: HttpRequest, form: Any, formset: Any) -> None:
        """Forget what was learned of a model, once its name, its options or its address change."""
        outdated = form.instance.chat_models.all()
        if "url" not in form.changed_data and "preset" not in form.changed_data:
            edited = [
                model.pk
                for model, fields in formset.changed_objects
                if "name" in fields or "request_options" in fields
            ]
            outdated = outdated.filter(pk__in=edited)
        for model in outdated:
            if model.forget_lessons():
                message = (
                    f"What was learned about {model} is forgotten, since its requests changed."
                )
                self.message_user(request, message)

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        message = super().construct_change_message(request, form, formsets, add)
        added = [{"added": {"name": "model", "object": name}} for name in form.ticked_models]
        return [*message, *added]

    def get_urls(self) -> list[URLPattern]:
        test = self.admin_site.admin_view(require_POST(self.test_view))
        return [
            path("test/", test, name="testbench_provider_test"),
            path("<int:pk>/test/", test, name="testbench_provider_test"),
            *super().get_urls(),
        ]

    def test_view(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        """List the models at the address that is on the screen, within the form. Saves nothing."""
        provider = self.object_or_404(request, pk) if pk else Provider()
        known = set(provider.chat_models.values_list("name", flat=True)) if pk else set()
        context: dict[str, Any] = {"known": known, "ticked": request.POST.getlist("add_model")}
        provider.may_name_files = True
        form = AddressForm(request.POST, instance=provider)
        if form.is_valid():
            provider.name = request.POST.get("name") or "on this page"
            context["url"] = addresses.masked(provider.url)
            try:
                names = run_async(_listed_models(provider.spec))
                context["names"] = list(filter(_can_be_added, names))
            except ProviderFailure as failure:
                context["failures"] = [str(failure)]
        else:
            context["failures"] = [
                f"{field.label}: {error}" for field in form for error in field.errors
            ]
        return render(request, "testbench/admin/provider_test.html", context)


def _default_models() -> Any:
    return ChatModel.objects.filter(is_default=True).select_related("provider")


async def _listed_models(provider: ProviderSpec) -> list[str]:
    # Imported here, since it loads the heavy openai package.
    from testbench.playground.agent.providers import list_models

    async with Http(settings.ADDRESS_POLICY) as http:
        return await list_models(http, provider)
