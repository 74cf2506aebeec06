"""Users, and the history of changes."""

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.forms import ModelForm
from django.http import HttpRequest

from registry.admin.base import ReadOnlyAdmin
from registry.history import SYSTEM_USERNAME

admin.site.unregister([Group, User])


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin[User]):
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
        super().save_model(request, obj, form, change)


@admin.register(LogEntry)
class HistoryAdmin(ReadOnlyAdmin):
    list_display = ["action_time", "user", "action_flag", "content_type", "object_repr", "change"]
    list_filter = ["action_flag"]
    list_select_related = ["user", "content_type"]
    search_fields = ["object_repr", "change_message"]
    fields = ["action_time", "user", "action_flag", "content_type", "object_repr", "change"]

    def change(self, entry: LogEntry) -> str:
        return entry.get_change_message()
