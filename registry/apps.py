"""The registry as a Django app."""

from django.apps import AppConfig


class RegistryConfig(AppConfig):
    name = "registry"

    def ready(self) -> None:
        # It imports models, so it must wait until Django is set up.
        import registry.directory.signals  # noqa: F401
