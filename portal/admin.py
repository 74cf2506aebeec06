"""Users, and the OAuth clients that may act for them."""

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
from registry.models import PortalState

# What the libraries register on being imported is replaced below, or of no use here.
for _app in ("allauth.account", "allauth.socialaccount", "oauth2_provider"):
    import_module(f"{_app}.admin")
    for _model in apps.get_app_config(_app.rpartition(".")[2]).get_models():
        if admin.site.is_registered(_model):
            admin.site.unregister(_model)
admin.site.unregister([Group, User])


@admin.register(User)
class UserAdmin(PortalAdmin, auth_admin.UserAdmin[User]):
    """Django's groups and per-model permissions grant nothing here, so they are not offered."""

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
        PortalState.lock()
        super().save_model(request, obj, form, change)


class ClientForm(ModelForm[Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk is None:
            self.instance.client_type = Application.CLIENT_PUBLIC
            self.instance.authorization_grant_type = Application.GRANT_AUTHORIZATION_CODE


@admin.register(Application)
class ClientAdmin(PortalAdmin):
    """Most clients register themselves. Deleting one revokes its tokens."""

    form = ClientForm
    fields = ["name", "client_id", "redirect_uris"]
    list_display = ["name", "client_id", "registration_source", "created"]
    search_fields = ["name", "client_id"]
