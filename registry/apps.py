from django.apps import AppConfig


class RegistryConfig(AppConfig):
    name = "registry"

    def ready(self) -> None:
        # For their signal receivers.
        import registry.directory.caller_loading  # noqa: F401
