"""The admin's pages for users and their OAuth clients. Those for policies are registered here."""

from importlib import import_module
from typing import Any

from django.apps import apps
from django.contrib import admin, messages
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import UserChangeForm
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.forms import ModelForm
from django.http import HttpRequest
from django.shortcuts import redirect
from oauth2_provider.models import Application

from portal.policies.admin import PolicyAdmin
from registry.admin.base import PortalAdmin
from registry.events.audit_trail import SYSTEM_USERNAME
from registry.models import Policy, PortalState, Team


def _unregister_library_models() -> None:
    """Remove what the libraries register. It is either replaced below or of no use here."""
    for label in ("account", "socialaccount", "oauth2_provider"):
        app = apps.get_app_config(label)
        # Django has not imported it yet, and it registers its models on being imported.
        import_module(f"{app.name}.admin")
        for model in app.get_models():
            if admin.site.is_registered(model):
                admin.site.unregister(model)
    admin.site.unregister([Group, User])


_unregister_library_models()
admin.site.register(Policy, PolicyAdmin)


LAST_ADMIN = "The portal would be left with no admin. Make another user an admin first."


class LastAdmin(Exception):
    """A deletion would leave the portal with no admin."""


def _include_every_admin(user_ids: list[int]) -> bool:
    """Whether every active admin is among these users. The lock keeps that so until commit."""
    PortalState.lock()
    admins = User.objects.filter(is_superuser=True, is_active=True).values_list("pk", flat=True)
    return bool(admins) and set(admins) <= set(user_ids)


class UserForm(UserChangeForm[User]):
    def clean(self) -> None:
        super().clean()
        stays_admin = self.cleaned_data.get("is_superuser") and self.cleaned_data.get("is_active")
        if not stays_admin and _include_every_admin([self.instance.pk]):
            raise ValidationError(LAST_ADMIN)


@admin.register(User)
class UserAdmin(PortalAdmin, auth_admin.UserAdmin[User]):
    """Users, without Django's groups and per-model permissions, which grant nothing here."""

    form = UserForm
    list_display = ["username", "email", "is_superuser", "is_active", "last_login"]
    list_filter = ["is_superuser", "is_active"]
    readonly_fields = ["last_login", "date_joined"]
    fieldsets = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email"]}),
        ("Access", {"fields": ["is_active", "is_superuser", "last_login", "date_joined"]}),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).exclude(username=SYSTEM_USERNAME)

    def save_model(
        self, request: HttpRequest, obj: User, form: ModelForm[User], change: bool
    ) -> None:
        obj.is_staff = obj.is_superuser
        if "is_active" in form.changed_data and not obj.is_active:
            for team in Team.objects.filter(memberships__user=obj, memberships__role="maintainer"):
                if team.last_maintainer_id() == obj.pk:
                    messages.warning(request, f"The team {team} now has no active maintainer.")
        super().save_model(request, obj, form, change)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Both ways of deleting call this, before their question and again after it."""
        if _include_every_admin([user.pk for user in objs]):
            raise LastAdmin
        return super().get_deleted_objects(objs, request)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return _keeping_an_admin(super().delete_view, request, *args, **kwargs)

    def response_action(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return _keeping_an_admin(super().response_action, request, *args, **kwargs)


def _keeping_an_admin(view: Any, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
    try:
        with transaction.atomic():
            return view(request, *args, **kwargs)
    except LastAdmin:
        messages.error(request, f"Nothing was deleted. {LAST_ADMIN}")
        return redirect("admin:auth_user_changelist")


class ClientForm(ModelForm[Any]):
    """Makes a new client a public one that uses the authorization code flow."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk is None:
            self.instance.client_type = Application.CLIENT_PUBLIC
            self.instance.authorization_grant_type = Application.GRANT_AUTHORIZATION_CODE


@admin.register(Application)
class ClientAdmin(PortalAdmin):
    """OAuth clients. Most register themselves. Deleting one revokes its tokens."""

    form = ClientForm
    view_on_site = False
    fields = ["name", "client_id", "redirect_uris"]
    list_display = ["name", "client_id", "registration_source", "created"]
    search_fields = ["name", "client_id"]
