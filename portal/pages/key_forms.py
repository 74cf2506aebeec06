"""Making a key in the browser, for oneself or for a team."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from portal.pages.base import author, validate_printable
from registry.access.decisions import Access
from registry.forms.new_secrets import redirect_with_secret
from registry.models import AppKey

EVERY_TOOL = "route:* bundle:*"
DEFAULT_DAYS = 90
_LIFETIMES = [(30, "in 30 days"), (90, "in 90 days"), (365, "in a year"), ("", "never")]


class KeyForm(forms.Form):
    """A new key's name, scopes and lifetime.

    The choices are only a convenience: its holder's rights cap a key at each request.
    """

    name = forms.CharField(max_length=200, validators=[validate_printable])
    tools = forms.ChoiceField(label="May use", required=False)
    also = forms.MultipleChoiceField(label="", required=False, widget=forms.CheckboxSelectMultiple)
    days = forms.TypedChoiceField(
        label="Expires",
        choices=_LIFETIMES,
        coerce=int,
        empty_value=None,
        required=False,
        initial=DEFAULT_DAYS,
    )

    def __init__(self, holder: Access, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        directory = holder.directory
        routes = [
            key for key, route in sorted(directory.routes.items()) if holder.is_granted(route)
        ]
        bundles = [name for name in sorted(directory.bundles) if holder.may_see_bundle(name)]
        fields: Any = self.fields
        fields["tools"].choices = [
            (EVERY_TOOL, "every tool"),
            *((f"route:{key}", f"the route {key}") for key in routes),
            *((f"bundle:{name}", f"the bundle {name}") for name in bundles),
            ("", "no tool"),
        ]
        fields["tools"].initial = EVERY_TOOL
        is_user = holder.caller.is_user
        other_scopes = []
        if not is_user or holder.has_role_in_any_team("tester"):
            other_scopes.append(("suite:*", "Run suites, with these tools"))
        if not is_user or holder.has_role_in_any_team("maintainer"):
            other_scopes.append(("sync:*", "Sync bundles"))
        if is_user:
            other_scopes.append(("admin", "Do all that I may do in the API"))
        fields["also"].choices = other_scopes

    def clean(self) -> None:
        if not (self.cleaned_data.get("tools") or self.cleaned_data.get("also") or self.errors):
            raise forms.ValidationError("This key could do nothing. Choose what it may do.")

    def issue(self, request: HttpRequest, **holder: Any) -> HttpResponse:
        """Create the key, for an `owner` or a `team`, and lead to the page with its secret."""
        chosen = self.cleaned_data
        key = AppKey(name=chosen["name"], scopes=chosen["tools"].split() + chosen["also"], **holder)
        key.expire_in(chosen["days"])
        secret = key.issue_by(author(request, "in the browser"))
        return redirect_with_secret(request, reverse("key", args=[key.pk]), secret)


def revoke_key(request: HttpRequest, keys: QuerySet[AppKey], key_id: int) -> None:
    with transaction.atomic():
        AppKey.lock(key_id)
        key = get_object_or_404(keys, pk=key_id)
        author(request, "in the browser").deleted(key)
        key.delete()
    messages.success(request, f"The key {key.name} is revoked.")
