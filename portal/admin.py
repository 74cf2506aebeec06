"""The admin's pages for users, and for the OAuth clients that may act for them."""

from importlib import import_module
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.forms import ModelForm
from django.http import HttpRequest
from oauth2_provider.models import Application

from registry.admin.base import PortalAdmin
from registry.events.audit_trail import SYSTEM_USERNAME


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


@admin.register(User)
class UserAdmin(PortalAdmin, auth_admin.UserAdmin[User]):
    """Users, without Django's groups and per-model permissions, which grant nothing here."""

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
        super().save_model(request, obj, form, change)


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
    fields = ["name", "client_id", "redirect_uris"]
    list_display = ["name", "client_id", "registration_source", "created"]
    search_fields = ["name", "client_id"]
