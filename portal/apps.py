"""The portal's Django app, and its replacement for Django's admin app."""

from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps

from portal.server.process_log import RedactingFormatter


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        # These need Django to be set up. The first two register the Celery app and receivers.
        import portal.celery
        import portal.signin.events  # noqa: F401
        from registry.directory.live import live

        RedactingFormatter.redactor = lambda: live.redactor


class PortalAdminConfig(admin_apps.AdminConfig):
    default_site = "portal.admin_site.PortalAdminSite"
