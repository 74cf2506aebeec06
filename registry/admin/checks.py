"""Warning of settings that can have no effect, beside their fields, while a form is edited."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from registry.admin.base import PortalAdmin
from registry.lib.jsontext import storable

# Django keeps its messages in a cookie, which has little room.
MAX_WARNINGS_AFTER_SAVING = 5
WARNINGS_TEMPLATE = "registry/admin/warnings.html"


class FieldWarning(NamedTuple):
    # The name of an input. The warning is shown in that input's row.
    input_name: str
    text: str


@dataclass
class Findings:
    warnings: list[FieldWarning]
    # Whatever else the admin's `findings_template` shows.
    context: dict[str, Any] = field(default_factory=dict)

    def as_response(self, template: str = WARNINGS_TEMPLATE) -> HttpResponse:
        html = render_to_string(template, {"warnings": self.warnings, **self.context})
        return HttpResponse(storable(html))


class ChecksAsTyped(PortalAdmin):
    """For an admin whose form's template includes registry/admin/checks.html."""

    findings_template = WARNINGS_TEMPLATE
    # The inputs that the page sends after each edit. If there are none, it sends all.
    checked_fields: ClassVar[Sequence[str]] = ()

    def check_typed(self, typed: QueryDict) -> Findings:
        """Judge the form's values, which may be incomplete or invalid. This stores nothing."""
        raise NotImplementedError

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.check_view))
        name = f"{self.opts.app_label}_{self.opts.model_name}_check"
        return [path("check/", view, name=name), *super().get_urls()]

    def check_view(self, request: HttpRequest) -> HttpResponse:
        return self.check_typed(request.POST).as_response(self.findings_template)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        # Save may have been pressed before the page showed the warnings.
        for warning in self.check_typed(request.POST).warnings[:MAX_WARNINGS_AFTER_SAVING]:
            self.message_user(request, storable(warning.text), messages.WARNING)
