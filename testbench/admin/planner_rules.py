"""The admin's page for the planner's rules, which warns of a rule that can have no effect."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from registry.admin.base import PortalAdmin
from registry.directory.live import live
from registry.forms.fields import ListField, RowsField
from testbench.models import PlannerRule
from testbench.playground.rule_warnings import tools_named, warnings_for


class ArgumentRows(RowsField):
    """A rule's arguments as rows. Unlike in a mapping, a name may have several."""

    def to_python(self, value: Any) -> Any:
        return [[cell.strip() for cell in row] for row in value or []]


class RuleForm(forms.ModelForm[PlannerRule]):
    keywords = ListField(
        help_text="One on each line. The rule applies if the user's message has any of them."
    )
    arguments = ArgumentRows(
        ["Argument", "Pattern", "Value"],
        help_text=(
            "A row sets its argument if its pattern, a regular expression, is found in the user's "
            "message. An empty pattern is always found. The argument gets the row's value. If "
            "that is empty, it gets what the pattern's group matched. If an argument has several "
            "rows, the first that matches is used."
        ),
    )

    class Meta:
        model = PlannerRule
        fields = ["name", "keywords", "tool", "arguments", "order", "enabled"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        tool = self["tool"]
        context = {"help_text": tool.help_text, "warnings": self.warnings()}
        tool.help_text = render_to_string("testbench/admin/rule_tool_help.html", context)

    def warnings(self) -> list[str]:
        """Warn about what is on the screen, whether or not it is valid."""
        tool_name = (self["tool"].value() or "").strip()
        argument_names = [row[0].strip() for row in self["arguments"].value() or []]
        return warnings_for(live.refresh(), tool_name, argument_names) if tool_name else []


@admin.register(PlannerRule)
class RuleAdmin(PortalAdmin):
    form = RuleForm
    list_display = ["name", "keyword_list", "tool", "has_tool", "order", "enabled"]
    search_fields = ["name", "tool"]

    @admin.display(description="keywords")
    def keyword_list(self, rule: PlannerRule) -> str:
        return ", ".join(rule.keywords)

    @admin.display(description="tool is published", boolean=True)
    def has_tool(self, rule: PlannerRule) -> bool:
        return bool(tools_named(live.current, rule.tool))

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        for warning in form.warnings():
            self.message_user(request, f"{obj}: {warning}", messages.WARNING)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.warnings_view))
        return [path("warnings/", view, name="testbench_plannerrule_warnings"), *super().get_urls()]

    def warnings_view(self, request: HttpRequest) -> HttpResponse:
        context = {"warnings": RuleForm(request.POST).warnings()}
        return render(request, "testbench/admin/rule_warnings.html", context)
